"""LangGraph's Store: what graphs remember across conversations. The routes and the worker both use this one class."""

import heapq
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Literal, NamedTuple, Protocol

from turnlane.access.account_fence import require_open
from turnlane.domain.base import MINUTE, Json, canonical
from turnlane.domain.documents import unstorable
from turnlane.domain.errors import Invalid, TooLarge
from turnlane.domain.identity import Principal
from turnlane.domain.store_queries import ANY_LABEL, check_filter, fits, packed, similarity, starts_with, unit
from turnlane.store.kinds.items import StoreItem
from turnlane.store.rows import Change, Delete
from turnlane.store.table import contended
from turnlane.wiring import Runtime

MAX_VALUE_BYTES = 2**20
MAX_DEPTH = 100
MAX_TTL_MINUTES = 100 * 366 * 24 * 60
# A read rewrites an item only once this much of its lifetime has passed.
REFRESH_AFTER = 0.01

# Commits what a function decides, and asks it again after a lost race. The worker's does so under its run's fence.
Writer = Callable[[Callable[[], list[Change]]], None]
# The paths of the fields to embed: None for those of the config, and False for none.
Indexed = Sequence[str] | Literal[False] | None


class Embedder(Protocol):
    def of_value(self, value: Json, fields: Sequence[str]) -> list[list[float]]: ...

    def of_query(self, text: str) -> list[float]: ...


class Match(NamedTuple):
    item: StoreItem
    score: float | None


@dataclass(frozen=True)
class GraphStore:
    """One user's or one tenant's items."""

    runtime: Runtime
    pk: str
    write: Writer
    embedder: Embedder

    @classmethod
    def of_user(cls, runtime: Runtime, principal: Principal, embedder: Embedder) -> "GraphStore":
        """For a request, which has no run to fence it, and so must check that the account is not being deleted."""

        @contended
        def write(decide: Callable[[], list[Change]]) -> None:
            if changes := decide():
                runtime.commit(*changes, require_open(runtime, principal))

        return cls(runtime, StoreItem.partition(principal, "user"), write, embedder)

    def get(self, namespace: Sequence[str], key: str, *, refresh: bool) -> StoreItem | None:
        item = StoreItem.find(self.runtime.table, self.pk, namespace, key)
        if item is None or item.expired(self.runtime.clock.now()):
            return None
        if refresh:
            self._refresh(item)
        return item

    def put(self, namespace: Sequence[str], key: str, value: Json, *, index: Indexed, ttl: float | None) -> None:
        """A repeat stores the same value again."""
        _check(namespace, value, ttl)
        StoreItem.at(self.pk, namespace, key)  # A bad name is refused before anything is embedded.
        settings = self.runtime.config.store.index
        embedded = settings and index is not False and self.embedder.of_value(value, index or settings.fields)
        vectors = [packed(vector) for vector in embedded or ()]

        def decide() -> list[Change]:
            now, former = self.runtime.clock.now(), StoreItem.find(self.runtime.table, self.pk, namespace, key)
            item = StoreItem(
                pk=self.pk,
                namespace=list(namespace),
                name=key,
                value=value,
                vectors=vectors,
                ttl=ttl,
                expires_at=None if ttl is None else now + round(ttl * MINUTE),
                created_at=former.created_at if former and not former.expired(now) else now,
                updated_at=now,
            )
            return [item.replacing(former)]

        self.write(decide)

    def delete(self, namespace: Sequence[str], key: str) -> None:
        """A repeat does nothing."""

        def decide() -> list[Change]:
            item = StoreItem.find(self.runtime.table, self.pk, namespace, key)
            return [Delete(item)] if item else []

        self.write(decide)

    def search(
        self, prefix: Sequence[str], *, where: Json | None, query: str | None, limit: int, offset: int, refresh: bool
    ) -> list[Match]:
        """The closest in meaning first if there is a query and an index, and otherwise the last written."""
        check_filter(where)
        now, stored = self.runtime.clock.now(), StoreItem.under(self.runtime.table, self.pk, prefix)
        meaning = unit(self.embedder.of_query(query)) if query and self.runtime.config.store.index else None
        items = (item for item in stored if not item.expired(now) and fits(item.value, where or {}))
        matches = (Match(item, similarity(meaning, item.vectors) if meaning else None) for item in items)
        best = heapq.nlargest(offset + limit, matches, key=_rank)[offset:]
        for match in best if refresh else ():
            self._refresh(match.item)
        return best

    def namespaces(
        self, *, prefix: Sequence[str], suffix: Sequence[str], max_depth: int | None, limit: int, offset: int
    ) -> list[tuple[str, ...]]:
        """In order. `*` stands for any one label."""
        fixed = list(takewhile(lambda label: label != ANY_LABEL, prefix))
        known = StoreItem.namespaces(self.runtime.table, self.pk, fixed, self.runtime.clock.now())
        found = {
            each[:max_depth] for each in known if starts_with(each, prefix) and starts_with(each[::-1], suffix[::-1])
        }
        return sorted(found)[offset : offset + limit]

    def _refresh(self, read: StoreItem) -> None:
        now = self.runtime.clock.now()
        if read.ttl is None or read.expires_at is None:
            return
        expires_at = now + round(read.ttl * MINUTE)

        def decide() -> list[Change]:
            item = StoreItem.find(self.runtime.table, self.pk, read.namespace, read.name)
            unchanged = item is not None and item.revision == read.revision
            return [read.but(expires_at=expires_at)] if unchanged else []

        if expires_at - read.expires_at >= read.ttl * MINUTE * REFRESH_AFTER:
            self.write(decide)


def expire(runtime: Runtime, item: StoreItem) -> None:
    runtime.commit(Delete(item))


def _rank(match: Match) -> tuple[bool, float, int]:
    return match.score is not None, match.score or 0, match.item.updated_at


def _check(namespace: Sequence[str], value: Json, ttl: float | None) -> None:
    if not namespace:
        raise Invalid("INVALID_STORE_ITEM", "An item's namespace needs at least one label.")
    if ttl is not None and not 0 < ttl <= MAX_TTL_MINUTES:
        raise Invalid("INVALID_STORE_ITEM", "`ttl` is a number of minutes, above 0 and at most 100 years.")
    if flaw := unstorable(value, MAX_DEPTH):
        raise Invalid("INVALID_STORE_ITEM", f"The item's value {flaw}.")
    if (size := len(canonical(value).encode())) > MAX_VALUE_BYTES:
        raise TooLarge(
            "STORE_ITEM_TOO_LARGE", f"The item's value has {size:,} bytes; the limit is {MAX_VALUE_BYTES:,}."
        )
