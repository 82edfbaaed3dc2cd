"""A user's partition: the profile, the deletion fence, and an inventory of all that the user owns."""

from collections.abc import Container, Iterable, Iterator
from typing import Any, Literal, NamedTuple, Self

from turnlane.domain.base import MINUTE, random_id
from turnlane.domain.identity import Principal, tenant_hash
from turnlane.store.format import body_name
from turnlane.store.kinds.tenants import Tenant
from turnlane.store.pages import listed, merged_page
from turnlane.store.removal import Remover
from turnlane.store.rows import Change, Delete, Key, Position, Row
from turnlane.store.table import Table

USERS = "users"
OWNS = "owns#"
Counted = Literal["assistants", "exports", "keys", "schedules"]


def account_pk(owner: str) -> str:
    return f"user#{owner}"


def sweep_account_partition(remover: Remover, owner: str, keep: Container[Key]) -> None:
    """The fence and the inventory always stay."""
    remover.partition(
        account_pk(owner), lambda key: key == AccountFence.at(owner) or key.sk.startswith(OWNS) or key in keep
    )


class Owned(Row, tag="Owned"):
    """Created in the same commit as the thing that it names, so that deletion can find it without an index."""

    owner: str
    kind: str
    id: str
    until: int | None = None

    @staticmethod
    def at(owner: str, kind: str, owned_id: str) -> Key:
        return Key(account_pk(owner), f"{OWNS}{kind}#{owned_id}")

    @classmethod
    def inventory(cls, table: Table, owner: str) -> Iterator[Self]:
        """It reads only keys, so no damaged row can stop it."""
        return (cls.named_by(owner, key) for key, _ in table.keys(account_pk(owner), OWNS))

    @classmethod
    def ids(cls, table: Table, owner: str, kind: str, first: str = "") -> Iterator[str]:
        """The ids of one kind of thing, in order, from `first` on."""
        return (cls.named_by(owner, row.key).id for row in table.stored(*cls.at(owner, kind, ""), first=first))

    @classmethod
    def named_by(cls, owner: str, key: Key) -> Self:
        _, kind, owned_id = key.sk.split("#", 2)
        return cls(owner=owner, kind=kind, id=owned_id)

    def key(self) -> Key:
        return self.at(self.owner, self.kind, self.id)

    def discard_at(self) -> int | None:
        return self.until


class AccountFence(Row, tag="AccountFence"):
    """While this exists, no run of the user's is admitted. `lift_at` is set once the deletion is complete.

    One that was made `with_tenant` is lifted with the tenant's.
    """

    owner: str
    deletion_id: str
    with_tenant: bool = False
    lift_at: int | None = None

    def due(self) -> int | None:
        return self.lift_at

    @staticmethod
    def at(owner: str) -> Key:
        return Key(account_pk(owner), "fence")

    @classmethod
    def find(cls, table: Table, owner: str) -> Self | None:
        return table.get(cls, cls.at(owner))

    def key(self) -> Key:
        return self.at(self.owner)


class Standing(NamedTuple):
    """What may stop a user from storing anything, and whether their tenant's deletion would find their profile."""

    fence: AccountFence | None
    tenant: Tenant | None
    has_profile: bool

    @classmethod
    def of(cls, table: Table, user: Principal) -> Self:
        """In one read."""
        keys = [AccountFence.at(user.owner), Profile.at(user.owner), *([Tenant.at(user.tenant)] * bool(user.tenant_id))]
        found: dict[type[Row], Any] = {type(row): row for row in table.get_many(Row, keys)}
        return cls(found.get(AccountFence), found.get(Tenant), Profile in found)


class Profile(Row, tag="Profile"):
    """A user who has had a credential or a top-up, or has come with a JWT. A role belongs to each credential."""

    user_id: str
    tenant_id: str = ""

    @classmethod
    def of(cls, principal: Principal) -> "Profile":
        return cls(user_id=principal.user_id, tenant_id=principal.tenant_id)

    @staticmethod
    def listed_in(tenant: str) -> str:
        return f"{USERS}#{tenant}"

    @staticmethod
    def at(owner: str) -> Key:
        return Key(account_pk(owner), "profile")

    @classmethod
    def user_of(cls, table: Table, owner: str) -> Principal | None:
        profile = table.get(cls, cls.at(owner))
        return Principal(user_id=profile.user_id, tenant_id=profile.tenant_id) if profile else None

    @classmethod
    def page(cls, table: Table, tenant_id: str | None, limit: int, cursor: str | None) -> tuple[list[Self], str | None]:
        """One tenant's users, or with None everyone, and the next page's cursor."""
        if tenant_id is None:
            return merged_page(table, cls, "listing", [USERS], limit, cursor)
        return merged_page(table, cls, "attention", [cls.listed_in(tenant_hash(tenant_id))], limit, cursor)

    def key(self) -> Key:
        return self.at(Principal(user_id=self.user_id, tenant_id=self.tenant_id).owner)

    def listing(self) -> Position | None:
        return listed(USERS, self.key())

    def attention(self) -> Position | None:
        return listed(self.listed_in(tenant_hash(self.tenant_id)), self.key())


class Tally(Row, tag="Tally"):
    """Makes a limit on a user's things hold under simultaneous requests.

    Read it before counting, and commit it with the new thing. Of two that counted at once, one then counts again.
    It holds no number, so nothing that deletes has to keep it right.
    """

    owner: str
    of: Counted

    @classmethod
    def begin(cls, table: Table, owner: str, of: Counted) -> Self:
        first = cls(owner=owner, of=of)
        return table.get(cls, first.key()) or first

    def key(self) -> Key:
        return Key(account_pk(self.owner), f"tally#{self.of}")


class StaleBody(Row, tag="StaleBody"):
    """Has the sweeper delete the S3 bodies whose names begin with `name`, once whoever was reading one has finished.

    It is in the partition of the row that left them, and is committed with the write that replaces or deletes that.
    """

    pk: str
    id: str
    name: str
    due_at: int

    @classmethod
    def left_by(cls, changes: Iterable[Change], now: int) -> list[Self]:
        """One for each large row that was read, and that these changes replace or delete."""
        targets = (change.target if isinstance(change, Delete) else change for change in changes)
        large = (row for row in targets if isinstance(row, Row) and row.in_bucket and row.revision)
        return [cls._of(row.key(), row.revision, now) for row in large]

    @classmethod
    def of_every_copy(cls, key: Key, now: int) -> Self:
        """Only for a key that will never be used again."""
        return cls._of(key, "", now)

    @classmethod
    def _of(cls, key: Key, revision: str, now: int) -> Self:
        return cls(pk=key.pk, id=random_id(), name=body_name(key, revision), due_at=now + MINUTE)

    def key(self) -> Key:
        return Key(self.pk, f"stale#{self.id}")

    def due(self) -> int | None:
        return self.due_at
