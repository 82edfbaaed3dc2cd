"""The items of LangGraph's Store. They live in their user's or their tenant's partition, and go with it."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Literal, Self

from turnlane.domain.base import Json
from turnlane.domain.errors import Invalid
from turnlane.domain.identity import Principal
from turnlane.store.kinds.billing import holder_pk
from turnlane.store.rows import Key, Row
from turnlane.store.table import BATCH, Table

ITEMS = "item#"
# A sort key can have 1,024 bytes.
MAX_NAME_BYTES = 1000


class StoreItem(Row, tag="StoreItem"):
    """`ttl` is in minutes, and counts again from each refresh. `vectors` are unit vectors of float32, in Base64."""

    pk: str
    namespace: list[str]
    name: str
    value: Json
    vectors: list[str] = []
    ttl: float | None = None
    expires_at: int | None = None
    created_at: int
    updated_at: int

    @staticmethod
    def partition(principal: Principal, scope: Literal["user", "tenant"]) -> str:
        return holder_pk(principal, scope)

    @staticmethod
    def at(pk: str, namespace: Sequence[str], name: str) -> Key:
        """No label is empty or holds a dot, so two dots end the namespace."""
        return Key(pk, _prefix(namespace, f".{name}"))

    def key(self) -> Key:
        return self.at(self.pk, self.namespace, self.name)

    def due(self) -> int | None:
        return self.expires_at

    @classmethod
    def find(cls, table: Table, pk: str, namespace: Sequence[str], name: str) -> Self | None:
        return table.get(cls, cls.at(pk, namespace, name))

    @classmethod
    def under(cls, table: Table, pk: str, namespace: Sequence[str]) -> Iterator[Self]:
        """Those in the namespace and in all below it, one page in memory at a time."""
        return table.query(cls, pk, _prefix(namespace))

    @staticmethod
    def namespaces(table: Table, pk: str, namespace: Sequence[str], now: int) -> set[tuple[str, ...]]:
        """Those at or below `namespace` that have a live item. It reads no body, and skips the rest of each one found.

        Pages double until one namespace fills half of one, so that small ones do not take a query each.
        """
        found, prefix, first, size = set[str](), _prefix(namespace), "", 2
        while page := list(islice(table.stored(pk, prefix, first=first, page_size=size), size)):
            paths = [each.key.sk.partition("..")[0] for each in page]
            found.update(path for path, each in zip(paths, page, strict=True) if each.due is None or each.due > now)
            if len(page) < size:
                break
            # A slash sorts just after a dot.
            first = (f"{paths[-1]}./" if paths[-1] in found else f"{page[-1].key.sk}\0").removeprefix(prefix)
            size = 2 if paths[size // 2 - 1] == paths[-1] and paths[-1] in found else min(2 * size, BATCH)
        return {tuple(path.removeprefix(ITEMS).split(".")) for path in found}

    def expired(self, now: int) -> bool:
        return self.expires_at is not None and self.expires_at <= now


def _prefix(namespace: Sequence[str], rest: str = "") -> str:
    if any(not label or "." in label or "\0" in label for label in namespace):
        raise Invalid("INVALID_STORE_ITEM", "A label of a namespace cannot be empty, or hold a dot or a NUL.")
    if len((path := "".join(f"{label}." for label in namespace) + rest).encode()) > MAX_NAME_BYTES:
        raise Invalid("INVALID_STORE_ITEM", f"A namespace and a key can have {MAX_NAME_BYTES:,} bytes together.")
    return ITEMS + path
