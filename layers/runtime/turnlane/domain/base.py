"""What every model shares: camelCase on the wire, immutability, and stable hashing."""

import hashlib
import json
import secrets
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, model_validator
from pydantic.alias_generators import to_camel

from turnlane.domain.spelling import refuse_unknown_fields

Json = dict[str, Any]

SECOND = 1000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR


class Model(BaseModel):
    """A frozen value. Schemas are built on first use, so a function pays only for the models that it touches."""

    model_config = ConfigDict(
        alias_generator=to_camel, populate_by_name=True, serialize_by_alias=True, frozen=True, defer_build=True
    )

    def but(self, **changes: Any) -> Self:
        """A copy with some fields changed. A plugin has mypy check their names and types."""
        if unknown := changes.keys() - self.__pydantic_fields__.keys():
            raise TypeError(f"{type(self).__name__} has no field {min(unknown)!r}")
        return self.model_copy(update=changes)

    def wire(self) -> Json:
        """The JSON form, without absent fields."""
        return self.model_dump(mode="json", exclude_none=True)


class Incoming(Model):
    """A value from a client. A field that it does not declare is refused, in the models nested in it too.

    `passed_over` lists the exceptions: fields that a contract has clients send, and that ask for nothing. Many
    serialisers write null for a field that is not set, so null means the default.
    """

    passed_over: ClassVar[frozenset[str]] = frozenset()

    @model_validator(mode="before")
    @classmethod
    def _as_declared(cls, fields: Any) -> Any:
        if not isinstance(fields, dict):
            return fields
        refuse_unknown_fields(cls, fields, cls.passed_over)
        not_nullable = {field.alias for field in cls.model_fields.values() if field.default is not None}
        return {name: value for name, value in fields.items() if value is not None or name not in not_nullable}


def canonical(value: Any) -> str:
    """JSON with sorted keys and no spaces, so that equal values give equal text."""
    return json.dumps(value, sort_keys=True, separators=(",", ":"), ensure_ascii=False)


def digest(*parts: Any) -> str:
    """SHA-256, in hex, of the parts as a canonical JSON array."""
    return hashlib.sha256(canonical(parts).encode()).hexdigest()


def map_strings(value: Any, change: Callable[[str], Any], *, keys: bool = False) -> Any:
    """A copy of a JSON value with each string in it changed. With `keys`, those of its objects are changed too."""

    def mapped(part: Any) -> Any:
        if isinstance(part, dict):
            return {mapped(key) if keys else key: mapped(item) for key, item in part.items()}
        if isinstance(part, list):
            return [mapped(item) for item in part]
        return change(part) if isinstance(part, str) else part

    return mapped(value)


def random_id(prefix: str = "") -> str:
    return prefix + secrets.token_hex(16)


def iso(ms: int) -> str:
    return datetime.fromtimestamp(ms / SECOND, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def present(**fields: Any) -> Json:
    """The fields that are not None."""
    return {name: value for name, value in fields.items() if value is not None}
