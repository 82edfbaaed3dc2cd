"""A request's body as bytes, to send and to hash. Messages that earlier requests held are not serialised again."""

import hashlib
from collections.abc import Callable, Iterable
from functools import cached_property
from operator import attrgetter
from typing import Any

from pydantic_core import to_json

from turnlane.domain.base import Json, canonical


class WireMessage(dict[str, Any]):
    """A message in a wire format. It is never changed, so its JSON is kept with it."""

    @cached_property
    def as_sent(self) -> bytes:
        return to_json(self)

    @cached_property
    def as_hashed(self) -> bytes:
        return _canonical(self)


def bytes_of(body: Json) -> bytes:
    """What `to_json(body)` gives."""
    return _object(body.items(), to_json, attrgetter("as_sent"))


def hash_of(body: Json) -> str:
    """The first half of what `digest(body)` gives."""
    text = _object(sorted(body.items()), _canonical, attrgetter("as_hashed"))
    return hashlib.sha256(b"[%b]" % text).hexdigest()[:32]


def _object(
    fields: Iterable[tuple[str, Any]], write: Callable[[Any], bytes], kept: Callable[[WireMessage], bytes]
) -> bytes:
    def written(value: Any) -> bytes:
        if not (isinstance(value, list) and any(isinstance(item, WireMessage) for item in value)):
            return write(value)
        return b"[%b]" % b",".join([kept(item) if isinstance(item, WireMessage) else write(item) for item in value])

    return b"{%b}" % b",".join(b"%b:%b" % (write(name), written(value)) for name, value in fields)


def _canonical(value: Any) -> bytes:
    return canonical(value).encode()
