"""Ending a run from outside its worker. It is a write to the log, so it never waits behind the run."""

import time
from collections.abc import Callable

from turnlane.access.audit import audited
from turnlane.domain.errors import Conflict
from turnlane.domain.identity import Principal
from turnlane.domain.run.records import Carried, Ended, Record, Resumed
from turnlane.domain.run.state import RunState
from turnlane.runs.admission import next_execution
from turnlane.runs.log import RunLog
from turnlane.store.kinds.conversations import ROLLED_BACK, Conversation, DeadTurn, QueuedTurn
from turnlane.store.kinds.runs import Action
from turnlane.store.rows import Change, Delete

SETTLE_WAIT_SECONDS = 5
SETTLE_POLL_SECONDS = 0.04


def end_run(log: RunLog, ended: Ended, *, only_if: Callable[[RunState], bool] = lambda state: True) -> bool:
    """Race for the terminal write, and say whether this call won it. A worker sees it within one poll."""
    return log.append(lambda state: ending(log, ended) if not state.ended and only_if(state) else [])


def abort(log: RunLog) -> bool:
    return end_run(log, Ended(status="aborted"))


def abort_and_wait(log: RunLog) -> bool:
    """For routes that people call. False if the run had ended already."""
    stopped = abort(log)
    wait_until_settled(log)
    return stopped


def abort_as_admin(log: RunLog, admin: Principal) -> None:
    """Like `abort_and_wait`. It is audited if it is what stops the run."""
    entry = audited(log.runtime, admin, "abort", "run", log.run.id, log.run.principal)
    log.append(lambda state: [] if state.ended else [*ending(log, Ended(status="aborted")), entry])
    wait_until_settled(log)


def abortable(log: RunLog) -> RunLog:
    """For routes that people call. What the runtime started on a child thread is not theirs to stop this way."""
    if log.run.origin in ("subagent", "title"):
        raise Conflict("READ_ONLY_THREAD", "This run is on a child thread. Cancel a subagent on its control route.")
    return log


def aborting(log: RunLog, *, roll_back: bool) -> list[Record | Change]:
    """Once a run that is rolled back has settled, its conversation goes on from the turn before it."""
    discarded = [Carried(name=ROLLED_BACK, value=True)] if roll_back else []
    return [*discarded, *ending(log, Ended(status="aborted"))]


def ending(log: RunLog, ended: Ended) -> list[Record | Change]:
    """A running run's execution goes on to settle it. A paused or queued run has none, so it gets one."""
    state, runtime = log.state, log.runtime
    if state.pause:
        return [ended, *unpaused(log)]
    if state.admitted:
        return [ended]
    pk = Conversation.partition(log.run.principal.owner, log.run.conversation_id)
    receipt = QueuedTurn.find(runtime.table, pk, state.id)
    assert receipt
    dead = ended.status != "aborted"
    handed_back = receipt.but(
        status="dead" if dead else "cancelled", failure=ended.error, updated_at=runtime.clock.now()
    )
    return [
        ended,
        handed_back,
        *([DeadTurn.of(receipt)] if dead else []),
        *next_execution(runtime, log.run),
    ]


def going_on(log: RunLog, action_id: str) -> list[Record | Change]:
    """End a pause that nobody had to answer, because what it waited for has happened."""
    return [Resumed(action_id=action_id, verdicts={}, by_system=True), *unpaused(log)]


def unpaused(log: RunLog) -> list[Change]:
    """Take the pause off the approvers' lists, and give the run an execution again."""
    return [Delete(Action.at(log.state.id)), *next_execution(log.runtime, log.run.but(status="running"))]


def wait_until_settled(log: RunLog) -> None:
    """Give settlement a few seconds, so that whoever stopped a run can start the next one straight away."""
    wait_until(log, lambda state: state.settled)


def wait_until(log: RunLog, reached: Callable[[RunState], bool]) -> None:
    deadline = time.monotonic() + SETTLE_WAIT_SECONDS
    while not reached(log.state) and time.monotonic() < deadline:
        time.sleep(SETTLE_POLL_SECONDS)
        log.refresh()
