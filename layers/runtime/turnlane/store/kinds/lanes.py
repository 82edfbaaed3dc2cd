"""Lanes, and the places in them."""

from collections.abc import Callable, Iterator
from typing import Literal

from turnlane.store.pages import listed, sifted_page
from turnlane.store.rows import Key, Position, Row, ordinal
from turnlane.store.table import Table

LANE = "lane"
BLOCKED, WAITING = "lanes#blocked", "lanes#waiting"
PlaceKind = Literal["turn", "delivery", "completion"]


class Lane(Row, tag="Lane"):
    """A queue whose order is that of the commits to this row. Places `head` to `tail - 1` are waiting.

    Nothing is admitted while a run is the `holder`, or while `blocked` gives a reason that an admin must clear.
    """

    pk: str
    head: int = 0
    tail: int = 0
    holder: str | None = None
    blocked: str | None = None
    check_at: int = 0

    def key(self) -> Key:
        return Key(self.pk, LANE)

    @staticmethod
    def named(table: Table, pk: str) -> "Lane | None":
        """A lane of any kind, conversations included. Raises `Erased` for one that was deleted."""
        return table.get(Lane, Key(pk, LANE))

    @staticmethod
    def backed_up(
        table: Table, blocked: bool | None, limit: int, cursor: str | None, wanted: "Callable[[Lane], bool]"
    ) -> "tuple[list[Lane], str | None]":
        """A page of the lanes that are blocked, that only have a backlog, or (with None) either, and its cursor."""
        names = [BLOCKED, WAITING] if blocked is None else [BLOCKED if blocked else WAITING]
        return sifted_page(table, Lane, "attention", names, limit, cursor, wanted)

    @property
    def backlog(self) -> int:
        return self.tail - self.head

    @property
    def ready(self) -> bool:
        return self.backlog > 0 and not self.holder and not self.blocked

    def due(self) -> int | None:
        return self.check_at if self.ready else None

    def attention(self) -> Position | None:
        if not self.blocked and not self.backlog:
            return None
        return listed(BLOCKED if self.blocked else WAITING, self.key())


class Place(Row, tag="Place"):
    """One position in a lane. `kind` picks the adapter that turns `id` into a run."""

    lane_pk: str
    position: int
    kind: PlaceKind
    id: str

    @staticmethod
    def at(lane_pk: str, position: int) -> Key:
        return Key(lane_pk, f"place#{ordinal(position)}")

    def key(self) -> Key:
        return self.at(self.lane_pk, self.position)

    @staticmethod
    def find(table: Table, lane_pk: str, position: int) -> "Place | None":
        return table.get(Place, Place.at(lane_pk, position))

    @staticmethod
    def surviving(table: Table, lane_pk: str, position: int) -> "Place | None":
        return table.surviving(Place, Place.at(lane_pk, position))

    @staticmethod
    def first(table: Table, lane: Lane, limit: int) -> "list[Place]":
        positions = range(lane.head, min(lane.tail, lane.head + limit))
        return table.get_many(Place, (Place.at(lane.pk, position) for position in positions))

    @staticmethod
    def all_in(table: Table, lane_pk: str) -> "Iterator[Place]":
        return table.query(Place, lane_pk, "place#")
