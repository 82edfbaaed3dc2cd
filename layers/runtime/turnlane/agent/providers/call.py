"""One attempt at a model call: what was asked, and the reply while it streams in, whichever wire format brings it."""

import asyncio
import json
import re
import secrets
import time
from collections.abc import AsyncGenerator, Callable, Hashable, Iterable
from contextlib import aclosing, suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import httpx2

from turnlane.agent.outbound import NEVER_SENT, Outbound, storable
from turnlane.agent.providers.contract import ArgumentsOf, Completion, DeltaKind, OnDelta, Pace, Prompt, UnusableReply
from turnlane.agent.providers.failures import Reported, classify
from turnlane.agent.providers.reasoning_tags import Piece, TaggedText
from turnlane.agent.providers.schemas import unquoted
from turnlane.domain.base import Json
from turnlane.domain.citations import sources_in
from turnlane.domain.config import Provider
from turnlane.domain.documents import split_open_pair
from turnlane.domain.errors import ConfigError, ProviderError
from turnlane.domain.families import Traits
from turnlane.domain.messages import Message, Stop, Tokens, ToolCall, longest_reply, stop_of
from turnlane.domain.parameters import OUTPUT_LIMITS, default_output

Kind = Literal["text", "reasoning", "tool_call"]
_UNSENDABLE = (httpx2.InvalidURL, httpx2.UnsupportedProtocol, httpx2.LocalProtocolError)
# Stop reasons that tell of a fault, which another attempt may not have.
_TRANSIENT_STOP = re.compile(r"malformed|insufficient_system_resource|server_timeout|abort|error", re.IGNORECASE)
# A reply that had grown this lately when its time ran out was too long, and had not stalled.
STALLED_SECONDS = 10


@dataclass(frozen=True)
class Call:
    outbound: Outbound
    name: str
    provider: Provider
    model: str
    prompt: Prompt
    on_delta: OnDelta
    traits: Traits
    on_sent: Callable[["Call", Json], None] = lambda call, body: None
    pace: Pace | None = None

    def sending(self, body: Json) -> Json:
        self.on_sent(self, body)
        return body

    @property
    def origin(self) -> str:
        """Marks what only this model can read back, such as signatures."""
        return f"{self.provider.type}/{self.name}/{self.model}"

    def parameters(self) -> tuple[Json, int | None]:
        """A copy of the parameters without any output limit, and the lowest of those limits or else the default."""
        given = self.prompt.parameters
        limits = [self.prompt.max_output_tokens, *map(given.get, OUTPUT_LIMITS)]
        rest = {name: value for name, value in given.items() if name not in OUTPUT_LIMITS and value is not None}
        return rest, min(filter(None, limits), default=default_output(self.traits.default_output_tokens, given))

    def draft(self) -> "Draft":
        return Draft(self.prompt, self.on_delta, self.parameters()[1], self.traits)

    async def read(self, events: AsyncGenerator[Json, None], draft: "Draft", read: Callable[[Json], None]) -> None:
        """Gives each event to `read`. Returns only if that ends `draft` for a reason that is known."""
        try:
            async with asyncio.timeout(self.provider.timeout_seconds), aclosing(events):
                async for event in events:
                    read(event)
                    if draft.cut_if_overlong():
                        break
                    if self.pace and draft.reason is None:
                        await self.pace()
        except Reported as reported:
            raise classify(self.name, reported, self._clean) from None
        except _UNSENDABLE:
            raise ConfigError("its base_url or headers cannot be sent as they are.") from None
        except (TimeoutError, httpx2.HTTPError) as error:
            if draft.reason is None:
                raise self._interrupted(error, draft) from None
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            if draft.reason is None:
                raise self._broken("sent an event that could not be read") from error
        if draft.reason is None:
            raise self._broken("ended its stream before the reply was complete")
        if stop_of(draft.reason) is None:
            message = f"The provider {self.name} stopped before the reply was complete ({self._clean(draft.reason)})."
            transient = bool(_TRANSIENT_STOP.search(draft.reason))
            code = "provider_unavailable" if transient else "provider_stopped"
            raise UnusableReply(code, message, draft.tokens, retryable=transient)

    def _interrupted(self, error: Exception, draft: "Draft") -> ProviderError:
        if isinstance(error, NEVER_SENT):
            message = f"The provider {self.name} could not be reached ({type(error).__name__})."
            return ProviderError("provider_unavailable", message, retryable=True, refused=True)
        if isinstance(error, TimeoutError):
            message = f"The provider {self.name} did not finish within {self.provider.timeout_seconds:g} seconds."
            longest_gap = min(STALLED_SECONDS, self.provider.timeout_seconds / 2)
            stalled = draft.grew_at is None or time.monotonic() - draft.grew_at > longest_gap
            return ProviderError("provider_timeout", message, retryable=stalled)
        return self._broken(f"dropped the connection ({type(error).__name__})")

    def _broken(self, what: str) -> ProviderError:
        return ProviderError("provider_stream_broken", f"The provider {self.name} {what}.", retryable=True)

    def _clean(self, text: Any) -> str:
        return storable(self.outbound.runtime.project.redact(str(text)))[:500]


@dataclass
class Block:
    """`pieces` are its text, or a call's arguments. `native` is what its provider wants back with it.

    `id` is the provider's for a call, and `call_id` the one that it is known by.
    """

    kind: Kind
    pieces: list[str] = field(default_factory=list)
    id: str = ""
    name: str = ""
    native: Json = field(default_factory=dict)
    held: str = ""
    call_id: str = ""

    @property
    def text(self) -> str:
        return "".join(self.pieces)


class Draft:
    """`reason` is set, in the provider's own words, once the reply has ended. `grew_at` is by the monotonic clock."""

    def __init__(self, prompt: Prompt, on_delta: OnDelta, output_limit: int | None, traits: Traits) -> None:
        self.blocks: dict[Hashable, Block] = {}
        self.tokens: Tokens | None = None
        self.reason: str | None = None
        self.refused = False
        self._cited: list[object] = []
        self.grew_at: float | None = None
        self._prompt = prompt
        self._traits = traits
        self._tagged: dict[Hashable, TaggedText] = {}
        self._on_delta = on_delta
        self._shown_ids = iter(prompt.call_ids)
        self._output_limit = output_limit
        self._room = longest_reply(output_limit or prompt.reserved_output)

    def end(self, reason: object) -> None:
        """Some servers give a second reason. It can take back a success, but never turn anything else into one."""
        for key, tagged in self._tagged.items():
            self._write_pieces(key, tagged.rest(whole=stop_of(str(reason)) == "stop"))
        if self.reason is None or stop_of(self.reason) == "stop":
            self.reason = str(reason)

    def cut_if_overlong(self) -> bool:
        """Ends a reply that has gone far past its limit. Any usage that was reported so far is out of date."""
        if self._room < 0:
            self.end("length")
            self.tokens = None
        return self._room < 0

    def block(self, key: Hashable, kind: Kind) -> Block:
        if key not in self.blocks:
            self.blocks[key] = Block(kind)
        return self.blocks[key]

    def write(self, key: Hashable, kind: Literal["text", "reasoning"], text: str) -> None:
        """Adds text and passes it on. Half of a surrogate pair waits for the other half."""
        block = self.block(key, kind)
        text, block.held = split_open_pair(block.held + text)
        if text := storable(text):
            block.pieces.append(text)
            self.receive("text" if kind == "text" else "think", text)

    def write_tagged(self, key: Hashable, text: str) -> None:
        """Adds text that may begin with the model's reasoning, between tags."""
        if key not in self._tagged:
            sent_apart = any(block.kind == "reasoning" for block in self.blocks.values())
            opened = self._traits.starts_in_reasoning and not sent_apart
            self._tagged[key] = TaggedText([] if self.reason else self._traits.reasoning_tags, opened=opened)
        self._write_pieces(key, self._tagged[key].feed(text))

    def _write_pieces(self, key: Hashable, pieces: Iterable[Piece]) -> None:
        for kind, text in pieces:
            if kind == "unshown":
                self.receive(kind, text)
            else:
                self.write(key if kind == "text" else (key, kind), kind, text)

    def cite(self, given: object) -> None:
        """Notes the sources in a list, in any form that `sources_in` reads. Some servers repeat it in every chunk."""
        if given:
            self._cited = [*sources_in([*self._cited, *sources_in(given)])]

    def add_arguments(self, block: Block, text: str) -> None:
        block.pieces.append(text)
        if not block.name:
            self.receive("unshown", text)
            return
        text, block.held = split_open_pair(block.held + text)
        self.receive(ArgumentsOf(self._call_id(block), storable(block.name)), storable(text))

    def receive(self, kind: DeltaKind, text: str) -> None:
        """All output passes through here, so that all of it is counted."""
        if text:
            self._room -= len(text)
            self.grew_at = time.monotonic()
            self._on_delta(kind, text)

    def completion(self, origin: str = "", **native: str) -> Completion:
        """The content is plain text unless something has to go back to `origin`; then it is the blocks, in order."""
        blocks = [block for block in self.blocks.values() if block.kind != "tool_call" or block.name or block.text]
        asked = [block for block in blocks if block.kind == "tool_call"]
        stop = self._stop(asked)
        calls = self._calls(asked, whole=stop == "stop")
        if any(block.native for block in blocks):
            content = [_stored(block) for block in blocks if block.native or block.kind != "reasoning"]
            message = Message(role="assistant", content=content, tool_calls=calls, native={"origin": origin, **native})
        else:
            text = "".join(block.text for block in blocks if block.kind == "text")
            message = Message(role="assistant", content=text, tool_calls=calls)
        return Completion(message.but(sources=sources_in(self._cited)), self.tokens, stop)

    def _stop(self, asked: list[Block]) -> Stop:
        """Some servers give the reason `tool_calls` whenever there is a call, even one that the limit cut in two."""
        stop = stop_of(self.reason)
        assert stop, "only a reply that ended for a known reason is a completion"
        if self.refused:
            return "filtered"
        at_limit = self.tokens and self._output_limit and self.tokens.output >= self._output_limit
        if stop == "stop" and at_limit and asked and isinstance(parse_arguments(asked[-1].text), str):
            return "length"
        return stop

    def _calls(self, blocks: list[Block], *, whole: bool) -> list[ToolCall]:
        for block in blocks:
            block.id = self._call_id(block)
        return [
            ToolCall(id=block.id, name=storable(block.name), args=self._arguments(block, whole)) for block in blocks
        ]

    def _call_id(self, block: Block) -> str:
        """Some servers give no ids, or count from zero in every reply, so each is made unique in the conversation."""
        if not block.call_id:
            given = next(self._shown_ids, storable(block.id))
            block.call_id = given if given and given not in self._taken_ids else f"call_{secrets.token_hex(12)}"
            self._taken_ids.add(block.call_id)
        return block.call_id

    @cached_property
    def _taken_ids(self) -> set[str]:
        return set(self._prompt.ids_in_use())

    def _arguments(self, block: Block, whole: bool) -> Json | str:
        """Some servers write no arguments as `null`, and some leave a list or an object as JSON text."""
        if whole and block.text.strip() in ("", "null"):
            return {}
        schema = next((tool.parameters for tool in self._prompt.tools if tool.name == block.name), {})
        with suppress(ValueError, RecursionError):
            value = unquoted(json.loads(block.text, strict=False), schema, schema)
            if isinstance(arguments := parse_arguments(json.dumps(value)), dict):
                return arguments
        return storable(block.text)


def parse_arguments(text: str) -> Json | str:
    """A JSON object, or else the text itself."""
    try:
        value = json.loads(text, strict=False)
        cleaned = json.loads(storable(json.dumps(value, ensure_ascii=False, allow_nan=False)))
    except (ValueError, RecursionError):
        return storable(text)
    return cleaned if isinstance(cleaned, dict) else storable(text)


def _stored(block: Block) -> Json:
    own = {"text": {"text": block.text}, "tool_call": {"id": block.id}, "reasoning": {}}[block.kind]
    return {"type": block.kind, **own, **({"native": block.native} if block.native else {})}
