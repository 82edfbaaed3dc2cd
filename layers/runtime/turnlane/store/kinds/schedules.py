"""Schedules. They live in their owner's partition, and the due index fires them."""

from typing import Self

from turnlane.domain.base import Json, Model, iso
from turnlane.domain.cadence import Cadence
from turnlane.domain.identity import Principal
from turnlane.domain.run.thread_turn import ThreadTurn
from turnlane.schemas import compact
from turnlane.schemas.events import DisabledReason, LastRunView, ScheduleView, TickStatus
from turnlane.store.format import delete_bodies
from turnlane.store.kinds.accounts import StaleBody, account_pk
from turnlane.store.rows import Key, Overwrite, Row, Tombstone
from turnlane.store.table import Table

SOURCE_TYPE = "schedule"
MAX_FAILURES = 5


class LastRun(Model):
    status: TickStatus
    fired_at: int
    conversation_id: str | None = None
    error: str | None = None

    def describe(self) -> LastRunView:
        view = LastRunView(
            status=self.status, firedAt=iso(self.fired_at), conversationId=self.conversation_id, error=self.error
        )
        return compact(view)


class InFlight(Model):
    delivery_id: str
    conversation_id: str
    fired_at: int


class Cron(Model):
    """What one of LangGraph's crons sends in place of its prompt, and the request that said so."""

    turn: ThreadTurn
    end_at: int | None = None
    request: Json = {}


class Schedule(Row, tag="Schedule"):
    """`fingerprint` is that of the request that made it. `failure_count` counts failures since the last success.

    While a cron's tick waits for its tenant to be resumed, the sweeper leaves it alone up to `parked_until`.
    """

    id: str
    principal: Principal
    fingerprint: str
    name: str
    prompt: str
    agent_id: str
    actor_id: str | None = None
    cron: Cron | None = None
    cadence: Cadence
    timezone: str
    file_ids: list[str] = []
    variables: Json = {}
    enabled: bool = True
    disabled_reason: DisabledReason | None = None
    next_run_at: int
    parked_until: int | None = None
    last_run: LastRun | None = None
    in_flight: InFlight | None = None
    run_count: int = 0
    failure_count: int = 0
    config_revision: int = 1
    created_at: int
    updated_at: int

    @staticmethod
    def at(owner: str, schedule_id: str) -> Key:
        return Key(account_pk(owner), f"schedule#{schedule_id}")

    def key(self) -> Key:
        return self.at(self.principal.owner, self.id)

    @classmethod
    def find(cls, table: Table, owner: str, schedule_id: str) -> Self | None:
        """Raises `Erased` for one that was deleted."""
        return table.get(cls, cls.at(owner, schedule_id))

    @classmethod
    def surviving(cls, table: Table, owner: str, schedule_id: str) -> Self | None:
        return table.surviving(cls, cls.at(owner, schedule_id))

    @classmethod
    def all_of(cls, table: Table, owner: str) -> list[Self]:
        """Oldest first."""
        return sorted(table.query(cls, account_pk(owner), "schedule#"), key=lambda schedule: schedule.created_at)

    @classmethod
    def any_attaches(cls, table: Table, owner: str, file_id: str) -> bool:
        """For deletion, so a schedule that cannot be read is passed over."""
        return any(file_id in each.file_ids for each in table.readable(cls, account_pk(owner), "schedule#"))

    @classmethod
    def crons_on(cls, table: Table, owner: str, conversation_id: str) -> list[Self]:
        """For deletion, so a schedule that cannot be read is passed over."""
        every = table.readable(cls, account_pk(owner), "schedule#")
        return [each for each in every if each.cron and each.cron.turn.conversation_id == conversation_id]

    def erase(self, table: Table, now: int) -> None:
        """Its key stays taken. If this is cut short, the sweeper deletes what a long prompt has left in S3."""
        table.commit(Overwrite(Tombstone.of(self.key())), StaleBody.of_every_copy(self.key(), now))
        delete_bodies(table.objects, self.key())

    def moved_on(self, now: int) -> Self:
        return self.but(next_run_at=self.cadence.next_tick(now, self.timezone))

    def fired(self, now: int, conversation_id: str) -> Self:
        last = LastRun(status="started", fired_at=now, conversation_id=conversation_id)
        return self.but(last_run=last, run_count=self.run_count + 1)

    def refused(self, now: int, code: str) -> Self:
        return self.but(last_run=LastRun(status="error", fired_at=now, error=code))

    def after_run(self, status: TickStatus, error: str | None) -> Self:
        """The schedule once the run in flight has paused or ended. Too many failures in a row disable it."""
        flight = self.in_flight
        assert flight
        last = LastRun(status=status, fired_at=flight.fired_at, conversation_id=flight.conversation_id, error=error)
        if status == "requires_action":
            return self.but(last_run=last)
        failures = 0 if status == "success" else self.failure_count + (status != "interrupted")
        ended = self.but(last_run=last, in_flight=None, failure_count=failures)
        if failures < MAX_FAILURES or not self.enabled:
            return ended
        reason: DisabledReason = "insufficient_balance" if status == "skipped_balance" else "too_many_failures"
        return ended.but(enabled=False, disabled_reason=reason)

    def due(self) -> int | None:
        return max(self.next_run_at, self.parked_until or 0) if self.enabled else None

    def describe(self) -> ScheduleView:
        view = ScheduleView(
            id=self.id,
            user=self.principal.user_id,
            name=self.name,
            prompt=self.prompt,
            agent_id=self.agent_id,
            cadence=self.cadence.describe(),
            timezone=self.timezone,
            target="actor" if self.actor_id else "new",
            actorId=self.actor_id,
            file_ids=self.file_ids,
            variables=self.variables or None,
            enabled=self.enabled,
            disabledReason=self.disabled_reason,
            nextRunAt=iso(self.next_run_at) if self.enabled else None,
            lastRun=self.last_run.describe() if self.last_run else None,
            inFlight=self.in_flight is not None,
            runCount=self.run_count,
            failureCount=self.failure_count,
            configRevision=self.config_revision,
            createdAt=iso(self.created_at),
            updatedAt=iso(self.updated_at),
        )
        return compact(view)
