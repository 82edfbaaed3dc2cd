"""Following a run's log over server-sent events, and the permit that a request needs to wait for a run."""

import asyncio
import json
import random
import time
from collections.abc import AsyncIterator, Callable

from fastapi import Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse
from pydantic_core import to_json
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from turnlane.access.callers import Caller
from turnlane.api.http.polling import Polling
from turnlane.billing.permits import Permit
from turnlane.domain.base import MINUTE, SECOND
from turnlane.domain.errors import Limited
from turnlane.runs.log import RunLog
from turnlane.runs.subscriptions import mark_watched
from turnlane.schemas.actions import PendingAction
from turnlane.schemas.frames import Frame
from turnlane.store.kinds.conversations import Conversation
from turnlane.store.kinds.runs import Action
from turnlane.telemetry import best_effort
from turnlane.wiring import Runtime

# Seconds. The official OpenAI clients try three times, so the last try is put off until replies have had time to end.
FIRST_RETRY, LATER_RETRY = (2, 6), (8, 24)
KEEP_ALIVE = b": keep-alive\n\n"
KEEP_ALIVE_SECONDS = 15
LONGEST = 890 * SECOND
MARGIN = 5 * SECOND
# How far into a pause a request waits, so that a program which answers at once keeps its connection.
LINGER = 5 * SECOND
LONGEST_CONNECTION = MINUTE
LONGEST_RECONNECT = 15 * SECOND


def permit_of(request: Request) -> Permit:
    permit: Permit = request.scope["turnlane.permit"]
    return permit


def require_permit(request: Request, caller: Caller) -> None:
    """For a route whose client cannot reconnect. Call it before starting the run, so that a retry is safe."""
    if not permit_of(request).take(caller.principal.owner):
        retried = request.headers.get("x-stainless-retry-count", "0") != "0"
        message = "Too many requests are waiting for runs. Try again, or raise the account's Lambda concurrency."
        raise Limited("WAITING_LIMIT", message, retry_after=random.uniform(*LATER_RETRY if retried else FIRST_RETRY))


class Permits:
    """Gives a request's permit back before the response's last byte, after which Lambda may freeze."""

    def __init__(self, app: ASGIApp, runtime: Runtime) -> None:
        self.app = app
        self.runtime = runtime

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        permit = scope["turnlane.permit"] = Permit(self.runtime)

        async def release() -> None:
            if permit.granted:
                await run_in_threadpool(permit.release)

        async def releasing(message: Message) -> None:
            if message["type"] == "http.response.body" and not message.get("more_body"):
                await release()
            await send(message)

        try:
            await self.app(scope, receive, releasing)
        finally:
            await release()


def deadline_of(request: Request, now: int) -> int:
    """When this response must end, if it is to end in order before Lambda stops the function."""
    context = json.loads(request.headers.get("x-amzn-lambda-context", "{}"))
    return min(now + LONGEST, int(context.get("deadline", now + LONGEST)) - MARGIN)


class Silence:
    """How long a response has had nothing to send. API Gateway and proxies close one that is idle."""

    def __init__(self) -> None:
        self.end()

    def end(self) -> None:
        self._since = time.monotonic()

    def needs_keep_alive(self) -> bool:
        """True once for each long silence."""
        if long := time.monotonic() - self._since >= KEEP_ALIVE_SECONDS:
            self.end()
        return long


class Tail:
    """One request's reading of a run, from the frame past `after`.

    Its reads block the event loop, which in Lambda serves no other request. A thread would cost more than the read.
    """

    def __init__(self, request: Request, log: RunLog, after: int = 0) -> None:
        self.deadline = deadline_of(request, log.runtime.clock.now())
        self.action: PendingAction | None = None
        """The pending action that the reading stopped for: the run's own, or that of the run it is queued behind."""
        self._log = log
        self._after = after
        self._permit = permit_of(request)
        self._next_look_ahead = 0

    async def follow(self, until: int, *, live: bool = True) -> AsyncIterator[list[Frame]]:
        """Frames as they are stored, up to the final one, `until` or a pause. With no permit, only those stored so far.

        An empty batch comes after each long silence, as the cue for a keep-alive. `Polling` says what `live` means.
        """
        silence = Silence()
        async for _ in self.polls(until, live=live):
            if frames := self._log.state.stream.after(self._after):
                self._after += len(frames)
                silence.end()
                yield frames
            elif silence.needs_keep_alive():
                yield []

    async def polls(self, until: int, *, live: bool) -> AsyncIterator[None]:
        """Once for what the log holds already, and again after each look for more. It stops where `follow` does."""
        log, polling = self._log, Polling(self._log, live=live)
        while True:
            yield
            if log.state.settled or log.runtime.clock.now() >= min(until, self.deadline):
                return
            await asyncio.sleep(polling.pause())
            if not self._read_on():
                return
            if live:
                with best_effort("marking a run as watched"):
                    mark_watched(log)

    def reconnect_after(self) -> int:
        """Milliseconds. The longer that a person has taken, the less often it is worth asking."""
        if self.action:
            waited: int = self._log.runtime.clock.now() - self.action["createdAt"]
            return min(max(waited // 10, SECOND), LONGEST_RECONNECT)
        return 0 if self._permit.granted else SECOND

    def _read_on(self) -> bool:
        """Take in the log's new entries, unless the request should wait no more."""
        action = self._log.state.pending_action() or self._action_ahead()
        if action and self._log.runtime.clock.now() >= action["createdAt"] + LINGER:
            self.action = action
            return False
        if self._permit.needs_renewal:
            self._permit.renew()
        with best_effort("taking a permit"):
            self._permit.take(self._log.run.principal.owner, resumable=True)
        if self._permit.granted:
            self._log.refresh()
        return self._permit.granted

    def _action_ahead(self) -> PendingAction | None:
        runtime, run = self._log.runtime, self._log.run
        if self._log.state.admitted or self._log.state.ended or runtime.clock.now() < self._next_look_ahead:
            return None
        self._next_look_ahead = runtime.clock.now() + LINGER
        conversation = Conversation.surviving(runtime.table, run.principal.owner, run.conversation_id)
        if conversation and conversation.holder and Action.surviving(runtime.table, conversation.holder):
            return RunLog.open(runtime, conversation.holder).state.pending_action()
        return None


def resumable_stream(
    request: Request, log: RunLog, after: int, render: Callable[[list[Frame]], bytes], opening: bytes = b""
) -> StreamingResponse:
    """A stream whose client can reconnect, and which therefore ends whenever waiting would be wasteful.

    Lambda does not say when a client has gone. So each connection is short, and a client that is there comes back.
    """
    tail = Tail(request, log, after)

    async def events() -> AsyncIterator[bytes]:
        if opening:
            yield opening
        async for frames in tail.follow(log.runtime.clock.now() + LONGEST_CONNECTION):
            yield render(frames) or KEEP_ALIVE
        if not log.state.settled:
            yield b"retry: %d\n\n" % tail.reconnect_after()

    return event_stream(events())


def event(data: object, *, name: str | None = None, event_id: int | str | None = None) -> bytes:
    """The JSON is ASCII, because some clients take Unicode's line separators for the end of the line."""
    head = (f"id: {event_id}\n" if event_id is not None else "") + (f"event: {name}\n" if name else "")
    return head.encode() + b"data: " + to_json(data, ensure_ascii=True) + b"\n\n"


def event_stream(events: AsyncIterator[bytes], headers: dict[str, str] | None = None) -> StreamingResponse:
    """It opens with a comment, since the gateway sends nothing, not even headers, until there is some body."""

    async def opened() -> AsyncIterator[bytes]:
        yield KEEP_ALIVE
        async for chunk in events:
            yield chunk

    headers = {"Cache-Control": "no-cache, no-transform"} | (headers or {})
    return StreamingResponse(opened(), media_type="text/event-stream", headers=headers)
