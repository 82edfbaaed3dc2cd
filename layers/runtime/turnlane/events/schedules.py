"""Making, changing, deleting and firing schedules.

A tick's event and the schedule's next time are one write, so a tick makes one run.
"""

import uuid
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Literal

from pydantic import Field

from turnlane.access.account_fence import require_open
from turnlane.access.agents import select_agent, variables_for
from turnlane.access.callers import Caller, require
from turnlane.access.once import Once
from turnlane.access.tenants import require_active
from turnlane.conversations.files import attachable
from turnlane.domain.base import Incoming, Json, digest
from turnlane.domain.cadence import Cadence
from turnlane.domain.errors import Conflict, Forbidden, Gone, Invalid, NotFound
from turnlane.domain.events import ActorId, Event, EventRequest, Name, RunOptions, Sender, Source, Target
from turnlane.domain.identity import Principal
from turnlane.domain.times import zone
from turnlane.events import crons
from turnlane.events.enqueue import accept
from turnlane.runs import control
from turnlane.runs.log import RunLog
from turnlane.schemas.events import DisabledReason
from turnlane.store.format import CRONS, TIMED
from turnlane.store.kinds.accounts import Tally
from turnlane.store.kinds.conversations import Conversation
from turnlane.store.kinds.deliveries import Delivery
from turnlane.store.kinds.schedules import SOURCE_TYPE, Cron, InFlight, LastRun, Schedule
from turnlane.store.rows import Change, Erased
from turnlane.store.table import contended
from turnlane.wiring import Runtime

Id = Annotated[str, Field(min_length=1, max_length=256)]
Prompt = Annotated[str, Field(pattern=r"\S", max_length=32_000)]


class ScheduleRequest(Incoming):
    """What a new schedule is to be. The fields that are excluded do not count in its fingerprint."""

    name: Name
    prompt: Prompt
    agent_id: Id = Field(alias="agent_id")
    actor_id: ActorId | None = None
    cadence: Cadence
    timezone: Id
    file_ids: list[Id] = Field([], alias="file_ids")
    variables: Json | None = None
    enabled: bool = True
    target: Literal["new", "actor"] = Field("new", exclude=True)
    client_request_id: str | None = Field(None, min_length=1, max_length=128, exclude=True)


class ScheduleEdit(Incoming):
    """The settings that are to change."""

    name: Name | None = None
    prompt: Prompt | None = None
    agent_id: Id | None = Field(None, alias="agent_id")
    actor_id: ActorId | Literal[""] | None = Field(None, description="Empty for a new conversation each time.")
    cadence: Cadence | None = None
    timezone: Id | None = None
    file_ids: list[Id] | None = Field(None, alias="file_ids")
    variables: Json | None = None
    enabled: bool | None = None
    target: Literal["new", "actor"] | None = None
    expected_config_revision: int | None = None


def schedules_of(runtime: Runtime, principal: Principal) -> list[Schedule]:
    return Schedule.all_of(runtime.table, principal.owner)


def get_schedule(runtime: Runtime, principal: Principal, schedule_id: str) -> Schedule:
    if schedule := Schedule.surviving(runtime.table, principal.owner, schedule_id[:64]):
        return schedule
    raise NotFound("SCHEDULE_NOT_FOUND", "There is no such schedule.")


@contended
def create(
    runtime: Runtime,
    caller: Caller,
    request_id: str,
    request: ScheduleRequest,
    check: Callable[[], object],
    cron: Cron | None = None,
) -> Schedule:
    """A repeat of `request_id` returns the schedule that it made. `check` can refuse a request that is no repeat."""
    owner, now = caller.principal.owner, runtime.clock.now()
    fingerprint = digest(request.wire(), *([cron.wire()] if cron else []))
    schedule_id = f"sched_{uuid.UUID(digest(owner, request_id)[:32], version=4)}"
    tally = Tally.begin(runtime.table, owner, "schedules")
    try:
        earlier = Schedule.find(runtime.table, owner, schedule_id)
    except Erased:
        raise Gone("SCHEDULE_DELETED", "The schedule that this `clientRequestId` made has been deleted.") from None
    if earlier and earlier.fingerprint != fingerprint:
        raise Conflict("idempotency_conflict", "This `clientRequestId` has been used for another schedule.")
    if earlier:
        return earlier
    require(runtime, caller, "create_schedules")
    check()
    request.cadence.check_unread()
    others = [other for other in schedules_of(runtime, caller.principal) if other.id != schedule_id]
    if len(others) >= (limit := runtime.config.limits.schedules_per_user):
        raise Invalid("SCHEDULE_LIMIT", f"A user can have {limit} schedules.")
    draft = Schedule(
        id=schedule_id,
        principal=caller.principal,
        fingerprint=fingerprint,
        name=request.name,
        prompt=request.prompt,
        agent_id=request.agent_id,
        actor_id=request.actor_id,
        cron=cron,
        requires=[CRONS] if cron else [],
        cadence=request.cadence,
        timezone=request.timezone,
        file_ids=request.file_ids,
        variables=request.variables or {},
        enabled=request.enabled,
        next_run_at=now,
        created_at=now,
        updated_at=now,
    )
    _check_target(request.target, draft)
    schedule = _checked(runtime, draft)
    runtime.commit(schedule, tally, require_open(runtime, caller.principal))
    return schedule


@contended
def update(
    runtime: Runtime, caller: Caller, schedule_id: str, edit: ScheduleEdit, cron: Cron | None = None
) -> Schedule:
    """Disabling needs no permission. A repeat makes another revision, unless the edit names the one it expects."""
    before = get_schedule(runtime, caller.principal, schedule_id)
    if edit.expected_config_revision not in (None, before.config_revision):
        raise Conflict("SCHEDULE_CHANGED", "The schedule has been edited since that revision.")
    if edit.cadence and edit.cadence != before.cadence:
        edit.cadence.check_unread()
    changes = {name: value for name, value in edit if value is not None and name in Schedule.model_fields}
    if before.cron and not cron and changes.keys() - {"name", "cadence", "timezone", "enabled"}:
        raise Invalid("INVALID_REQUEST", "This schedule is a cron. Change what it sends through /api/langgraph.")
    after = before.but(
        **changes, cron=cron or before.cron, config_revision=before.config_revision + 1, updated_at=runtime.clock.now()
    )
    _check_target(edit.target, after)
    if changes != {"enabled": False}:
        require(runtime, caller, "create_schedules")
        after = _checked(runtime, after.but(principal=caller.principal))
    if after.enabled and not before.enabled:
        after = after.but(failure_count=0, disabled_reason=None)
    elif (after.cadence, after.timezone) == (before.cadence, before.timezone):
        after = after.but(next_run_at=before.next_run_at)
    runtime.commit(after)
    return after


def delete(runtime: Runtime, principal: Principal, schedule_id: str) -> Schedule:
    """Abort the run that the schedule has going, and return the schedule as it was. A repeat finds no schedule."""
    schedule = get_schedule(runtime, principal, schedule_id)
    delivery = Delivery.find(runtime.table, schedule.in_flight.delivery_id) if schedule.in_flight else None
    if delivery and delivery.handling:
        with suppress(NotFound):
            control.abort(RunLog.open(runtime, delivery.handling.run_id))
    schedule.erase(runtime.table, runtime.clock.now())
    return schedule


def run_now(runtime: Runtime, principal: Principal, schedule_id: str, idempotency_key: str | None) -> str:
    """Start one run outside the timetable, and return its conversation's id. A repeat of the key returns the same."""
    occasion, tried = str(uuid.uuid4()), list[InFlight | None]()
    once = Once(runtime, principal, f"run:{schedule_id}", idempotency_key, {})

    @contended
    def fire() -> str:
        schedule = get_schedule(runtime, principal, schedule_id)
        if schedule.cron:
            return crons.send(runtime, schedule, schedule.cron, f"now:{idempotency_key or occasion}")
        if earlier := once.made():
            return earlier
        if schedule.in_flight is None:
            require_active(runtime, principal)
            schedule, changes = _firing(runtime, schedule, occasion)
            assert schedule.in_flight
            tried.append(schedule.in_flight)
            runtime.commit(schedule, *changes, *once.record(schedule.in_flight.conversation_id))
        elif schedule.in_flight not in tried:
            raise Conflict("SCHEDULE_IN_PROGRESS", "The schedule's last run has not finished.")
        return schedule.in_flight.conversation_id

    return fire()


def tick(runtime: Runtime, schedule: Schedule) -> None:
    """However many ticks were missed, one run is made. A tick that finds the last run still going is skipped."""
    if schedule.cron:
        return crons.tick(runtime, schedule, schedule.cron)
    now = runtime.clock.now()
    moved_on = schedule.moved_on(now)
    if schedule.in_flight:
        return runtime.commit(moved_on.but(last_run=LastRun(status="skipped_overlap", fired_at=now)))
    try:
        fired, changes = _firing(runtime, moved_on, str(schedule.next_run_at))
    except (NotFound, Forbidden) as refusal:
        reason: DisabledReason = "agent_deleted" if isinstance(refusal, NotFound) else "permission_revoked"
        fired, changes = moved_on.but(enabled=False, disabled_reason=reason), []
    except Invalid as refusal:  # The agent's variables have changed since the schedule was saved.
        fired, changes = moved_on.refused(now, refusal.code), []
    return runtime.commit(fired, *changes)


def _firing(runtime: Runtime, schedule: Schedule, occasion: str) -> tuple[Schedule, list[Change]]:
    """The schedule once it has fired, and the changes that send its prompt, as an event like any other."""
    require(runtime, Caller(principal=schedule.principal), "create_schedules")
    now = runtime.clock.now()
    request = EventRequest(
        mode="continue" if schedule.actor_id else "fire",
        actor_id=schedule.actor_id or None,
        event=Event(id=occasion, type="schedule.tick", occurred_at=now, payload={"scheduleId": schedule.id}),
        input=schedule.prompt,
        variables=schedule.variables,
        target=Target(agent_id=schedule.agent_id),
    )
    sender = Sender(principal=schedule.principal, source=Source(type=SOURCE_TYPE, id=schedule.id))
    fresh = str(uuid.uuid4())
    options = RunOptions(
        conversation_id=None if schedule.actor_id else fresh, timezone=schedule.timezone, file_ids=schedule.file_ids
    )
    accepted = accept(runtime, sender, f"{schedule.id}:{occasion}", request, options)
    conversation_id = next((each.id for each in accepted.changes if isinstance(each, Conversation)), fresh)
    flight = InFlight(delivery_id=accepted.delivery.id, conversation_id=conversation_id, fired_at=now)
    return schedule.fired(now, conversation_id).but(in_flight=flight), accepted.changes


def _check_target(target: str | None, schedule: Schedule) -> None:
    """LibreChat's clients send `new` whatever else they say, so only `actor` is held to its word."""
    if target == "actor" and not schedule.actor_id:
        raise Invalid("INVALID_REQUEST", "A schedule whose `target` is `actor` needs an `actorId`.")


def _checked(runtime: Runtime, schedule: Schedule) -> Schedule:
    """The schedule with its next tick, if its user may run what it says as often as it says."""
    variables = schedule.cron.turn.payload.variables if schedule.cron else schedule.variables
    variables_for(runtime, select_agent(runtime, schedule.principal, schedule.agent_id), variables)
    zone(schedule.timezone)
    attachable(runtime, schedule.principal, schedule.file_ids)
    if schedule.cadence.shortest_gap_minutes() < (least := runtime.config.limits.schedule_interval_minutes):
        raise Invalid("SCHEDULE_TOO_FREQUENT", f"A schedule's ticks must be at least {least} minutes apart.")
    requires = [*(name for name in schedule.requires if name != TIMED), *([TIMED] if schedule.actor_id else [])]
    return schedule.moved_on(runtime.clock.now()).but(actor_id=schedule.actor_id or None, requires=requires)
