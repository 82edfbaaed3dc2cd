"""Timers that agents set. Each lives in its thread's partition, and so goes when the thread does."""

import re
from collections.abc import Callable
from typing import Self

from turnlane.domain.base import Json, digest, iso
from turnlane.domain.identity import Principal
from turnlane.schemas import compact
from turnlane.schemas.timers import AdminTimerView, TimerSummary, TimerView
from turnlane.store.kinds.conversations import Conversation
from turnlane.store.pages import END_OF_TIME, listed, sifted_page
from turnlane.store.rows import Key, Position, Row, ordinal
from turnlane.store.table import Page, Table

TIMER_SOURCE = "timer"
PREFIX = "timer#"
EVERYONES = "timers"
TIMER_ID = re.compile(r"timer_([0-9a-f]{32})([0-9a-f]{32})([0-9a-f]{16})")


class Timer(Row, tag="Timer"):
    """`setting` names the call that set it. Once due it has a `delivery_id`, and it stays until that is admitted.

    So a timer can still be moved or cancelled while its turn waits behind the one that makes it needless.
    """

    pk: str
    name: str
    note: str
    setting: str
    principal: Principal
    agent_id: str
    conversation_id: str
    actor_id: str | None = None
    timezone: str | None = None
    variables: Json = {}
    due_at: int
    created_at: int
    delivery_id: str | None = None

    @staticmethod
    def at(thread_pk: str, name: str) -> Key:
        return Key(thread_pk, PREFIX + digest(name)[:16])

    @staticmethod
    def is_at(key: Key) -> bool:
        return key.sk.startswith(PREFIX)

    def key(self) -> Key:
        return self.at(self.pk, self.name)

    @property
    def id(self) -> str:
        """The parts of its key."""
        key = self.key()
        return "timer_" + "".join([*key.pk.split("#")[1:], key.sk.removeprefix(PREFIX)])

    @classmethod
    def find(cls, table: Table, timer_id: str) -> Self | None:
        if not (parts := TIMER_ID.fullmatch(timer_id)):
            return None
        return table.get(cls, Key(Conversation.hashed_partition(parts[1], parts[2]), PREFIX + parts[3]))

    @classmethod
    def named(cls, table: Table, thread_pk: str, name: str) -> Self | None:
        return table.get(cls, cls.at(thread_pk, name))

    @classmethod
    def all_in(cls, table: Table, thread_pk: str) -> list[Self]:
        """Soonest first."""
        return sorted(table.query(cls, thread_pk, PREFIX), key=lambda timer: (timer.due_at, timer.created_at))

    @classmethod
    def page_of(cls, table: Table, owner: str, limit: int, cursor: str | None) -> Page[Self]:
        """Soonest first."""
        return table.page(cls, "listing", f"timers#{owner}", limit=limit, cursor=cursor, reverse=False)

    @classmethod
    def page(
        cls, table: Table, limit: int, cursor: str | None, wanted: Callable[[Self], bool]
    ) -> tuple[list[Self], str | None]:
        """Everyone's, soonest first."""
        return sifted_page(table, cls, "attention", [EVERYONES], limit, cursor, wanted)

    def due(self) -> int | None:
        return None if self.delivery_id else self.due_at

    def listing(self) -> Position | None:
        return Position(f"timers#{self.principal.owner}", ordinal(self.due_at))

    def attention(self) -> Position | None:
        return listed(EVERYONES, self.key(), END_OF_TIME - self.due_at)

    def describe(self) -> TimerView:
        """For its user."""
        return {**self._summary(), "note": self.note}

    def inspect(self) -> AdminTimerView:
        """For an admin."""
        owner = self.principal
        view: AdminTimerView = {**self._summary(), "userId": owner.user_id, "tenantId": owner.tenant_id or None}
        return compact(view)

    def _summary(self) -> TimerSummary:
        view = TimerSummary(
            id=self.id,
            name=self.name,
            agentId=self.agent_id,
            conversationId=self.conversation_id,
            actorId=self.actor_id,
            dueAt=iso(self.due_at),
            createdAt=iso(self.created_at),
            deliveryId=self.delivery_id,
        )
        return compact(view)
