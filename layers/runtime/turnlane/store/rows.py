"""What a row is, and the changes that can be made to one."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

from pydantic import Field

from turnlane.domain.base import Json, Model
from turnlane.domain.errors import NotFound


class Key(NamedTuple):
    pk: str
    sk: str

    @classmethod
    def named_in(cls, document: Json) -> "Key":
        """The key that an execution was started with."""
        return cls(document["pk"], document["sk"])


class Position(NamedTuple):
    """A row's place in an index: the group that is queried, and the order within it."""

    group: str
    order: str


def ordinal(number: int) -> str:
    """A count or a time as text that sorts in numeric order."""
    return f"{number:013}"


class Row(Model):
    """A stored document. Each kind's `tag` is part of the stored format, and its class's name is not.

    `revision` names the write that stored this copy. Committing a row that has none creates it, if its key is free.
    Committing one that has replaces it, if nobody else has since. `requires` names the capabilities without which a
    release must leave the row alone. `in_bucket` says that the copy which was read has its body in S3.
    """

    tag: ClassVar[str]
    kinds: ClassVar[dict[str, type["Row"]]] = {}

    revision: str = Field("", exclude=True)
    in_bucket: bool = Field(False, exclude=True)
    requires: list[str] = []

    def __init_subclass__(cls, *, tag: str, **options: Any) -> None:
        super().__init_subclass__(**options)
        assert tag not in Row.kinds, f"two kinds have the tag {tag}"
        cls.tag, Row.kinds[tag] = tag, cls

    def key(self) -> Key:
        raise NotImplementedError

    def replacing(self, former: "Row | None") -> Self:
        """For a row that was made afresh, to take the place of the one that was read at its key, if there was one."""
        return self.but(revision=former.revision, in_bucket=former.in_bucket) if former else self

    def due(self) -> int | None:
        """When the sweeper should attend to the row."""
        return None

    def listing(self) -> Position | None:
        """Where the row is listed for its owner."""
        return None

    def attention(self) -> Position | None:
        """A second listing, mostly for rows that are active or wait for someone."""
        return None

    def discard_at(self) -> int | None:
        """When DynamoDB may drop the row. That can take days, so no decision may rest on it."""
        return None


class Tombstone(Row, tag="Tombstone"):
    """Holds the key of a deleted row, so that a replay or a stale writer cannot bring the row back."""

    pk: str
    sk: str
    until: int | None = None

    @classmethod
    def of(cls, key: Key, until: int | None = None) -> Self:
        return cls(pk=key.pk, sk=key.sk, until=until)

    def key(self) -> Key:
        return Key(self.pk, self.sk)

    def discard_at(self) -> int | None:
        return self.until


class Erased(NotFound):
    """A tombstone stands where the row was looked for."""

    def __init__(self) -> None:
        super().__init__("DELETED", "This has been deleted.")


@dataclass(frozen=True)
class Overwrite:
    """Store the row whatever is there."""

    row: Row


@dataclass(frozen=True)
class Delete:
    """Delete a row if it is unchanged since it was read, or whatever is at a key."""

    target: Row | Key


@dataclass(frozen=True)
class Check:
    """Require that a row is unchanged since it was read, or that a key is free."""

    target: Row | Key


@dataclass(frozen=True)
class Add:
    """Add to a counter, unless that would take it under `floor`.

    A resend would add twice, so commit it together with a row that can be created only once, if that matters.
    """

    key: Key
    amount: int
    floor: int | None = None
    discard_at: int | None = None


@dataclass(frozen=True)
class Then:
    """Something to do once the commit has succeeded. It may be lost, so the rows must let the sweeper redo it."""

    effect: Callable[[], object]


Write = Row | Overwrite | Delete | Check | Add
Change = Write | Then


class Raced(Exception):
    """A commit's condition failed, and nothing was written. Read again and decide again."""

    def __init__(self, writes: list[Write]) -> None:
        super().__init__("another writer got there first")
        self.writes = writes
