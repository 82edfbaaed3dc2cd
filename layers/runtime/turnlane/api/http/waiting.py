"""A request that waits for its run: keep-alives, the deadline, errors and a client that leaves.

A protocol's route admits the run, and returns a `RunResponse` with its own `Reply`.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Protocol

from fastapi import Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse, StreamingResponse
from pydantic_core import to_json
from starlette.requests import ClientDisconnect
from starlette.types import Message, Receive, Scope, Send

from turnlane.access.callers import Caller
from turnlane.api.http.errors import error_body, error_response
from turnlane.api.http.output import Diverged, cut_off
from turnlane.api.http.streams import KEEP_ALIVE, Tail, event_stream, require_permit
from turnlane.domain.base import MINUTE, Json
from turnlane.domain.error_codes import status_of_failure
from turnlane.domain.errors import Conflict, TimedOut, TurnlaneError, Unavailable
from turnlane.domain.run.pauses import kind_of
from turnlane.domain.run.state import RunState
from turnlane.runs import control, erasure
from turnlane.runs.log import RunLog
from turnlane.runs.turns import Identity, Submission, submit
from turnlane.schemas.actions import PendingAction
from turnlane.schemas.frames import Frame
from turnlane.store.rows import Erased
from turnlane.telemetry import best_effort, log_failure
from turnlane.wiring import Runtime

# The gateway drops a response that has sent nothing for five minutes.
LONGEST_SILENCE = 4 * MINUTE

NO_RETRY = {"x-should-retry": "false"}


class Events(Protocol):
    """A protocol's stream. `close` is told why the run has no answer, if it has none."""

    def open(self) -> Iterator[bytes]: ...
    def read(self, frames: list[Frame]) -> Iterator[bytes]: ...
    def close(self, error: TurnlaneError | None) -> Iterator[bytes]: ...


@dataclass(frozen=True)
class Reply:
    """How a run is answered, as one `whole` document or as `events`, and what becomes of it afterwards.

    A `detached` run goes on when its client has gone. Any other that is not `stored` is of no more use by then.
    A request that neither `waits` nor streams gets the document as it stands.
    """

    whole: Callable[[RunState], object]
    events: Callable[[RunState], Events]
    stream: bool
    detached: bool
    stored: bool = True
    waits: bool = True
    stream_headers: dict[str, str] | None = None


def submit_with_permit(
    runtime: Runtime, caller: Caller, request: Request, identity: Identity, prepare: Callable[[], Submission]
) -> None:
    """For a request that will wait. A new run starts only once it has a permit, and a settled one needs none."""

    def permitted() -> Submission:
        submission = prepare()
        require_permit(request, caller)
        return submission

    submitted = submit(runtime, identity, permitted)
    if submitted.replayed and submitted.run.settled_at is None:
        require_permit(request, caller)


class RunResponse(Response):
    """The run has started by now, so no error may invite the client to start another."""

    def __init__(self, request: Request, log: RunLog, reply: Reply) -> None:
        super().__init__()
        self._path = request.scope["path"]
        self._log = log
        self._reply = reply
        self._tail = Tail(request, log)
        self._deadline = self._tail.deadline
        self._concluded = False

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await answer_while_connected(self._response, scope, receive, send, lambda: self._concluded)
        if not self._concluded:
            await self._conclude(abandoned=True)

    async def _response(self) -> Response:
        try:
            await run_in_threadpool(self._log.refresh)
            if self._reply.stream:
                return event_stream(self._events(self._reply.events(self._log.state)), self._reply.stream_headers)
            if not self._reply.waits:
                return JSONResponse(self._whole())
            async for _ in self._follow(self._log.runtime.clock.now() + LONGEST_SILENCE):
                pass
            if self._waiting:
                return StreamingResponse(self._padded(), media_type="application/json")
            error = _failure_of(self._log.state, self._action)
        except Exception as cause:
            error = self._lost(cause)
        await self._conclude()
        return error_response(self._path, error, NO_RETRY) if error else JSONResponse(self._whole())

    async def _events(self, events: Events) -> AsyncIterator[bytes]:
        for chunk in events.open():
            yield chunk
        try:
            async for frames in self._follow(self._deadline):
                for chunk in events.read(frames) if frames else [KEEP_ALIVE]:
                    yield chunk
            error = _failure_of(self._log.state, self._action)
        except Diverged as diverged:
            error = diverged
        except Exception as cause:
            error = self._lost(cause)
        await self._conclude(abandoned=isinstance(error, Diverged))
        yield await run_in_threadpool(b"".join, events.close(error))

    async def _padded(self) -> AsyncIterator[bytes]:
        """JSON may begin with white space, which keeps the gateway waiting. The price is that the status is 200."""
        yield b"\n"
        try:
            async for _ in self._follow(self._deadline):
                yield b"\n"
            error = _failure_of(self._log.state, self._action)
        except Exception as cause:
            error = self._lost(cause)
        await self._conclude()
        yield to_json(error_body(self._path, error) if error else self._whole())

    async def _follow(self, until: int) -> AsyncIterator[list[Frame]]:
        async for frames in self._tail.follow(until, live=self._reply.stream):
            yield frames
            if self._log.state.pause:
                return

    @property
    def _action(self) -> PendingAction | None:
        return self._log.state.pending_action() or self._tail.action

    @property
    def _waiting(self) -> bool:
        state = self._log.state
        return not (state.settled or self._action) and self._log.runtime.clock.now() < self._deadline

    def _whole(self) -> object:
        return self._reply.whole(self._log.state)

    async def _conclude(self, *, abandoned: bool = False) -> None:
        """This comes before the last byte, after which Lambda may freeze. A failure here must not cost the answer."""
        self._concluded = True
        if not self._reply.detached and (abandoned or not self._reply.stored):
            with best_effort("conclude", runId=self._log.state.id):
                await run_in_threadpool(self._abort_or_erase, abandoned=abandoned)

    def _abort_or_erase(self, *, abandoned: bool) -> None:
        """It opens the log afresh, because a cancelled wait may still be reading on its thread."""
        runtime, state = self._log.runtime, self._log.state
        if abandoned:
            control.abort(RunLog.open(runtime, state.id))
        if not self._reply.stored:
            erasure.schedule(runtime, state.id)

    def _lost(self, cause: Exception) -> TurnlaneError:
        if isinstance(cause, Erased):
            return cause
        log_failure("waiting for a run", cause, runId=self._log.state.id)
        return Unavailable("run_unreadable", "The run was accepted, but could not be read.", runId=self._log.state.id)


async def answer_while_connected(
    respond: Callable[[], Awaitable[Response]],
    scope: Scope,
    receive: Receive,
    send: Send,
    concluded: Callable[[], bool] = lambda: False,
) -> bool:
    """Send the response, and say whether it all went. It is cut off if its client leaves before it is `concluded`."""

    async def answer() -> None:
        response = await respond()
        await response(scope, _never, send)

    answering, leaving = asyncio.create_task(answer()), asyncio.create_task(_disconnection(receive))
    try:
        await asyncio.wait([answering, leaving], return_when=asyncio.FIRST_COMPLETED)
        if answering.done() or concluded():
            with suppress(OSError, ClientDisconnect):
                await answering
                return True
        return False
    finally:
        answering.cancel()
        leaving.cancel()


async def _never() -> Message:
    """For the inner response to listen to, since only the outer one may hear of a disconnection."""
    return await asyncio.Future[Message]()


async def _disconnection(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass


def _failure_of(state: RunState, action: PendingAction | None) -> TurnlaneError | None:
    """Why a wait that is over has no answer."""
    if action:
        message = f"The run is waiting for {kind_of(action['payload']).waits_for}, and goes on once it has an answer."
        waiting: Json = {"conversationId": action["conversationId"], "actionId": action["actionId"]}
        if action["payload"]["type"] == "mcp_authorization":
            message = f"Sign in to {action['payload']['server']} at {action['payload']['url']} and the run will go on."
            waiting["url"] = action["payload"]["url"]
        return Conflict("approval_required", message, runId=state.id, **waiting)
    if not (state.settled and state.ended):
        return TimedOut("deadline_exceeded", "The run has outlasted this request, and is still going.", runId=state.id)
    if state.ended.status == "aborted":
        return Conflict("run_aborted", "The run was stopped before it finished.", runId=state.id)
    if (failure := state.ended.error) and not cut_off(state):
        error = TurnlaneError(failure.code, failure.message, runId=state.id)
        error.status = status_of_failure(failure.code)
        return error
    return None
