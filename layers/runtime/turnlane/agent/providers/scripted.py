"""A model that follows a script, for demos and for users' own tests. It needs no network and no key.

The reply is the first of these that has one: the provider's `ref`, a function from the `Prompt` to a step, some text
or None; the first of its `rules` that matches the newest user message; a reply that says that it is scripted.
"""

import asyncio
import inspect
import json
import re
from typing import Any

from turnlane.agent.outbound import in_thread
from turnlane.agent.providers.call import Call
from turnlane.agent.providers.contract import Completion, Prompt
from turnlane.domain.base import Json, map_strings
from turnlane.domain.config import ScriptRule, ScriptStep
from turnlane.domain.errors import ProviderError
from turnlane.domain.messages import Tokens

CHARACTERS_PER_TOKEN = 4

_FIELD = re.compile(r"\{(\w+)\}")
_WORD = re.compile(r"\s*\S+\s*|\s+")


async def complete(call: Call) -> Completion:
    prompt = call.prompt
    call.sending(request(call))
    step = await _from_code(call) or _from_rules(call.provider.rules, prompt)
    draft = call.draft()
    draft.write("reasoning", "reasoning", step.think)
    for word in _WORD.findall(step.say):
        draft.write("text", "text", word)
        if draft.cut_if_overlong():
            break
        await asyncio.sleep(0)
    for index, wanted in enumerate(step.calls):
        block = draft.block(index, "tool_call")
        block.name = wanted.tool
        draft.add_arguments(block, json.dumps(wanted.args))
    draft.end(step.finish_reason)
    read = len(prompt.instructions + prompt.tail) + sum(len(message.text) for message in prompt.messages)
    written = sum(len(block.text) for block in draft.blocks.values())
    draft.tokens = Tokens(input=read // CHARACTERS_PER_TOKEN + 1, output=written // CHARACTERS_PER_TOKEN + 1)
    return draft.completion()


def request(call: Call) -> Json:
    """Nothing is sent, so this is what the script is given."""
    prompt = call.prompt
    messages, tools = [message.wire() for message in prompt.messages], [tool.wire() for tool in prompt.tools]
    return {
        "model": call.model,
        "instructions": prompt.instructions,
        "messages": messages,
        "tail": prompt.tail,
        "tools": tools,
    }


async def _from_code(call: Call) -> ScriptStep | None:
    if not call.provider.ref:
        return None
    script: Any = await in_thread(call.outbound.runtime.project.load, call.provider.ref)
    try:
        step = await in_thread(script, call.prompt)
        step = await step if inspect.isawaitable(step) else step
        return None if step is None else ScriptStep.model_validate({"say": step} if isinstance(step, str) else step)
    except ProviderError:
        raise
    except Exception as error:
        message = f"The script {call.provider.ref} failed with {type(error).__name__}: {error}"
        raise ProviderError("script_failed", message, retryable=False, refused=True) from error


def _from_rules(rules: list[ScriptRule], prompt: Prompt) -> ScriptStep:
    """A rule's steps answer the turn's first model call, its second, and so on.

    A rule is passed over if it calls a tool that this agent lacks, so that agents can share a script.
    """
    messages = prompt.messages
    asked = max((index for index, message in enumerate(messages) if message.role == "user"), default=-1)
    question = messages[asked].text if asked >= 0 else ""
    position = sum(message.role == "assistant" for message in messages[asked + 1 :])
    results = [message.text for message in messages[asked + 1 :] if message.role == "tool"]
    offered = {tool.name for tool in prompt.tools}
    for rule in rules:
        match = re.search(rule.match, question, re.IGNORECASE | re.DOTALL)
        if match and position < len(rule.steps) and offered >= {one.tool for one in rule.steps[position].calls}:
            values = {"input": question, "result": results[-1] if results else "", **match.groupdict("")}
            return _filled(rule.steps[position], values)
    heard = f"The tool answered: {results[-1]}" if results else f"You said: {question}"
    return ScriptStep(say=f"This reply is scripted; no model was called. {heard[:500]}")


def _filled(step: ScriptStep, values: dict[str, str]) -> ScriptStep:
    def fill(text: str) -> str:
        return _FIELD.sub(lambda field: values.get(field[1], field[0]), text)

    return ScriptStep.model_validate(map_strings(step.model_dump(), fill))
