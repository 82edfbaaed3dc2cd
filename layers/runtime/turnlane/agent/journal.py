"""A worker's hold on a run. Everything that the worker does is stored through here, under its fence."""

import asyncio
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Literal

from botocore.exceptions import BotoCoreError, ClientError

from turnlane.agent.intake import Intake
from turnlane.domain.base import random_id
from turnlane.domain.errors import Unstorable
from turnlane.domain.messages import ToolResult
from turnlane.domain.run import pace
from turnlane.domain.run.records import ArgumentsDelta, Delta, Ended, Failure, Fenced, Received, Record
from turnlane.domain.run.state import RunState
from turnlane.domain.run.work import ModelCall, ToolStep
from turnlane.runs.leases import is_duplicate
from turnlane.runs.log import RunLog
from turnlane.store.kinds.runs import Decision
from turnlane.store.rows import Change, Erased
from turnlane.telemetry import best_effort, log_failure

# A worker looks at its log if waiting one more window would leave it unread for more seconds than this.
LONGEST_UNAWARE = 0.275
# How often output that nobody watches is stored.
UNWATCHED_SECONDS = 2


class Released(BaseException):
    """The run has ended, or another worker has it. Not an `Exception`, so that no tool's catch-all can swallow it."""


class Journal:
    """Writes are made one at a time, and block: a step goes no further until it is durable.

    Records that nothing waits for, such as deltas, are staged, and go with the next write.
    """

    def __init__(self, log: RunLog) -> None:
        self.log = log
        self.state = log.state
        self.stopped = threading.Event()
        self.token = random_id()
        self.intake = Intake()
        self._lock = threading.RLock()
        self._staged: list[Record] = []
        self._streaming = self._growing = False
        self._looked_at = self._stored_at = time.monotonic()
        self._awaited: dict[asyncio.Future[None], Callable[[RunState], bool]] = {}

    @property
    def held(self) -> bool:
        return self.state.held_by(self.token) and not self.state.ended and not self.state.attempts[-1].released

    @property
    def yielded(self) -> bool:
        return self.state.held_by(self.token) and self.state.attempts[-1].released and not self.state.pause

    def fence(self, execution: int, deadline: int, driver: str | None) -> bool:
        """Take the run from whoever had it, unless it is over or paused, or a later execution or deadline has come.

        Nor is it taken for a duplicate of the execution that has it.
        """

        def decide(state: RunState) -> Decision:
            stale = self.log.run.execution != execution or deadline <= self.log.runtime.clock.now()
            taken = state.held_by(self.token) or is_duplicate(self.log, execution, driver)
            if state.ended or state.pause or stale or taken:
                return []
            return [Fenced(token=self.token, execution=execution, deadline=deadline, driver=driver)]

        self.log.append(decide)
        return self.held

    def commit(self, *items: Record | Change) -> None:
        self.decide(lambda state: items)

    def decide(self, decide: Callable[[RunState], Decision], *, push_later: bool = False) -> None:
        """Store what is staged, and what `decide` makes of the latest state. Raises `Released` if that is too late.

        With `push_later`, the step does not wait for its frames to be pushed. They go within one window.
        A record that the log refuses ends the run with that error, since another attempt would only make it again.
        """

        def fenced(state: RunState) -> Decision:
            if not self.held:
                raise Released
            return [*self._staged, *decide(state)]

        with self._lock:
            try:
                began = time.monotonic()
                if self.log.append(fenced, push_later=push_later):
                    self._staged.clear()
                    self._streaming = False
                    self._looked_at = self._stored_at = began
            except Erased:
                raise Released from None
            except Unstorable as refusal:
                self._staged.clear()
                ended = Ended(status="error", error=Failure(code=refusal.code, message=refusal.message))
                with suppress(Erased):
                    self.log.append(lambda state: [ended] if self.held else [])
                raise Released from None

    def offer(self, decide: Callable[[RunState], Decision]) -> None:
        """Like `decide`, but it writes nothing, not even what is staged, unless there is something to decide."""
        if decide(self.state):
            self.decide(decide)

    def conclude(self, step: ToolStep, decide: Callable[[RunState], Decision]) -> ToolResult:
        """The call's result. Unless it has one already, `decide` gives its `ToolFinished` and all else that it changes.

        Those are one fenced write, so no crash can repeat or separate them.
        """
        self.decide(lambda state: [] if step.result else decide(state))
        assert step.result
        return step.result

    def stage(self, *records: Record) -> None:
        with self._lock:
            self._staged.extend(records)

    def show(self, *records: Record) -> None:
        """Stage what a client is waiting to see. All that is staged is then stored within one window."""
        with self._lock:
            self._staged.extend(records)
            self._streaming = bool(self._staged)

    def stream(self, key: str, kind: Literal["text", "think"], text: str) -> None:
        """A call's first delta is stored at once. Later ones are joined, and stored once in each window."""
        with self._lock:
            last = self._staged[-1] if self._staged else None
            if isinstance(last, Delta) and (last.key, last.kind) == (key, kind):
                self._staged[-1] = Delta(key=key, kind=kind, text=last.text + text)
            else:
                self._staged.append(Delta(key=key, kind=kind, text=text))
            self._streaming = self._growing = True
            if not self.state.work.calls[key].streamed:
                self.commit()

    def stream_arguments(self, delta: ArgumentsDelta) -> None:
        """Even the first waits for its window, so a call that is written quickly costs no write."""
        with self._lock:
            last = self._staged[-1] if self._staged else None
            if isinstance(last, ArgumentsDelta) and (last.key, last.call_id) == (delta.key, delta.call_id):
                self._staged[-1] = last.but(text=last.text + delta.text)
            else:
                self._staged.append(delta)
            self._streaming = self._growing = True

    def so_far(self, key: str) -> ModelCall:
        """A copy of an open call that includes its staged deltas."""
        with self._lock:
            call = replace(self.state.work.calls[key])
            for record in self._staged:
                if isinstance(record, Delta | ArgumentsDelta) and record.key == key:
                    call.receive(record)
            return call

    def when(self, reached: Callable[[RunState], bool]) -> asyncio.Future[None]:
        """It is done within a window of the state's becoming so. Cancel it once it is no longer wanted."""
        future = asyncio.get_running_loop().create_future()
        self._awaited[future] = reached
        future.add_done_callback(self._awaited.pop)
        return future

    async def watch(self) -> None:
        """Once in each window, take in the models' output and store it. Returns when the run is no longer ours."""
        began = time.monotonic()
        while self.held:
            window = self._window()
            await asyncio.sleep(max(began + window - time.monotonic(), window / 2))
            began = time.monotonic()
            await self.intake.drain()
            try:
                self.keep_up(began)
            except (Released, Erased):
                return
            for future, reached in self._awaited.items():
                if not future.done() and reached(self.state):
                    future.set_result(None)

    def count_unstored(self) -> None:
        """If the run was ended under this worker, note how much output came too late to be stored, for the bill."""

        def decide(state: RunState) -> Decision:
            if not state.ended or state.saved or not state.held_by(self.token):
                return []
            return [Received(key=key, unshown=state.work.calls[key].unshown + more) for key, more in unstored.items()]

        with self._lock, best_effort("counting unstored output"), suppress(Erased):
            unstored = Counter[str]()
            for record in self._staged:
                if isinstance(record, Delta | ArgumentsDelta):
                    unstored[record.key] += len(record.text)
            self.log.append(decide)

    def keep_up(self, now: float) -> None:
        """A write learns of an abort, a steer or a new listener by losing its slot, so it stands in for a look."""
        with self._lock:
            try:
                if not self._write_is_due(now) and now + self._window() - self._looked_at > LONGEST_UNAWARE:
                    self._look()
                if self._write_is_due(now):
                    self.commit()
            finally:
                self._growing = False
                self.log.flush()

    def _window(self) -> float:
        with self._lock:
            return pace.window(self.state)

    def _write_is_due(self, now: float) -> bool:
        """Output that nobody watches is stored now and then, and when it stops growing."""
        early = now + self._window() / 2 < self._stored_at + UNWATCHED_SECONDS
        put_off = self._growing and early and not pace.is_watched(self.state)
        return self._streaming and not put_off

    def _look(self) -> None:
        """A look that fails must not cancel healthy work. The next one, or the next write, finds what it missed."""
        self._looked_at = time.monotonic()
        try:
            self.log.refresh()
        except (ClientError, BotoCoreError) as error:
            log_failure("looking at the log", error)
