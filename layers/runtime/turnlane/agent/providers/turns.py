"""The history as Anthropic and Bedrock want it: strictly alternating turns, cache marks, and only valid thinking.

Newer Claude models bind a thinking block to all that came before it, and refuse the request if any of that has
changed. So each reply records a digest of its prefix, and its thinking goes back only while the digest still holds.
After trimming, summarising or a new tail, the affected replies go back without their thinking.
"""

import hashlib
import json
from collections.abc import Iterator
from copy import copy
from typing import Protocol, Self

from turnlane.agent.providers.bodies import WireMessage
from turnlane.agent.providers.contract import Prompt
from turnlane.agent.providers.history import History, Media, blocks_of, media_of, reply_parts, safe_id
from turnlane.domain.base import Json
from turnlane.domain.messages import Message, ToolCall

CONTINUE = "Continue."
# Stands between a tool's result and a user who spoke before the model had answered it.
NO_REPLY = "(no reply yet)"
EMPTY = "(empty)"


class Dialect(Protocol):
    """How one provider spells each block. `turn` makes a message of all that one side said."""

    def text(self, text: str) -> Json: ...
    def media(self, media: Media) -> Json: ...
    def call(self, call_id: str, call: ToolCall) -> Json: ...
    def result(self, call_id: str, text: str, failed: bool) -> Json: ...
    def mark_for_cache(self, blocks: list[Json]) -> None: ...
    def turn(self, role: str, blocks: list[Json]) -> Json: ...


class Turns:
    """`preamble` is whatever else a thinking block is bound to: the system prompt and the tools.

    A turn joins `messages` once the other side speaks, and never changes after that.
    """

    def __init__(
        self, dialect: Dialect, origin: str, preamble: object, *, cache: bool, results_apart: bool = False
    ) -> None:
        self.messages: list[Json] = []
        self.tool_turn_lacks_thinking = False
        self._dialect, self._origin, self._cache, self._results_apart = dialect, origin, cache, results_apart
        self._hash = hashlib.sha256(json.dumps(preamble, sort_keys=True).encode())
        self._speaker = ""
        self._said: list[Json] = []
        self._in_tool_turn = False
        self._ids: dict[str, str] = {}
        self._used: set[str] = set()

    @property
    def prefix(self) -> str:
        """The digest of everything added so far."""
        return self._hash.hexdigest()[:16]

    def filled(self, prompt: Prompt, history: History, terms: object = None) -> Self:
        """A copy with the whole history in it. `terms` is whatever the dialect's spelling depends on."""

        def extended(before: Self, messages: list[Message], start: int) -> Self:
            turns = before._copy()
            for index in range(start, start + len(messages)):
                turns._add_message(history, index)
            return turns

        terms = terms, self._origin, self.prefix, self._cache, self._results_apart, history.tail, history.tail_at
        turns: Self = prompt.converted.turns.of(history.messages, self, extended, terms=terms)._copy()
        turns._end_with_user()
        turns._mark_for_cache()
        turns._close_turn()
        return turns

    def _copy(self) -> Self:
        other = copy(self)
        other.messages, other._said, other._hash = [*self.messages], [*self._said], self._hash.copy()
        other._dialect, other._ids, other._used = copy(self._dialect), {**self._ids}, {*self._used}
        return other

    def _add_message(self, history: History, index: int) -> None:
        message = history.messages[index]
        if message.role == "assistant":
            thought = self._add_reply(message)
            if not self._in_tool_turn:
                self.tool_turn_lacks_thinking = not thought
            self._in_tool_turn = bool(message.tool_calls)
            self.tool_turn_lacks_thinking &= self._in_tool_turn
            return
        if self._results_apart and message.role != "tool" and index and history.messages[index - 1].role == "tool":
            self._add("assistant", [self._dialect.text(NO_REPLY)])
        self._add("user", list(self._user_blocks(message)))
        if index == history.tail_at:
            self._mark_for_cache()
            self._add("user", [self._dialect.text(history.tail)])

    def _add_reply(self, message: Message) -> bool:
        """Says whether its thinking went with it."""
        self._end_with_user()
        bound = message.native.get("prefix") == self.prefix
        blocks = []
        thought = False
        for part, native in reply_parts(message, self._origin if bound else ""):
            if part is None:
                blocks.append(native)
                thought = True
            elif isinstance(part, ToolCall):
                blocks.append(self._dialect.call(self._unique(part.id), part))
            elif part.strip():
                blocks.append(self._dialect.text(part))
        self._add("assistant", blocks)
        return thought

    def _user_blocks(self, message: Message) -> Iterator[Json]:
        if message.role == "tool":
            call_id = self._ids.get(message.tool_call_id or "") or safe_id(message.tool_call_id)
            yield self._dialect.result(call_id, message.text if message.text.strip() else EMPTY, message.is_error)
            return
        blocks = [block for block in blocks_of(message) if block["type"] != "text" or block["text"].strip()]
        for block in blocks or [{"type": "text", "text": EMPTY}]:
            yield self._dialect.text(block["text"]) if block["type"] == "text" else self._dialect.media(media_of(block))

    def _unique(self, call_id: str) -> str:
        """A client's own history may use one id twice, which these providers refuse."""
        unique = safe_id(call_id)
        while unique in self._used:
            unique = safe_id(unique + ".")
        self._used.add(unique)
        self._ids[call_id] = unique
        return unique

    def _end_with_user(self) -> None:
        """An assistant may speak only after a user. One agent following another has none in between."""
        if self._speaker != "user":
            self._add("user", [self._dialect.text(CONTINUE)])

    def _add(self, role: str, blocks: list[Json]) -> None:
        if self._speaker not in ("", role):
            self._close_turn()
        for block in blocks:
            self._hash.update(json.dumps([role, block], sort_keys=True).encode())
        self._speaker = role
        self._said += blocks

    def _mark_for_cache(self) -> None:
        if self._cache:
            self._dialect.mark_for_cache(self._said)

    def _close_turn(self) -> None:
        self.messages.append(WireMessage(self._dialect.turn(self._speaker, self._said)))
        self._speaker, self._said = "", []


def with_json_reminder(system: str, response_format: Json | None) -> str:
    """These providers have no JSON mode without a schema, so the model is asked instead."""
    if (response_format or {}).get("type") != "json_object":
        return system
    return f"{system}\n\nReply with one JSON object and nothing else.".strip()


def schema_of(response_format: Json | None) -> Json | None:
    schema: Json | None = (response_format or {}).get("json_schema", {}).get("schema")
    return schema


def stop_sequences(stop: str | list[str] | None) -> list[str] | None:
    return [stop] if isinstance(stop, str) else stop


def fit_thinking(fields: Json, turns: Turns) -> None:
    """Thinking on a fixed budget cannot be switched on in the middle of a turn that began without it."""
    if fields.pop("reasoning_summary", None) and fields.get("thinking", {}).get("type") == "adaptive":
        fields["thinking"] = {"display": "summarized"} | fields["thinking"]
    if turns.tool_turn_lacks_thinking and fields.get("thinking", {}).get("type") == "enabled":
        del fields["thinking"]
