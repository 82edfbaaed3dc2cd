"""The event loops that tools run on, each on a thread of its own.

The run's loop stops for every write to the journal, and a user's `async def` can stop the loop that it is on for as
long as it likes. So calls are made and timed on a loop that runs neither, and users' coroutines have others.
"""

from __future__ import annotations

import asyncio
import dis
import inspect
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

T = TypeVar("T")

# How long a cancelled call has to close its connection and run its `finally` blocks, before the worker may be frozen.
UNWIND_SECONDS = 0.1
POLL_SECONDS = 0.05

# The timeout of the call that is being made.
time_limit: ContextVar[asyncio.Timeout] = ContextVar("time_limit")


async def on_loop(loop: asyncio.AbstractEventLoop, work: Callable[[], Awaitable[T]]) -> T:
    """Await `work()` on another thread's loop. Cancelling this cancels it there, or keeps it from starting."""
    outcome: Future[T] = Future()
    tasks: list[asyncio.Task[None]] = []

    async def run() -> None:
        tasks.append(asyncio.current_task())  # type: ignore[arg-type]
        if outcome.set_running_or_notify_cancel():
            try:
                outcome.set_result(await work())
            except BaseException as error:
                outcome.set_exception(error)

    loop.call_soon_threadsafe(lambda: loop.create_task(run()))
    arrival = asyncio.wrap_future(outcome)
    try:
        await asyncio.wait([arrival])
        return arrival.result()
    finally:
        try:
            if not outcome.cancel() and not outcome.done():
                loop.call_soon_threadsafe(tasks[0].cancel)
                await asyncio.wait([arrival], timeout=UNWIND_SECONDS)
        finally:
            if not arrival.cancel() and not arrival.cancelled():
                arrival.exception()  # Or asyncio would log it, with whatever it quotes.


@cache
def calls_loop() -> asyncio.AbstractEventLoop:
    """Where every call is timed, and where requests to tools are sent from. Nothing that can block runs here."""
    return _start_loop("tool-calls")


async def run_user_code(work: Callable[[], Awaitable[T]], *, alone: bool) -> T:
    """Await a user's coroutine. All share one loop that lasts, so that they can share clients, pools and locks.

    A call's time stands still while another holds that loop. If the other's own time is up and it still has not let
    go, calls that have not begun move to the next loop. With `alone`, the call has a loop to itself.
    """
    call = _Call()

    async def begin(user_loop: _UserLoop, start: threading.Lock) -> T:
        if not start.acquire(blocking=False):
            raise asyncio.CancelledError
        _current.set(call)
        user_loop.owners[asyncio.current_task()] = call  # type: ignore[index]
        try:
            return await work()
        finally:
            call.returned = True

    try:
        while True:
            # Whoever takes `start` decides: the loop, to begin the call, or this, to move it.
            user_loop, start = _loop_for(call, alone), threading.Lock()
            running = asyncio.create_task(on_loop(user_loop.loop, partial(begin, user_loop, start)))
            try:
                while not (user_loop.stuck and start.acquire(blocking=False)):
                    await asyncio.wait([running], timeout=POLL_SECONDS)
                    if running.done():
                        return running.result()
                    _give_back_time(user_loop.holder, call)
            finally:
                running.cancel()
                await asyncio.gather(running, return_exceptions=True)
    finally:
        call.over = True


def never_awaits(function: object) -> bool:
    """Such an `async def` is a plain function in all but name. It shares nothing through a loop, and often blocks."""
    code = getattr(function, "__code__", None) if inspect.iscoroutinefunction(function) else None
    return code is not None and all(step.opname != "YIELD_VALUE" for step in dis.get_instructions(code))


@dataclass(eq=False)
class _Call:
    returned: bool = False
    over: bool = False


_current: ContextVar[_Call] = ContextVar("current_call")


class _UserLoop:
    """Knows which call each of its tasks works for, and so which one is holding it."""

    def __init__(self) -> None:
        self.owners: WeakKeyDictionary[asyncio.Task[Any], _Call] = WeakKeyDictionary()
        self.latest: _Call | None = None
        self.loop = _start_loop("async-tools")
        self.loop.set_task_factory(self._create_task)

    @property
    def holder(self) -> _Call | None:
        task = asyncio.current_task(self.loop)
        return self.owners.get(task) if task else None

    @property
    def stuck(self) -> bool:
        """Held by a call that had to be given up. A task that a finished call left running is merely taking a turn."""
        holder = self.holder
        return holder is not None and holder.over and not holder.returned

    @property
    def idle(self) -> bool:
        return (self.latest is None or self.latest.over) and self.holder is None

    def _create_task(self, loop: asyncio.AbstractEventLoop, coroutine: Any, **options: Any) -> asyncio.Task[Any]:
        task = asyncio.Task(coroutine, loop=loop, **options)
        if call := _current.get(None):
            self.owners[task] = call
        return task


_shared: list[_UserLoop] = []
_private: list[_UserLoop] = []


def _loop_for(call: _Call, alone: bool) -> _UserLoop:
    loops = _private if alone else _shared
    user_loop = next((each for each in loops if (each.idle if alone else not each.stuck)), None)
    if user_loop is None:
        loops.append(user_loop := _UserLoop())
    user_loop.latest = call
    return user_loop


def _give_back_time(holder: _Call | None, call: _Call) -> None:
    limit = time_limit.get()
    if holder and holder is not call and not holder.over and (deadline := limit.when()) and not limit.expired():
        limit.reschedule(deadline + POLL_SECONDS)


def _start_loop(name: str) -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()

    def serve() -> None:
        while True:
            with suppress(SystemExit, KeyboardInterrupt):  # A task that raises one stops its loop.
                loop.run_forever()

    threading.Thread(target=serve, name=name, daemon=True).start()
    return loop
