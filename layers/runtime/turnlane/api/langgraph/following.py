"""A request that follows one leg to its end: as server-sent events, or as the state that the leg leaves."""

from collections.abc import AsyncIterator, Collection, Iterable, Iterator
from typing import Any, Protocol
from urllib.parse import quote

from fastapi import Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse
from pydantic_core import to_json
from starlette.types import Receive, Scope, Send

from turnlane.access.callers import Caller
from turnlane.api.http.streams import KEEP_ALIVE, Silence, Tail, event, event_stream
from turnlane.api.http.waiting import answer_while_connected
from turnlane.api.langgraph.built_in_events import BuiltInEvents
from turnlane.api.langgraph.states import sees_private
from turnlane.api.langgraph.wire import is_graph
from turnlane.domain.base import Json
from turnlane.domain.run.graph_events import Event
from turnlane.runs import graph_history, legs
from turnlane.runs.legs import Leg
from turnlane.runs.log import RunLog
from turnlane.store.rows import Erased
from turnlane.telemetry import best_effort

# The id of the `metadata` event that opens a stream. It comes before every record.
OPENING = "0-0"
CHUNK_BYTES = 2**20


class Events(Protocol):
    def read(self, *, after: str | None = None, leg: int | None = None) -> Iterable[Event]: ...
    def values(self, leg: int) -> Any: ...


def location_of(leg: Leg) -> str:
    """Clients add it to their own base URL, so it has no prefix."""
    return f"/threads/{quote(leg.log.run.conversation_id, safe='')}/runs/{leg.id}"


class Following:
    """The leg's log must hold its records."""

    def __init__(self, request: Request, caller: Caller, leg: Leg) -> None:
        self.leg = leg
        self._caller = caller
        self._tail = Tail(request, leg.log)

    def stream(self, modes: Collection[str], after: str | None, *, cancel_on_disconnect: bool) -> Response:
        """At the deadline it only closes. The client sees that the run is going, and reconnects."""
        place = location_of(self.leg)
        again = (
            f"{place}/stream?stream_mode={quote(to_json(list(modes)))}&cancel_on_disconnect={cancel_on_disconnect:d}"
        )
        response = event_stream(self._events(modes, after), {"Content-Location": place, "Location": again})
        return _Cancelling(response, self.leg) if cancel_on_disconnect else response

    def result(self, *, cancel_on_disconnect: bool) -> Response:
        """The headers go at once, so that the client learns the run's id. JSON may begin with white space."""
        place = location_of(self.leg)
        headers = {"Content-Location": place, "Location": f"{place}/join"}
        response = StreamingResponse(self._result(), media_type="application/json", headers=headers)
        return _Cancelling(response, self.leg) if cancel_on_disconnect else response

    async def polls(self, *, live: bool = False) -> AsyncIterator[None]:
        """Once for what the log holds already, and after each look for more, until the leg is over."""
        async for _ in self._tail.polls(self._tail.deadline, live=live):
            yield
            if self.leg.over:
                return

    def problem(self) -> Json | None:
        """Why a wait that is over has no result."""
        if self.leg.over:
            return {"error": failure.code, "message": failure.message} if (failure := self.leg.failure) else None
        if self._tail.action:
            message = "This run is queued behind one that waits at an interrupt, and starts once that one has ended."
            return {"error": "approval_required", "message": message}
        return {"error": "deadline_exceeded", "message": f"The run {self.leg.id} is still going. Join it again."}

    def _source(self, modes: Collection[str]) -> Events:
        log = self.leg.log
        if not is_graph(log.runtime, log.run.agent_id):
            return BuiltInEvents(log, modes, self._caller.decider)
        private, subgraphs = sees_private(self._caller), self.leg.request.subgraphs
        return graph_history.events_of(log.runtime, log.state, modes, subgraphs=subgraphs, private=private)

    async def _events(self, modes: Collection[str], after: str | None) -> AsyncIterator[bytes]:
        if after is None:
            yield event({"run_id": self.leg.id, "attempt": 1}, name="metadata", event_id=OPENING)
        source, slots, silence = self._source(modes), 0, Silence()
        try:
            async for _ in self.polls(live=True):
                if slots != (slots := self.leg.log.slots):
                    news = self._rendered(source.read(after=after, leg=self.leg.number))
                    while chunk := await run_in_threadpool(_some, news):
                        silence.end()
                        yield chunk
                        if len(chunk) < CHUNK_BYTES:
                            break
                if silence.needs_keep_alive():
                    yield KEEP_ALIVE
        except Erased as deleted:
            yield event({"error": deleted.code, "message": deleted.message}, name="error")
            return
        if (self.leg.over or self._tail.action) and (problem := self.problem()):
            yield event(problem, name="error")

    def _rendered(self, events: Iterable[Event]) -> Iterator[bytes]:
        for each in events:
            data = {"run_id": self.leg.id} | each.data if each.name == "metadata" else each.data
            yield event(data, name=each.name, event_id=each.id)

    async def _result(self) -> AsyncIterator[bytes]:
        yield b"\n"
        silence = Silence()
        try:
            async for _ in self.polls():
                if silence.needs_keep_alive():
                    yield b"\n"
            problem = self.problem()
        except Erased as deleted:
            problem = {"error": deleted.code, "message": deleted.message}
        yield to_json({"__error__": problem} if problem else await run_in_threadpool(self._values))

    def _values(self) -> Any:
        source = self._source(())
        for _ in source.read(leg=self.leg.number):
            pass
        return source.values(self.leg.number)


def _some(events: Iterator[bytes]) -> bytes:
    """Each `values` event is a whole state, so a long replay is not held all at once. A short chunk is the last."""
    chunk = bytearray()
    while len(chunk) < CHUNK_BYTES and (more := next(events, b"")):
        chunk += more
    return bytes(chunk)


class _Cancelling(Response):
    """Cancels the leg if its client is seen to leave before the response has ended."""

    def __init__(self, response: StreamingResponse, leg: Leg) -> None:
        super().__init__()
        self._response, self._leg = response, leg

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def response() -> Response:
            return self._response

        if not await answer_while_connected(response, scope, receive, send):
            with best_effort("cancel on disconnect", runId=self._leg.id):
                await run_in_threadpool(self._cancel)

    def _cancel(self) -> None:
        """It opens the log afresh, because a cancelled wait may still be reading on its thread."""
        log = self._leg.log
        legs.cancel(Leg(RunLog.open(log.runtime, log.state.id), self._leg.number))
