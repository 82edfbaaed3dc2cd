"""How a row becomes a DynamoDB item and back.

An item has its keys, `v` (the format), `kind`, `rev`, its index attributes, and the row's JSON in one of three forms:
`json` as it is, `zip` deflated, or `blob`, the S3 key of the deflated bytes.
"""

import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from importlib import import_module
from pkgutil import iter_modules
from typing import Any

from botocore.exceptions import ClientError
from pydantic import ValidationError
from pydantic_core import from_json

from turnlane.domain.base import SECOND, Json
from turnlane.domain.errors import CapabilityMissing
from turnlane.store import kinds
from turnlane.store.objects import Objects, partition_prefix
from turnlane.store.rows import Key, Position, Row, ordinal

Item = dict[str, dict[str, Any]]

FORMAT = 1
# Delayed events, timers' events, and schedules that tick an actor.
TIMED = "timed"
# Schedules that send a whole turn in place of a prompt.
CRONS = "crons"
# The deletion of a tenant.
TENANTS = "tenants"
CAPABILITIES: frozenset[str] = frozenset({TIMED, CRONS, TENANTS})
DUE_SHARDS = 8

PLAIN_BYTES = 600
INLINE_BYTES = 64 * 1024
LARGE_BYTES = 2**20
OPENING_BYTES = 4096

# It is told the size of each deflated body before that is held, with `LARGE_BYTES` standing for that much or more.
body_meter: ContextVar[Callable[[int], None]] = ContextVar("body_meter", default=lambda size: None)


class Unreadable(Exception):
    """A row's body is damaged or missing, so reading it again will not help."""


@dataclass(frozen=True)
class Stored:
    """An item whose body has not been read."""

    item: Item
    objects: Objects

    @property
    def key(self) -> Key:
        return item_key(self.item)

    @property
    def tag(self) -> str:
        return str(self.item["kind"]["S"])

    @property
    def revision(self) -> str:
        return str(self.item["rev"]["S"])

    @property
    def in_bucket(self) -> bool:
        return "blob" in self.item

    @property
    def due(self) -> int | None:
        return int(self.item["dueAt"]["S"]) if "dueAt" in self.item else None

    def read(self) -> Row:
        return decode(self.item, self.objects)

    def opening(self) -> Json:
        """The row's first fields, by their stored names, at a cost that does not depend on the rest."""
        item = self.item
        with _damage_as_unreadable():
            if "json" in item:
                return dict(from_json(item["json"]["S"]))
            packed = item["zip"]["B"] if "zip" in item else self.objects.first_bytes(item["blob"]["S"], OPENING_BYTES)
            return dict(from_json(zlib.decompressobj().decompress(packed, OPENING_BYTES), allow_partial=True))


def key_item(key: Key) -> Item:
    return {"pk": {"S": key.pk}, "sk": {"S": key.sk}}


def item_key(item: Item) -> Key:
    return Key(item["pk"]["S"], item["sk"]["S"])


def body_name(key: Key, revision: str) -> str:
    """Where that copy of a row keeps its body, if it is too large for the item."""
    return f"{partition_prefix(key.pk)}{zlib.crc32(key.sk.encode()):x}-{revision}"


def delete_bodies(objects: Objects, key: Key) -> None:
    """Delete what every large copy of a row has left in S3, once the row is gone or is small enough to need none."""
    objects.delete_under(body_name(key, revision=""))


def encode(row: Row, revision: str, objects: Objects) -> Item:
    """A large body goes to S3 first, under a name of its own, so an item never points at one that is missing."""
    key = row.key()
    item = key_item(key) | {"v": {"N": str(FORMAT)}, "kind": {"S": row.tag}, "rev": {"S": revision}}
    body = row.model_dump_json(exclude_defaults=True)
    if len(body) <= PLAIN_BYTES:
        item["json"] = {"S": body}
    elif len(packed := zlib.compress(body.encode())) <= INLINE_BYTES:
        item["zip"] = {"B": packed}
    else:
        name = body_name(key, revision)
        objects.put(name, packed)
        item["blob"] = {"S": name}
    due = row.due()
    shard = None if due is None else Position(str(zlib.crc32(key.pk.encode()) % DUE_SHARDS), ordinal(due))
    for index, position in (("due", shard), ("listing", row.listing()), ("attention", row.attention())):
        if position:
            item |= {index: {"S": position.group}, f"{index}At": {"S": position.order}}
    if (discard_at := row.discard_at()) is not None:
        item["ttl"] = {"N": str(discard_at // SECOND)}
    return item


def decode(item: Item, objects: Objects) -> Row:
    """Refuses, with `CapabilityMissing`, what a newer release wrote and this one could damage."""
    version, kind = int(item["v"]["N"]), item["kind"]["S"]
    if kind not in Row.kinds:
        _import_kinds()
    if version > FORMAT or kind not in Row.kinds:
        raise CapabilityMissing(f"{kind} rows of format {version}")
    with _damage_as_unreadable():
        body = _body(item, objects)
        try:
            row = Row.kinds[kind].model_validate_json(body)
        except ValidationError:
            _check_capabilities(Row.model_validate_json(body))
            raise
    _check_capabilities(row)
    return row.but(revision=item["rev"]["S"], in_bucket="blob" in item)


def _body(item: Item, objects: Objects) -> str | bytes:
    if "json" in item:
        return str(item["json"]["S"])
    if "blob" in item:
        body_meter.get()(LARGE_BYTES)
        return zlib.decompress(objects.get(item["blob"]["S"]))
    inflater = zlib.decompressobj()
    start = inflater.decompress(item["zip"]["B"], LARGE_BYTES)
    body_meter.get()(len(start))
    return start if inflater.eof else zlib.decompress(item["zip"]["B"])


@contextmanager
def _damage_as_unreadable() -> Iterator[None]:
    try:
        yield
    except ClientError as error:
        if error.response["Error"]["Code"] != "NoSuchKey":
            raise
        raise Unreadable from error
    except (ValueError, TypeError, KeyError, zlib.error) as error:
        raise Unreadable from error


def _import_kinds() -> None:
    """A function imports only the kinds that it names, but can meet any in a partition or an index."""
    for module in iter_modules(kinds.__path__, f"{kinds.__name__}."):
        import_module(module.name)


def _check_capabilities(row: Row) -> None:
    if missing := set(row.requires) - CAPABILITIES:
        raise CapabilityMissing(", ".join(sorted(missing))) from None
