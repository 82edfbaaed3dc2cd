"""Taking a prompt apart for its recipe, and putting it together again.

A prompt's messages are in the log and the turns already. Its setup (instructions, tools and parameters) is stored
once in a conversation, for as long as it stays the same, and its tail once in a run.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from turnlane.agent.execution import Execution
from turnlane.agent.providers.contract import Prompt
from turnlane.domain.base import Json, digest, map_strings
from turnlane.domain.messages import ToolSpec
from turnlane.domain.parameters import FOR_ANYONE, OUTPUT_LIMITS
from turnlane.domain.run.envelope import TurnInput
from turnlane.domain.run.recipes import Recipe
from turnlane.domain.run.work import Work

_STORED_PARAMETERS = FOR_ANYONE.difference(OUTPUT_LIMITS)
_NAMES_A_CREDENTIAL = re.compile("key|token|secret|password|credential|auth", re.IGNORECASE)


def with_keys(recipe: Recipe, work: Work, keys: list[str], known: dict[str, list[str]]) -> Recipe:
    """It lists only what is new since the step before, so that a long run's recipes do not grow.

    `known` has the keys of any calls whose recipes need not be followed back.
    """
    at = next((at for at in reversed(range(len(keys))) if keys[at] in work.calls), None)
    earlier = None if at is None else work.calls[keys[at]].start.recipe
    if at is None or earlier is None or (known.get(keys[at]) or keys_of(earlier, work)) != keys[:at]:
        return recipe.but(keys=keys)
    return recipe.but(after=keys[at], keys=keys[at:])


def keys_of(recipe: Recipe, work: Work) -> list[str]:
    chain = [recipe]
    while (after := chain[-1].after) and (earlier := work.calls[after].start.recipe):
        chain.append(earlier)
    return [key for link in reversed(chain) for key in link.keys]


def parts_in(work: Work) -> dict[str, Json]:
    return {name: part for recipe in _recipes_in(work) for name, part in recipe.parts.items()}


def with_parts(
    recipe: Recipe, execution: Execution, base: Prompt, request: TurnInput, elsewhere: dict[str, str]
) -> Recipe:
    """`request` is what the run's caller added to the prompt. `elsewhere` gives the run that has each earlier setup."""
    setup = {
        "instructions": base.instructions.removesuffix(request.instructions),
        "tools": [tool.wire() for tool in base.tools[: len(base.tools) - len(request.client_tools)]],
        "parameters": {name: value for name, value in base.parameters.items() if name in _STORED_PARAMETERS},
        "toolChoice": base.tool_choice,
        "responseFormat": base.response_format,
        "sharedLength": base.shared_length,
    }
    tail = {"text": base.tail}
    setup_name, tail_name = _name(setup), base.tail and _name(tail)
    parts = {
        name: map_strings(part, execution.runtime.project.redact)
        for name, part in ((setup_name, setup), (tail_name, tail))
        if name and name not in elsewhere and not any(name in each.parts for each in _recipes_in(execution.state.work))
    }
    return recipe.but(setup=setup_name, setup_in=elsewhere.get(setup_name), tail=tail_name, parts=parts)


def base_of(recipe: Recipe, parts: dict[str, Json], request: TurnInput, configured: Json) -> Prompt:
    """The prompt without its messages, and without any part that has been deleted.

    A provider's own parameters can hold keys, so they are never stored, and come from those `configured` today.
    """
    given = configured | request.parameters
    unstored = {name: _masked(name, value) for name, value in given.items() if name not in FOR_ANYONE}
    base = Prompt(request.instructions, [], parts.get(recipe.tail, {}).get("text", ""), request.client_tools)
    if not (setup := parts.get(recipe.setup)):
        return base
    return replace(
        base,
        instructions=setup["instructions"] + request.instructions,
        tools=[*map(ToolSpec.model_validate, setup["tools"]), *request.client_tools],
        parameters=unstored | setup["parameters"],
        tool_choice=setup["toolChoice"],
        response_format=setup["responseFormat"],
        shared_length=setup["sharedLength"],
    )


def _recipes_in(work: Work) -> Iterator[Recipe]:
    return filter(None, (call.start.recipe for call in work.attempts))


def _name(part: Json) -> str:
    return digest(part)[:12]


def _masked(name: str, value: Any) -> Any:
    if isinstance(value, dict):
        return {inner: _masked(f"{name}.{inner}", item) for inner, item in value.items()}
    if isinstance(value, list):
        return [_masked(name, item) for item in value]
    return "[redacted]" if isinstance(value, str) and _NAMES_A_CREDENTIAL.search(name) else value
