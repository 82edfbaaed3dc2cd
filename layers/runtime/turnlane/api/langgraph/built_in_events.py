"""A built-in agent's run as the events of LangGraph's stream modes, as if its graph had the nodes `model` and `tools`.

The records are folded again one at a time, so the same log always gives the same events under the same ids.
"""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from json import dumps
from typing import Any

from turnlane.api.langgraph.approvals import interrupt_of
from turnlane.api.langgraph.built_in_states import Transcripts
from turnlane.api.langgraph.messages import message_id, rendered
from turnlane.domain.base import Json
from turnlane.domain.run import records as r
from turnlane.domain.run.graph_events import Event
from turnlane.domain.run.graph_legs import current_leg
from turnlane.domain.run.pauses import Decider
from turnlane.domain.run.state import RunState
from turnlane.domain.run.work import ASIDES, ModelCall
from turnlane.runs.log import RunLog
from turnlane.store.kinds.conversations import Conversation

# A stream mode, an event's name, and its data, which is made only if the event is sent.
Possible = tuple[str, str, Callable[[], Any]]
ALWAYS = ""
NODES = {"ai": "model", "tool": "tools"}
CHANGE_TRANSCRIPT = (
    r.CallFinished,
    r.CallFailed,
    r.Replied,
    r.ToolFinished,
    r.Said,
    r.SteersApplied,
    r.Fenced,
    r.Ended,
)


@dataclass
class Draft:
    """The one reply that is being streamed. Any that is written beside it is sent once this one is complete."""

    call: ModelCall
    number: int
    sent: str = ""


class BuiltInEvents:
    """It has the interface of a graph's events. The log must hold its records."""

    def __init__(self, log: RunLog, modes: Collection[str], decider: Decider) -> None:
        self._log, self._modes, self._decider = log, {*modes, ALWAYS}, decider
        self._state = RunState(log.state.id, "whole")
        self._folded = 0
        self._messages: dict[str, Json] = {}
        self._draft: Draft | None = None
        self._interrupted: dict[int, Json] = {}
        self._history: list[Json] | None = None

    def read(self, after: str | None = None, leg: int | None = None) -> Iterator[Event]:
        """The events of the records that have come since the last call."""
        skipped = tuple(map(int, after.split("-"))) if after else ()
        for record in self._log.state.records[self._folded :]:
            self._state.apply(record, 0)
            self._folded += 1
            number = current_leg(self._state)
            for position, (mode, name, data) in enumerate(self._events(record)):
                if mode in self._modes and leg in (None, number) and (self._folded, position) > skipped:
                    yield Event(f"{self._folded}-{position}", number, name, data())

    def values(self, leg: int) -> Json:
        """The state in which a leg that has been read to its end left the thread."""
        if leg in self._interrupted:
            return {"messages": [*self._earlier, *self._interrupted[leg]["own"]], **self._interrupted[leg]["asked"]}
        return self._values() if self._state.admitted else {}

    @property
    def _earlier(self) -> list[Json]:
        """On Python 3.11, `cached_property` would make every request in the process wait for this one's reads."""
        if self._history is None:
            plan, owner = self._state.plan, self._log.run.principal.owner
            pk = Conversation.partition(owner, plan.conversation_id)
            self._history = Transcripts(self._log.runtime, pk).messages(plan.basis)
        return self._history

    def _values(self) -> Json:
        return {"messages": [*self._earlier, *self._messages.values()]}

    def _events(self, record: r.Record) -> Iterator[Possible]:
        match record:
            case r.Admitted() | r.Resumed():
                self._messages = self._transcript()
                yield "values", "values", self._values
            case r.Delta(kind="text"):
                yield from self._written(self._state.work.calls[record.key])
            case r.CallStarted() if _is_shown(record):
                yield _task(record.key, "model", input={}, triggers=["branch:to:model"])
            case r.ToolStarted() if self._is_own_tool(record.key):
                call = self._state.work.tools[record.key].call
                yield _task(record.key, "tools", input=call.wire(), triggers=["branch:to:tools"])
            case r.Paused():
                asked = {"__interrupt__": [interrupt_of(self._log, record, self._decider)]}
                self._interrupted[current_leg(self._state)] = {"own": list(self._messages.values()), "asked": asked}
                yield "updates", "updates", lambda: asked
                yield "values", "values", lambda: self._values() | asked
        if isinstance(record, CHANGE_TRANSCRIPT) and self._state.admitted:
            yield from self._changes(getattr(record, "key", ""))

    def _is_own_tool(self, key: str) -> bool:
        return bool((author := self._state.work.tools[key].author) and _is_shown(author.start))

    def _transcript(self) -> dict[str, Json]:
        plan = self._state.plan
        return {each["id"]: each for each in rendered(self._state.transcript(), plan.message_id, plan.reply_id)}

    def _written(self, call: ModelCall) -> Iterator[Possible]:
        if not _is_shown(call.start) or (self._draft and self._draft.call is not call):
            return
        first = self._draft is None
        draft = self._draft = self._draft or Draft(call, sum(m["type"] != "tool" for m in self._messages.values()))
        news, draft.sent = call.text[len(draft.sent) :], call.text
        message = {"type": "ai", "id": message_id(self._state.plan.reply_id, draft.number), "content": draft.sent}
        about = self._about(message)
        yield "messages-tuple", "messages", lambda: [message | {"type": "AIMessageChunk", "content": news}, about]
        if first:
            yield "messages", "messages/metadata", lambda: {message["id"]: {"metadata": about}}
        yield "messages", "messages/partial", lambda: [message]

    def _changes(self, key: str) -> Iterator[Possible]:
        """The events of each message that the transcript has gained. `key` names the step that added them."""
        before, self._messages = self._messages, self._transcript()
        streamed: dict[str, str] = {}
        if draft := self._draft:
            spoken = [message for message in self._state.transcript() if message.role != "tool"]
            taken = spoken[draft.number] if draft.number < len(spoken) else None
            if taken and taken is draft.call.message:
                self._draft, streamed = None, {message_id(self._state.plan.reply_id, draft.number): draft.sent}
            elif taken or not draft.call.open:
                self._draft = None
                yield ALWAYS, "metadata", lambda: {"attempt": len(self._state.attempts)}
        if added := [message for named, message in self._messages.items() if named not in before]:
            for message in added:
                yield from self._added(message, key, streamed.get(message["id"]))
            yield "values", "values", self._values

    def _added(self, message: Json, key: str, streamed: str | None) -> Iterator[Possible]:
        if not (node := NODES.get(message["type"])):
            return
        about, rest = self._about(message), _rest_of(message, streamed or "") if node == "model" else message
        if rest["content"] or rest.get("tool_call_chunks") or node == "tools":
            yield "messages-tuple", "messages", lambda: [rest, about]
        if streamed is None:
            yield "messages", "messages/metadata", lambda: {message["id"]: {"metadata": about}}
        yield "messages", "messages/complete", lambda: [message]
        yield "updates", "updates", lambda: {node: {"messages": [message]}}
        yield _task(key or message["id"], node, error=None, interrupts=[], result={"messages": [message]})

    def _about(self, message: Json) -> Json:
        node = NODES[message["type"]]
        step = len(self._state.work.calls)
        return {"langgraph_node": node, "langgraph_step": step, "langgraph_checkpoint_ns": f"{node}:{step}", "tags": []}


def _is_shown(start: r.CallStarted) -> bool:
    return start.visible and not start.scope and start.context not in ASIDES


def _task(key: str, node: str, **fields: Any) -> Possible:
    return "tasks", "tasks", lambda: {"id": key, "name": node, **fields}


def _rest_of(reply: Json, streamed: str) -> Json:
    """The chunk that completes a reply. Its tool calls come whole."""
    chunks = [
        call | {"type": "tool_call_chunk", "index": index, "args": dumps(call["args"])}
        for index, call in enumerate(reply["tool_calls"])
    ]
    return reply | {"type": "AIMessageChunk", "content": reply["content"][len(streamed) :], "tool_call_chunks": chunks}
