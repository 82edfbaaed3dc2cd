"""The one recovery path. Unfinished work stays in the due index, and each sweep gives it to the normal code."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from contextvars import copy_context
from threading import Lock
from typing import Any

from turnlane.conversations import files, graph_store
from turnlane.deletion import requests
from turnlane.domain.base import SECOND, Json
from turnlane.domain.errors import CapabilityMissing
from turnlane.events import actors, deliveries, due, notices, schedules
from turnlane.exports import requests as exports
from turnlane.lanes import order, suspension
from turnlane.runs import erasure, recovery, subscriptions, traces
from turnlane.store.format import LARGE_BYTES, body_meter
from turnlane.store.kinds.accounts import AccountFence, StaleBody
from turnlane.store.kinds.actors import Actor
from turnlane.store.kinds.conversations import Conversation
from turnlane.store.kinds.credentials import Connection
from turnlane.store.kinds.delays import Delay
from turnlane.store.kinds.deletions import Deletion
from turnlane.store.kinds.deliveries import Delivery, Notice
from turnlane.store.kinds.exports import Export
from turnlane.store.kinds.files import File
from turnlane.store.kinds.items import StoreItem
from turnlane.store.kinds.lanes import Lane
from turnlane.store.kinds.runs import Erasure, PauseNotice, Run
from turnlane.store.kinds.schedules import Schedule
from turnlane.store.kinds.tasks import RunningTask
from turnlane.store.kinds.tenants import Tenant
from turnlane.store.kinds.timers import Timer
from turnlane.store.kinds.traces import TraceExport
from turnlane.store.pages import due_keys, find_due
from turnlane.store.rows import Delete, Erased, Key, Raced, Row
from turnlane.subagents import tasks
from turnlane.telemetry import best_effort
from turnlane.wiring import Runtime

THREADS = 16
MARGIN = 10 * SECOND


def rewake(runtime: Runtime, lane: Lane) -> None:
    if lane.ready:
        runtime.commit(*order.woken(runtime, lane))


def expire_or_rewake(runtime: Runtime, conversation: Conversation) -> None:
    if conversation.expired(runtime.clock.now()):
        requests.expire(runtime, conversation)
    else:
        rewake(runtime, conversation)


def wake_or_reopen(runtime: Runtime, tenant: Tenant) -> None:
    if tenant.wake_at:
        suspension.wake_parked(runtime, tenant)
    else:
        requests.reopen_tenant(runtime, tenant)


def delete_stale_body(runtime: Runtime, stale: StaleBody) -> None:
    runtime.objects.delete_under(stale.name)
    runtime.commit(Delete(stale))


HANDLERS: dict[type[Row], Callable[[Runtime, Any], None]] = {
    Run: recovery.recover,
    Connection: subscriptions.expire,
    TraceExport: traces.export,
    Erasure: erasure.carry_out,
    File: files.tidy,
    RunningTask: tasks.enforce_time_limit,
    Schedule: schedules.tick,
    Delay: due.end,
    Timer: due.end,
    Lane: rewake,
    Notice: notices.publish,
    PauseNotice: notices.publish_pause,
    Delivery: deliveries.delete_envelope_body,
    Actor: actors.retire_if_idle,
    Conversation: expire_or_rewake,
    StoreItem: graph_store.expire,
    StaleBody: delete_stale_body,
    Deletion: requests.recover,
    AccountFence: requests.reopen,
    Export: exports.attend,
    Tenant: wake_or_reopen,
}


class _Agenda:
    """Hands the due rows to the sweep's threads. A lane's waits end in order, so several threads would only race."""

    def __init__(self, keys: Iterator[Key]) -> None:
        self._keys, self._lock = keys, Lock()
        self._waits: dict[str, deque[Key]] = {}

    def next_after(self, done: Key | None) -> Key | None:
        """The thread that is ending one wait is given any others of that partition."""
        with self._lock:
            if done and due.is_wait(done):
                if self._waits[done.pk]:
                    return self._waits[done.pk].popleft()
                del self._waits[done.pk]
            for key in self._keys:
                if not due.is_wait(key):
                    return key
                if key.pk not in self._waits:
                    self._waits[key.pk] = deque()
                    return key
                self._waits[key.pk].append(key)
            return None


def sweep(runtime: Runtime, context: Any) -> Json:
    """Whatever fails, or is not reached in time, is still due at the next sweep."""
    agenda, large_reads = _Agenda(due_keys(runtime.table, runtime.clock.now())), Lock()

    def handle_until_done() -> int:
        visits, key = 0, None
        while context.get_remaining_time_in_millis() > MARGIN and (key := agenda.next_after(key)):
            visits += 1
            with (
                best_effort("sweep", pk=key.pk),
                suppress(Raced, Erased, CapabilityMissing),
                _one_large_at_a_time(large_reads),
            ):
                handle_due(runtime, key)
        return visits

    with ThreadPoolExecutor(THREADS) as pool:
        threads = [pool.submit(copy_context().run, handle_until_done) for _ in range(THREADS)]
    return {"due": sum(thread.result() for thread in threads)}


def handle_due(runtime: Runtime, key: Key) -> None:
    if row := find_due(runtime.table, key, runtime.clock.now()):
        HANDLERS[type(row)](runtime, row)


@contextmanager
def _one_large_at_a_time(large_reads: Lock) -> Iterator[None]:
    """A visit that comes to read a lot waits for any other that has, so that memory holds one such at a time."""
    read = 0
    with ExitStack() as held:

        def meter(size: int) -> None:
            nonlocal read
            if read < LARGE_BYTES <= read + size:
                held.enter_context(large_reads)
            read += size

        held.callback(body_meter.reset, body_meter.set(meter))
        yield
