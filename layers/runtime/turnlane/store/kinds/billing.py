"""Counters of credits, the rows behind the limits on runs and waiting, and the ledger."""

import zlib
from dataclasses import dataclass
from itertools import islice
from typing import Literal, Self

from turnlane.domain.base import DAY, HOUR, MINUTE, digest
from turnlane.domain.identity import Principal, tenant_hash
from turnlane.domain.money import Charge, Usage
from turnlane.store.cursors import decode_cursor, encode_cursor, invalid_cursor
from turnlane.store.kinds.accounts import account_pk
from turnlane.store.kinds.conversations import Conversation
from turnlane.store.removal import Remover
from turnlane.store.rows import Add, Key, Position, Row, ordinal
from turnlane.store.table import Page, Table

BILL_SHARDS = 4
Holder = Literal["user", "tenant"]


def holder_pk(principal: Principal, holder: Holder) -> str:
    return tenant_pk(principal.tenant) if holder == "tenant" else account_pk(principal.owner)


def tenant_pk(tenant: str) -> str:
    return f"tenant#{tenant}"


def sweep_tenant_partition(remover: Remover, tenant: str) -> None:
    remover.partition(tenant_pk(tenant))


# Credits


@dataclass(frozen=True)
class CreditCounter:
    """The free credits of a balance or a shared cap. A second counter adds up what flexible calls hold of them."""

    key: Key

    @classmethod
    def balance(cls, principal: Principal, holder: Holder) -> Self:
        return cls.tenant_balance(principal.tenant) if holder == "tenant" else cls.user_balance(principal.owner)

    @classmethod
    def user_balance(cls, owner: str) -> Self:
        return cls(Key(account_pk(owner), "balance#credits"))

    @classmethod
    def tenant_balance(cls, tenant: str) -> Self:
        return cls(Key(tenant_pk(tenant), "balance#credits"))

    @classmethod
    def shared_cap(cls, owner: str, root_id: str, budget_id: str) -> Self:
        return cls(Key(Conversation.partition(owner, root_id), f"budget#{budget_id}"))

    def free(self, table: Table) -> int | None:
        """None if nothing has ever been added or taken."""
        return table.amount(self.key)

    def free_and_held(self, table: Table) -> tuple[int, int]:
        """What is held is read on both sides of what is free, so that money which moves in between is not missed."""
        before, free, after = (table.amount(key) or 0 for key in (self._held, self.key, self._held))
        return free, max(before, after)

    def add(self, free: int, *, held: int = 0, floor: int | None = None) -> list[Add]:
        return [Add(self.key, free, floor), *([Add(self._held, held)] if held else [])]

    @property
    def _held(self) -> Key:
        return Key(self.key.pk, f"{self.key.sk}#held")


class Allowance(Row, tag="Allowance"):
    """Created with the starting credits, and rewritten with each refill."""

    pk: str
    refilled_at: int

    @staticmethod
    def at(pk: str) -> Key:
        return Key(pk, "balance#allowance")

    @classmethod
    def find(cls, table: Table, pk: str) -> Self | None:
        return table.get(cls, cls.at(pk))

    def key(self) -> Key:
        return self.at(self.pk)


class PastAllowance(Row, tag="PastAllowance"):
    """Says that a deleted account had its starting credits, and when it was last refilled. `holder` is only a hash."""

    holder: str
    refilled_at: int

    @staticmethod
    def of(allowance: Allowance) -> "PastAllowance":
        return PastAllowance(holder=digest(allowance.pk), refilled_at=allowance.refilled_at)

    @staticmethod
    def at(pk: str) -> Key:
        return Key(f"allowance#{digest(pk)}", "allowance")

    @classmethod
    def find(cls, table: Table, pk: str) -> Self | None:
        return table.get(cls, cls.at(pk))

    def key(self) -> Key:
        return Key(f"allowance#{self.holder}", "allowance")


class TopUp(Row, tag="TopUp"):
    """Created with the credits that it adds, so that they are added once."""

    pk: str
    id: str
    credits: int
    created_at: int
    by: str

    @staticmethod
    def at(pk: str, top_up_id: str) -> Key:
        return Key(pk, f"balance#top-up#{top_up_id}")

    @classmethod
    def find(cls, table: Table, pk: str, top_up_id: str) -> Self | None:
        return table.get(cls, cls.at(pk, top_up_id))

    def key(self) -> Key:
        return self.at(self.pk, self.id)


# Limits


class RecentStarts(Row, tag="Roster"):
    """The runs last let in under a small limit. Each start replaces it, so that starts are counted one at a time."""

    pk: str
    run_ids: list[str] = []
    until: int = 0

    @classmethod
    def of(cls, table: Table, principal: Principal, holder: Holder) -> Self:
        first = cls(pk=holder_pk(principal, holder))
        return table.get(cls, first.key()) or first

    def key(self) -> Key:
        return Key(self.pk, "roster")

    def discard_at(self) -> int | None:
        return self.until


def count_in_minute(table: Table, name: str, minute: int, counter: int, amount: int) -> int:
    """Add to one of the counters of a rate, and return its new value."""
    return table.count(Add(Key(f"rate#{name}#{minute}#{counter}", "rate"), amount, discard_at=minute * MINUTE + HOUR))


class Waiter(Row, tag="Waiter"):
    """Holds a numbered permit to wait for a run, and names no user. If its function dies, it is free at `until`."""

    number: int
    holder: str = ""
    until: int

    @staticmethod
    def at(number: int) -> Key:
        return Key(f"waiter#{number}", "waiter")

    @classmethod
    def numbered(cls, table: Table, numbers: list[int]) -> list[Self]:
        """One for each number, in that order. A permit that has no row is given as one that has run out."""
        found = {waiter.number: waiter for waiter in table.get_many(cls, map(cls.at, numbers))}
        return [found.get(number) or cls(number=number, until=0) for number in numbers]

    def key(self) -> Key:
        return self.at(self.number)

    def discard_at(self) -> int | None:
        return self.until


class LambdaQuota(Row, tag="LambdaQuota"):
    """What Lambda last said. It is shared, because Lambda answers only a few such questions a second."""

    unreserved: int
    until: int

    @staticmethod
    def at() -> Key:
        return Key("quota#lambda", "quota")

    @classmethod
    def find(cls, table: Table) -> Self | None:
        return table.get(cls, cls.at())

    def key(self) -> Key:
        return self.at()


# The ledger


def ledger_pk(owner: str, root_id: str) -> str:
    return f"ledger#{owner}#{digest(root_id)[:32]}"


class Bill(Row, tag="Bill"):
    """A run's ledger entries. It holds no content, and outlives its conversation, though not its account."""

    principal: Principal
    root_id: str
    conversation_id: str
    run_id: str
    at: int
    charges: list[Charge]

    @staticmethod
    def listed_for(owner: str) -> str:
        return f"bills#{owner}"

    @classmethod
    def in_ledger(cls, table: Table, owner: str, root_id: str) -> list[Self]:
        """Those of a conversation and its child threads, oldest first."""
        return list(table.query(cls, ledger_pk(owner, root_id)))

    @classmethod
    def oldest(cls, table: Table, owner: str, root_id: str, count: int) -> list[Self]:
        """It serves deletion, so it passes over a bill that cannot be read."""
        return list(islice(table.readable(cls, ledger_pk(owner, root_id), "bill#", page_size=count), count))

    @classmethod
    def page(cls, table: Table, owner: str, start: int, end: int, limit: int, cursor: str | None) -> Page[Self]:
        """A user's bills between two times, both included."""
        group, first, last = cls.listed_for(owner), ordinal(start), ordinal(end)
        return table.page(cls, "attention", group, first=first, last=last, limit=limit, cursor=cursor)

    @staticmethod
    def erase_ledger(remover: Remover, owner: str, root_id: str) -> None:
        remover.partition(ledger_pk(owner, root_id))

    def key(self) -> Key:
        return Key(ledger_pk(self.principal.owner, self.root_id), f"bill#{ordinal(self.at)}#{self.run_id}")

    def listing(self) -> Position | None:
        return _among_all_bills(self.run_id, self.at)

    def attention(self) -> Position | None:
        return Position(self.listed_for(self.principal.owner), ordinal(self.at))


class DayTotals(Row, tag="DayTotals"):
    """What a tenant's deleted accounts used on the UTC day that begins at `day`, by agent. It names no user."""

    tenant_id: str
    day: int
    agents: dict[str, Usage] = {}

    @classmethod
    def covering(cls, table: Table, tenant_id: str, at: int) -> Self:
        first = cls(tenant_id=tenant_id, day=at // DAY * DAY)
        return table.get(cls, first.key()) or first

    def key(self) -> Key:
        return Key(f"usage#{tenant_hash(self.tenant_id)}", f"day#{ordinal(self.day)}")

    def listing(self) -> Position | None:
        return _among_all_bills(self.tenant_id, self.day)


def page_of_all_bills(
    table: Table, start: int, end: int, limit: int, cursor: str | None
) -> tuple[list[Bill | DayTotals], str | None]:
    """Everyone's between two times, both included, one shard after another. A page has under twice `limit` rows."""
    number, within = decode_cursor(cursor, 2) if cursor else ("0", "")
    if number not in map(str, range(BILL_SHARDS)):
        raise invalid_cursor()
    shard, rows, first, last = int(number), list[Bill | DayTotals](), ordinal(start), ordinal(end)
    while shard < BILL_SHARDS and len(rows) < limit:
        page = table.page(Row, "listing", f"bills#{shard}", first=first, last=last, limit=limit, cursor=within)
        rows += (row for row in page.rows if isinstance(row, Bill | DayTotals))
        shard, within = shard + (page.cursor is None), page.cursor or ""
    return rows, encode_cursor(str(shard), within) if shard < BILL_SHARDS else None


def _among_all_bills(spread_by: str, at: int) -> Position:
    return Position(f"bills#{zlib.crc32(spread_by.encode()) % BILL_SHARDS}", ordinal(at))
