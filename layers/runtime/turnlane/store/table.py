"""The table: consistent reads, and commits that happen whole or not at all."""

import functools
import json
import random
import secrets
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, Generic, Literal, ParamSpec, TypeVar

from botocore.exceptions import ClientError

from turnlane.aws.direct import DirectClient
from turnlane.domain.base import SECOND, random_id
from turnlane.domain.errors import CapabilityMissing, Unavailable
from turnlane.store.cursors import decode_cursor, encode_cursor, invalid_cursor
from turnlane.store.format import FORMAT, Item, Stored, Unreadable, decode, encode, item_key, key_item
from turnlane.store.objects import Objects
from turnlane.store.rows import (
    Add,
    Change,
    Check,
    Delete,
    Erased,
    Key,
    Overwrite,
    Raced,
    Row,
    Then,
    Tombstone,
    Write,
    ordinal,
)
from turnlane.telemetry import best_effort, log_failure

R = TypeVar("R", bound=Row)
T = TypeVar("T")
P = ParamSpec("P")
Index = Literal["listing", "attention"]
TRIES = 10
RACES = 60
BATCH = 100
SCANNED_AT_ONCE = 5_000
LAST = "\U0010ffff"
SINGLE_CALLS = {"Put": "PutItem", "Delete": "DeleteItem", "Update": "UpdateItem"}
IN_PROGRESS = "TransactionInProgressException"
# These say nothing about our conditions, so the same write is sent again.
PASSING = {"TransactionConflictException", "TransactionCanceledException", IN_PROGRESS}
COUNTER = "Counter"


def _back_off(tried: int) -> None:
    time.sleep(random.uniform(0, min(0.004 * 2**tried, 0.25)))


def contended(decide: Callable[P, T]) -> Callable[P, T]:
    """Run a read-decide-commit function again each time that it loses a race.

    A commit whose reply was lost can look like a lost race, so the function must notice when its work is already done.
    """

    @functools.wraps(decide)
    def until_won(*args: P.args, **kwargs: P.kwargs) -> T:
        for lost in range(RACES):
            try:
                return decide(*args, **kwargs)
            except Raced:
                if lost > 1:
                    _back_off(lost - 2)
        raise Unavailable("SERVER_NOT_READY", "Too many writers are changing this at once. Try again.", retry_after=1)

    return until_won


@dataclass(frozen=True)
class Page(Generic[R]):
    rows: list[R]
    cursor: str | None


class Table:
    def __init__(self, dynamodb: DirectClient, name: str, objects: Objects) -> None:
        self._call = dynamodb.call
        self._name = name
        self.objects = objects

    # Reading

    def get(self, kind: type[R], key: Key) -> R | None:
        """Raises `Erased` if the row was deleted and a tombstone holds its key."""
        item = self._item(key)
        row = decode(item, self.objects) if item else None
        if isinstance(row, Tombstone) and not issubclass(Tombstone, kind):
            raise Erased
        return row if isinstance(row, kind) else None

    def surviving(self, kind: type[R], key: Key) -> R | None:
        """Like `get`, for a caller to whom a deleted row is the same as none."""
        row = self.get(Row, key)
        return row if isinstance(row, kind) else None

    def get_many(self, kind: type[R], keys: Iterable[Key]) -> list[R]:
        """The rows that exist, in the order of `keys`."""
        wanted = list(dict.fromkeys(keys))
        found = {item_key(item): item for item in self._items(wanted)}
        return list(self._rows(kind, (found[key] for key in wanted if key in found)))

    def query(
        self,
        kind: type[R],
        pk: str,
        prefix: str = "",
        *,
        first: str = "",
        last: str = LAST,
        reverse: bool = False,
        page_size: int | None = None,
    ) -> Iterator[R]:
        """The rows of that kind from `prefix + first` to `prefix + last`. A page is fetched only when it is reached."""
        return self._rows(kind, self._range(pk, prefix + first, prefix + last, reverse, page_size))

    def stored(
        self, pk: str, prefix: str = "", *, first: str = "", last: str = LAST, page_size: int | None = None
    ) -> Iterator[Stored]:
        """Like `query`, for a caller that chooses which bodies to read, or goes on past one that it cannot."""
        items = self._range(pk, prefix + first, prefix + last, False, page_size)
        return (Stored(item, self.objects) for item in items if "rev" in item)

    def backwards(self, pk: str, first: str, last: str, first_page: int) -> Iterator[Stored]:
        """Like `stored`, from `last` down to `first`. Later pages are larger, and are fetched when reached."""
        request = self._on_table(pk, first, last, reverse=True) | {"Limit": first_page}
        for item in self._pages(request):
            request["Limit"] = BATCH
            yield Stored(item, self.objects)

    def readable(self, kind: type[R], pk: str, prefix: str, *, page_size: int | None = None) -> Iterator[R]:
        """Like `query`, for deletion, which a row that cannot be read must not stop. Such a row is logged."""
        return (row for row in _readable(self.stored(pk, prefix, page_size=page_size)) if isinstance(row, kind))

    def readable_at(self, keys: Iterable[Key]) -> Iterator[Row]:
        """Like `readable`, for the rows that have these keys, in no order."""
        return _readable(Stored(item, self.objects) for item in self._items(list(dict.fromkeys(keys))))

    def keys(self, pk: str, prefix: str = "") -> Iterator[tuple[Key, str]]:
        """The key and kind of each item, counters and tombstones included, without reading any body."""
        return ((item_key(item), item["kind"]["S"]) for item in self._range(pk, prefix, prefix + LAST, False, None))

    def page(
        self,
        kind: type[R],
        index: Index,
        group: str,
        *,
        first: str = "",
        last: str = LAST,
        limit: int = BATCH,
        cursor: str | None = None,
        reverse: bool = True,
    ) -> Page[R]:
        """One page of an index, newest first by default. The index may lag, but its rows are read afresh."""
        request = self._on_index(index, group, first, last) | {"Limit": limit, "ScanIndexForward": not reverse}
        if cursor:
            request["ExclusiveStartKey"] = _start_key(cursor, index, group, first, last)
        reply = self._call("Query", **request)
        rows = self.get_many(kind, map(item_key, reply["Items"]))
        end = reply.get("LastEvaluatedKey")
        return Page(
            [row for row in rows if (position := getattr(row, index)()) and position.group == group],
            encode_cursor(*item_key(end), end[f"{index}At"]["S"]) if end else None,
        )

    def walk(self, kind: type[R], index: Index, group: str, *, first: str = "", last: str = LAST) -> Iterator[R]:
        """Every page of an index, oldest first."""
        cursor = None
        while True:
            page = self.page(kind, index, group, first=first, last=last, cursor=cursor, reverse=False)
            yield from page.rows
            if not (cursor := page.cursor):
                return

    def orders(self, index: Index, group: str, *, first: str = "", last: str = LAST, limit: int) -> list[str]:
        """Up to `limit` positions in an index, which may lag. It reads no row."""
        items = self._pages(self._on_index(index, group, first, last) | {"Limit": limit})
        return [item[f"{index}At"]["S"] for item in islice(items, limit)]

    def positions(
        self, index: Index, group: str, first: str, last: str, first_page: int, *, reverse: bool = False
    ) -> Iterator[tuple[str, Key]]:
        """Each position in an index, which may lag, with its row's key. Pages grow, and are fetched when reached."""
        request = self._on_index(index, group, first, last) | {"Limit": first_page, "ScanIndexForward": not reverse}
        for item in self._pages(request):
            request["Limit"] = 10 * BATCH
            yield item[f"{index}At"]["S"], item_key(item)

    def tally(self, index: Index, group: str, prefix: str = "", *, limit: int) -> int:
        """How many positions in an index, which may lag, start with `prefix`. It stops counting at `limit`."""
        request = self._on_index(index, group, prefix, prefix + LAST) | {"Select": "COUNT"}
        found = 0
        while True:
            reply = self._call("Query", **request, Limit=limit - found)
            found += int(reply["Count"])
            if found >= limit or "LastEvaluatedKey" not in reply:
                return found
            request["ExclusiveStartKey"] = reply["LastEvaluatedKey"]

    def scan(self, index: Index, cursor: str) -> tuple[list[tuple[str, Key]], str | None]:
        """One page of a whole index, as each entry's group and key, and the next page's cursor. It reads no row."""
        request: dict[str, Any] = {"TableName": self._name, "IndexName": index, "Limit": SCANNED_AT_ONCE}
        reply = self._call("Scan", **request | ({"ExclusiveStartKey": json.loads(cursor)} if cursor else {}))
        end = reply.get("LastEvaluatedKey")
        return [(item[index]["S"], item_key(item)) for item in reply["Items"]], json.dumps(end) if end else None

    def due(self, shard: int, now: int) -> Iterator[Key]:
        return map(item_key, self._pages(self._on_index("due", str(shard), "", ordinal(now))))

    def amount(self, key: Key) -> int | None:
        """A counter's value."""
        item = self._item(key)
        return int(item["amount"]["N"]) if item and "amount" in item else None

    # Writing

    def commit(self, *changes: Change) -> None:
        """Make all the writes or none, then run the effects.

        Raises `Raced` if a condition fails. A resend that meets its own first delivery counts as success: every row is
        stamped with this commit's revision, and DynamoDB knows a transaction by its token.
        """
        if writes := one_per_key(changes):
            self._write(writes, secrets.token_urlsafe(9))
        for change in changes:
            if isinstance(change, Then):
                with best_effort("effect"):
                    change.effect()

    def overwrite_each(self, rows: Sequence[Row]) -> None:
        """Store up to 25 rows whatever is there, at half the price of a commit. If it fails, some may be stored."""
        revision = secrets.token_urlsafe(9)
        request: Any = {self._name: [{"PutRequest": {"Item": encode(row, revision, self.objects)}} for row in rows]}
        for tried in range(TRIES):
            try:
                if not (request := self._call("BatchWriteItem", RequestItems=request).get("UnprocessedItems")):
                    return
            except ClientError as error:
                if error.response["Error"]["Code"] not in PASSING:
                    raise
            _back_off(tried)
        raise _busy()

    def count(self, add: Add) -> int:
        """Add to a counter on its own, and return the new value."""
        _, parameters = _action(add, "", self.objects)
        reply = self._call("UpdateItem", TableName=self._name, ReturnValues="UPDATED_NEW", **parameters)
        return int(reply["Attributes"]["amount"]["N"])

    def _write(self, writes: list[Write], revision: str) -> None:
        actions, token = [_action(write, revision, self.objects) for write in writes], random_id()
        for tried in range(TRIES):
            try:
                return self._send(actions, token)
            except ClientError as error:
                refusals = _refusals(error)
                if any(item.get("rev") == {"S": revision} for item in refusals.values()):
                    return None
                if refusals:
                    raise Raced([writes[position] for position in refusals]) from None
                if (code := error.response["Error"]["Code"]) not in PASSING:
                    raise
                if code != IN_PROGRESS:
                    token = random_id()
                _back_off(tried)
        raise _busy()

    def _send(self, actions: list[tuple[str, dict[str, Any]]], token: str) -> None:
        """A delete leaves no stamp, so one with a condition is a transaction even when it is alone."""
        name, parameters = actions[0]
        needs_token = name == "Delete" and "ConditionExpression" in parameters
        if len(actions) == 1 and name in SINGLE_CALLS and not needs_token:
            self._call(SINGLE_CALLS[name], TableName=self._name, **parameters)
        else:
            items = [{name: {"TableName": self._name} | parameters} for name, parameters in actions]
            self._call("TransactWriteItems", TransactItems=items, ClientRequestToken=token)

    # Requests

    def _item(self, key: Key) -> Item | None:
        return self._call("GetItem", TableName=self._name, Key=key_item(key), ConsistentRead=True).get("Item")

    def _items(self, keys: list[Key]) -> Iterator[Item]:
        for start in range(0, len(keys), BATCH):
            yield from self._batch(keys[start : start + BATCH])

    def _batch(self, keys: list[Key]) -> Iterator[Item]:
        request: Any = {self._name: {"Keys": [key_item(key) for key in keys], "ConsistentRead": True}}
        for tried in range(TRIES):
            reply = self._call("BatchGetItem", RequestItems=request)
            yield from reply["Responses"].get(self._name, [])
            if not (request := reply.get("UnprocessedKeys")):
                return
            _back_off(tried)
        raise _busy()

    def _range(self, pk: str, first: str, last: str, reverse: bool, page_size: int | None) -> Iterator[Item]:
        if first > last:
            return iter(())
        return self._pages(self._on_table(pk, first, last, reverse) | ({"Limit": page_size} if page_size else {}))

    def _on_table(self, pk: str, first: str, last: str, reverse: bool) -> dict[str, Any]:
        request = {"TableName": self._name, "ConsistentRead": True, "ScanIndexForward": not reverse}
        return request | _between("pk", "sk", pk, first, last)

    def _on_index(self, index: str, group: str, first: str, last: str) -> dict[str, Any]:
        return {"TableName": self._name, "IndexName": index} | _between(index, f"{index}At", group, first, last)

    def _pages(self, request: dict[str, Any]) -> Iterator[Item]:
        while True:
            reply = self._call("Query", **request)
            yield from reply["Items"]
            if "LastEvaluatedKey" not in reply:
                return
            request["ExclusiveStartKey"] = reply["LastEvaluatedKey"]

    def _rows(self, kind: type[R], items: Iterable[Item]) -> Iterator[R]:
        rows = (decode(item, self.objects) for item in items if "rev" in item)
        return (row for row in rows if isinstance(row, kind))


def _readable(found: Iterable[Stored]) -> Iterator[Row]:
    for stored in found:
        try:
            yield stored.read()
        except (Unreadable, CapabilityMissing) as error:
            log_failure("reading a row", error, pk=stored.key.pk)


def _busy() -> Unavailable:
    return Unavailable("SERVER_NOT_READY", "The table is busy. Try again.", retry_after=1)


def _between(hash_key: str, range_key: str, group: str, first: str, last: str) -> dict[str, Any]:
    """DynamoDB refuses an empty string as a key value, so an open start needs another operator."""
    values = {":g": {"S": group}, ":z": {"S": last}} | ({":a": {"S": first}} if first else {})
    within = "BETWEEN :a AND :z" if first else "<= :z"
    return {"KeyConditionExpression": f"{hash_key} = :g AND {range_key} {within}", "ExpressionAttributeValues": values}


def _refusals(error: ClientError) -> dict[int, Item]:
    """The writes whose conditions failed, by position, each with the item that was in its way."""
    response: Any = error.response
    if response["Error"]["Code"] == "ConditionalCheckFailedException":
        return {0: response.get("Item", {})}
    reasons = enumerate(response.get("CancellationReasons", []))
    return {at: reason.get("Item", {}) for at, reason in reasons if reason.get("Code") == "ConditionalCheckFailed"}


def _start_key(cursor: str, index: str, group: str, first: str, last: str) -> Item:
    """The group is never taken from the cursor, so a forged one cannot reach another user's rows."""
    pk, sk, order = decode_cursor(cursor, 3)
    if not (pk and sk and order and first <= order <= last):
        raise invalid_cursor()
    return key_item(Key(pk, sk)) | {index: {"S": group}, f"{index}At": {"S": order}}


# Writes to one key


def _key_of(write: Write) -> Key:
    match write:
        case Row():
            return write.key()
        case Overwrite():
            return write.row.key()
        case Add():
            return write.key
        case Delete(target) | Check(target):
            return target if isinstance(target, Key) else target.key()


def one_per_key(changes: Iterable[Change]) -> list[Write]:
    """A transaction may touch an item once, so writes to one key are joined. Those that disagree are a `ValueError`."""
    writes: dict[Key, Write] = {}
    for write in changes:
        if not isinstance(write, Then):
            key = _key_of(write)
            writes[key] = _joined(writes[key], write) if key in writes else write
    return list(writes.values())


def amended(drafts: Sequence[Change], changes: Sequence[Change]) -> list[Change]:
    """Both, for `changes` that were made from the rows in `drafts`, and so take the place of any that they write."""
    rewritten = {_key_of(change) for change in changes if not isinstance(change, Then | Check)}
    return [*(draft for draft in drafts if not (isinstance(draft, Row) and draft.key() in rewritten)), *changes]


def _joined(first: Write, second: Write) -> Write:
    match first, second:
        case Add() as one, Add() as other:
            floors = [None if one.floor is None else one.floor + other.amount, other.floor]
            floor = max((each for each in floors if each is not None), default=None)
            return Add(one.key, one.amount + other.amount, floor, other.discard_at or one.discard_at)
        case (Check(Row() as read), Row() as row) | (Row() as row, Check(Row() as read)) if (
            row.revision == read.revision
        ):
            return row
    if first == second:
        return first
    raise ValueError(f"One commit has two writes to one key: {type(first).__name__} and {type(second).__name__}.")


# Each kind of write as a DynamoDB action


def _action(write: Write, revision: str, objects: Objects) -> tuple[str, dict[str, Any]]:
    """The action's name in a transaction, and its parameters but for the table's name."""
    match write:
        case Row():
            return "Put", {"Item": encode(write, revision, objects)} | _unchanged(write)
        case Overwrite():
            return "Put", {"Item": encode(write.row, revision, objects)}
        case Delete(target):
            return "Delete", {"Key": key_item(_key_of(write))} | (_unchanged(target) if isinstance(target, Row) else {})
        case Check(target):
            return "ConditionCheck", {"Key": key_item(_key_of(write))} | _unchanged(target)
        case Add():
            return "Update", _addition(write)


def _unchanged(target: Row | Key) -> dict[str, Any]:
    """On failure DynamoDB returns the item that is there, which shows whether it is our own earlier send."""
    condition: dict[str, Any] = {"ReturnValuesOnConditionCheckFailure": "ALL_OLD"}
    if isinstance(target, Key) or not target.revision:
        return condition | {"ConditionExpression": "attribute_not_exists(pk)"}
    return condition | {"ConditionExpression": "rev = :r", "ExpressionAttributeValues": {":r": {"S": target.revision}}}


def _addition(add: Add) -> dict[str, Any]:
    values = {":n": {"N": str(add.amount)}, ":v": {"N": str(FORMAT)}, ":k": {"S": COUNTER}}
    update: dict[str, Any] = {
        "Key": key_item(add.key),
        "UpdateExpression": "ADD amount :n SET v = :v, kind = :k",
        "ExpressionAttributeValues": values,
    }
    if add.discard_at is not None:
        update["UpdateExpression"] += ", #ttl = :t"
        update["ExpressionAttributeNames"] = {"#ttl": "ttl"}
        values[":t"] = {"N": str(add.discard_at // SECOND)}
    if add.floor is not None:
        update["ConditionExpression"] = "amount >= :least"
        values[":least"] = {"N": str(add.floor - add.amount)}
    return update
