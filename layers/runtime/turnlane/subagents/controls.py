"""Commands to a running task, from its parent or from a person. A message joins the task's run as a steer."""

from dataclasses import dataclass

from turnlane.access.tenants import require_active
from turnlane.domain.base import digest, iso
from turnlane.domain.run.records import Boundary, Ended, Record, SteerCancelled, SteerQueued
from turnlane.domain.run.state import RunState
from turnlane.domain.run.steering import MAX_PER_RUN
from turnlane.runs.control import ending
from turnlane.runs.log import RunLog
from turnlane.schemas import compact
from turnlane.schemas.subagents import ControlBoundary, ControlReceipt, ControlStatus
from turnlane.store.kinds.runs import Decision
from turnlane.store.kinds.tasks import Command, Control
from turnlane.store.rows import Change

MAX_WAITING = 32
MAX_RECEIPTS = 64

BOUNDARIES: dict[str, Boundary] = {"interrupt": "preempt", "steer": "tools", "queue": "end"}
WIRE_BOUNDARIES: dict[Boundary, ControlBoundary] = {"preempt": "preempt", "tools": "tool", "end": "turn"}


@dataclass
class Refused(Exception):
    reason: str
    message: str


def carry_out(log: RunLog, command: Command) -> Decision:
    """What to add to the task's log. That is nothing for a repeat. Raises `Refused`."""
    state, runtime = log.state, log.runtime
    if earlier := Control.find(runtime.table, state.id, command.invocation_id):
        if earlier.command != command:
            raise Refused("invalid_command", "This invocationId has been used for another command.")
        return []
    if state.ended:
        raise Refused("task_not_running", "The task is no longer running.")
    return [*_effect(log, command), Control(task_id=state.id, command=command, created_at=runtime.clock.now())]


def issue(log: RunLog, command: Command) -> ControlReceipt:
    """Carry out a person's command, and return its receipt. A refused command leaves nothing behind."""

    def decide(state: RunState) -> Decision:
        if (decision := carry_out(log, command)) and command.action in BOUNDARIES:
            require_active(log.runtime, log.run.principal)
        return decision

    try:
        if not log.append(decide):
            log.refresh()
    except Refused as refused:
        now = log.runtime.clock.now()
        return _receipt(command, now, now, status="rejected", reason=refused.reason, message=refused.message)
    control = Control.find(log.runtime.table, log.state.id, command.invocation_id)
    assert control
    return _current_receipt(log.state, control)


def receipts(log: RunLog) -> list[ControlReceipt]:
    """The latest commands that the task took, oldest first."""
    controls = Control.all_of(log.runtime.table, log.state.id)
    log.refresh()
    return [_current_receipt(log.state, control) for control in controls[-MAX_RECEIPTS:]]


def control_id(command: Command) -> str | None:
    """The id of the message that the command sends or withdraws."""
    return f"control_{digest(command.invocation_id)[:32]}" if command.action in BOUNDARIES else command.control_id


def problem_with(command: Command) -> str | None:
    if command.action in BOUNDARIES and not (command.message or "").strip():
        return f"{command.action} needs a message."
    if command.action == "cancel_message" and not command.control_id:
        return "cancel_message needs the id of the control to withdraw."
    return None


def _effect(log: RunLog, command: Command) -> list[Record | Change]:
    steering, steer_id = log.state.steering, control_id(command) or ""
    if command.action == "cancel":
        return ending(log, Ended(status="aborted"))
    if log.state.envelope.payload.tool_call:
        raise Refused("invalid_command", "A background tool takes no messages. It can only be polled or cancelled.")
    if command.action == "cancel_message":
        if all(steer.queued.id != steer_id for steer in steering.waiting):
            raise Refused("control_not_found", "No message with that control id is waiting.")
        return [SteerCancelled(id=steer_id)]
    if len(steering.waiting) >= MAX_WAITING or steering.count >= MAX_PER_RUN:
        message = (
            f"The task's control queue is full: {MAX_WAITING} messages can wait, and it takes {MAX_PER_RUN} in all."
        )
        raise Refused("control_queue_full", message)
    return [SteerQueued(id=steer_id, text=command.message or "", boundary=BOUNDARIES[command.action])]


def _current_receipt(state: RunState, control: Control) -> ControlReceipt:
    """A receipt is read off the log, so it cannot disagree with what the task did. It is as new as the last entry."""
    command, at = control.command, control.created_at
    if command.action not in BOUNDARIES:
        return _receipt(command, at, at, status="applied")
    steer = state.steering.steers[control_id(command) or ""]
    changed_at = max(at, state.stream.at)
    if steer.applied_at:
        return _receipt(command, at, changed_at, status="applied", boundary=WIRE_BOUNDARIES[steer.applied_at])
    if steer.status == "cancelled" or state.ended:
        reason = "withdrawn" if steer.status == "cancelled" else "task_not_running"
        return _receipt(command, at, changed_at, status="rejected", reason=reason)
    return _receipt(command, at, at, status="accepted")


def _receipt(
    command: Command,
    created_at: int,
    updated_at: int,
    *,
    status: ControlStatus,
    boundary: ControlBoundary | None = None,
    reason: str | None = None,
    message: str | None = None,
) -> ControlReceipt:
    receipt = ControlReceipt(
        invocationId=command.invocation_id,
        controlId=control_id(command),
        action=command.action,
        createdAt=iso(created_at),
        updatedAt=iso(updated_at),
        status=status,
        boundary=boundary,
        reason=reason,
        message=message,
    )
    return compact(receipt)
