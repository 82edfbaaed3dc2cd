"""Schedules that send a whole turn, as LangGraph's crons do: to one thread each time, or to a new one."""

from turnlane.access.callers import Caller, require
from turnlane.access.tenants import Suspended
from turnlane.domain.base import digest
from turnlane.domain.errors import Conflict, Forbidden, Invalid, Limited, NotFound
from turnlane.lanes.suspension import park_cron
from turnlane.runs import legs, turns
from turnlane.schemas.events import DisabledReason
from turnlane.store.kinds.schedules import Cron, Schedule
from turnlane.store.rows import Change
from turnlane.wiring import Runtime


def tick(runtime: Runtime, schedule: Schedule, cron: Cron) -> None:
    """The turn and the schedule's next time are one write, so a tick sends one turn.

    While its tenant is suspended, the tick waits.
    """
    now = runtime.clock.now()
    if cron.end_at is not None and cron.end_at < schedule.next_run_at:
        return runtime.commit(schedule.but(enabled=False))
    moved_on = schedule.moved_on(now)
    try:
        send(runtime, moved_on, cron, str(schedule.next_run_at))
    except Suspended as suspended:
        park_cron(runtime, schedule, suspended.tenant)
    except (NotFound, Forbidden) as refusal:
        reason: DisabledReason | None = "permission_revoked" if isinstance(refusal, Forbidden) else None
        reason = "agent_deleted" if refusal.code == "model_not_found" else reason
        runtime.commit(moved_on.refused(now, refusal.code).but(enabled=False, disabled_reason=reason))
    except (Conflict, Invalid, Limited) as refusal:
        runtime.commit(moved_on.refused(now, refusal.code))
    return None


def send(runtime: Runtime, schedule: Schedule, cron: Cron, occasion: str) -> str:
    """The id of the conversation that gets the turn. A repeat of the occasion sends no other."""
    caller, key = Caller(principal=schedule.principal), f"{schedule.id}:{occasion}"
    require(runtime, caller, "create_schedules")
    identity = turns.Identity(turns.run_id_for("run_", caller.principal, key), key, digest(key))
    conversation_id = cron.turn.conversation_id or turns.conversation_id_for(caller.principal, key)
    fired = schedule.fired(runtime.clock.now(), conversation_id)
    legs.start(runtime, caller, identity, cron.turn, alongside=lambda: [_unchanged(runtime, fired)])
    return conversation_id


def _unchanged(runtime: Runtime, schedule: Schedule) -> Change:
    """A commit that loses a race is tried again, which is of no use once the schedule is what has changed."""
    stored = Schedule.surviving(runtime.table, schedule.principal.owner, schedule.id)
    if stored is None or stored.revision != schedule.revision:
        raise Conflict("SCHEDULE_CHANGED", "The schedule has been edited since that revision.")
    return schedule
