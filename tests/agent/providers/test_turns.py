"""A request that is built on the one before it has the bytes, the hash and the prefix of one built from nothing."""

import json
import random
from dataclasses import replace

import pytest
from pydantic_core import to_json

from tests.support.provider_rig import LOOKUP, runtime_for, user
from turnlane.agent.outbound import Outbound
from turnlane.agent.providers import anthropic, bedrock
from turnlane.agent.providers.bodies import bytes_of, hash_of
from turnlane.agent.providers.call import Call
from turnlane.agent.providers.contract import Converted, Prompt
from turnlane.domain.base import digest
from turnlane.domain.config import Provider
from turnlane.domain.errors import ProviderError
from turnlane.domain.families import Traits
from turnlane.domain.messages import Message, ToolCall

BUILD = {"anthropic": anthropic._body, "bedrock": bedrock._fields}
THOUGHT = {
    "anthropic": {"type": "thinking", "thinking": "Hm.", "signature": "s"},
    "bedrock": {"reasoningContent": {"reasoningText": {"text": "Hm.", "signature": "s"}}},
}
TEXTS = ["Hello", " ", 'é😀 "messages": [ ]}']
PDF = {"type": "file", "mime_type": "application/pdf", "base64": "JVBERg==", "filename": "a.pdf"}
IMAGE = {"type": "image", "mime_type": "image/png", "base64": "iVBORw=="}


@pytest.fixture(scope="module")
def outbound(tmp_path_factory):
    return Outbound(runtime_for(tmp_path_factory.mktemp("turns"), {}, "http://127.0.0.1"))


def first_call(outbound, kind):
    prompt = Prompt(
        "Be brief.", [], tools=[LOOKUP], parameters={"thinking": {"type": "enabled", "budget_tokens": 1024}}
    )
    return Call(outbound, kind, Provider(type=kind), "model", prompt, None, Traits(cache_points="anywhere"))


def with_prompt(call, **changes):
    return replace(call, prompt=replace(call.prompt, **changes))


def afresh(call):
    return BUILD[call.name](with_prompt(call, converted=Converted()))


def next_message(rng, call):
    text, call_id = rng.choice(TEXTS), rng.choice("ab")
    calls = rng.choice([[], [ToolCall(id=call_id, name="lookup", args={"messages": [text]})]])
    thought = [{"type": "reasoning", "native": THOUGHT[call.name]}, {"type": "text", "text": text}]
    bound = {"origin": call.origin, "prefix": afresh(call)[1]}
    return rng.choice(
        [
            user(rng.choice([text, [PDF], [IMAGE]])),
            Message(role="assistant", content=text, tool_calls=calls),
            Message(role="assistant", content=thought, tool_calls=calls, native=bound),
            Message(role="tool", content=text, tool_call_id=call_id, is_error=rng.random() < 0.3),
            Message(role="tool", content=[{"type": "text", "text": text}, IMAGE], tool_call_id=call_id),
        ]
    )


def calls_of_a_run(rng, call):
    """Mostly the history grows. Now and then it is cut, or something else changes."""
    for _ in range(25):
        messages, traits = call.prompt.messages, call.traits
        changes = [
            with_prompt(call, messages=messages[1:]),
            with_prompt(call, tail=rng.choice(["", "It is Monday.", "It is Tuesday."])),
            with_prompt(call, tools=rng.choice([[], [LOOKUP]])),
            with_prompt(call, instructions=rng.choice(TEXTS)),
            replace(call, model=rng.choice(["model", "other"])),
            replace(call, provider=Provider(type=call.name, prompt_caching=rng.random() < 0.5)),
            replace(call, traits=traits.model_copy(update={"cache_points": rng.choice(["after_text", "anywhere"])})),
            replace(call, traits=traits.model_copy(update={"alternate_roles": True, "tool_result_status": True})),
        ]
        grown = with_prompt(call, messages=[*messages, next_message(rng, call)])
        call = rng.choice(changes) if rng.random() < 0.3 else grown
        yield call


@pytest.mark.parametrize("kind", BUILD)
def test_a_growing_history_is_sent_and_hashed_as_if_it_were_converted_whole(outbound, kind):
    rng = random.Random(1)
    for _ in range(20):
        for call in calls_of_a_run(rng, first_call(outbound, kind)):
            body, prefix = BUILD[kind](call)
            whole, whole_prefix = json.loads(json.dumps(afresh(call)))
            assert (bytes_of(body), hash_of(body), prefix) == (to_json(whole), digest(whole)[:32], whole_prefix)
            if kind == "bedrock":
                del whole["modelId"]
                assert bedrock._sign(call, body).body == json.dumps(whole).encode()


@pytest.mark.parametrize("kind", BUILD)
def test_earlier_turns_are_kept_even_through_a_message_that_cannot_be_sent(outbound, kind):
    history, reply = [user("One"), Message(role="assistant", content="Two"), user("Three")], Message(role="assistant")
    call = with_prompt(first_call(outbound, kind), messages=history)
    before, _ = BUILD[kind](call)
    with pytest.raises(ProviderError):
        BUILD[kind](with_prompt(call, messages=[*history, reply.but(content="Four"), user([{"type": "audio"}])]))
    after, _ = BUILD[kind](call)
    assert after == before
    assert after["messages"][0] is before["messages"][0]
