"""Times and time zones in requests. A time is epoch milliseconds, or ISO 8601 with a zone."""

from datetime import UTC, datetime, timedelta
from typing import Annotated, Any
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BeforeValidator, Field
from pydantic_core import PydanticCustomError

from turnlane.domain.base import DAY
from turnlane.domain.errors import Invalid

LONGEST_DELAY = 366 * DAY
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
IN_SECONDS = "This looks like epoch seconds. Send epoch milliseconds, or ISO 8601 with a zone"


def in_seconds(number: int) -> bool:
    """As milliseconds, these would be from before March 1973. As seconds, they start in 2001."""
    return 10**9 <= number < 10**11


def _from_iso(value: Any) -> Any:
    """A fraction of a millisecond is rounded up, so that nothing is early."""
    if not isinstance(value, str):
        return value
    try:
        return -((EPOCH - datetime.fromisoformat(value.upper())) // timedelta(milliseconds=1))
    except (ValueError, TypeError):
        message = "Send epoch milliseconds as a number, or ISO 8601 with a zone, such as 2030-01-31T09:00:00Z"
        raise PydanticCustomError("time", message) from None


def _not_seconds(number: int) -> int:
    if in_seconds(number):
        raise PydanticCustomError("time", IN_SECONDS)
    return number


Time = Annotated[int, Field(strict=True, ge=0, lt=2**53), BeforeValidator(_from_iso, json_schema_input_type=int | str)]
"""For a field that is stored, or that release 0.1 took with any number, and so must still read any number."""

Moment = Annotated[Time, AfterValidator(_not_seconds)]


def _from_digits(value: Any) -> Any:
    return int(value) if isinstance(value, str) and value.isascii() and value.isdigit() else value


QueryMoment = Annotated[Moment, BeforeValidator(_from_digits)]
"""For a query, in which a number is text too."""


def zone(name: str | None) -> str | None:
    """The name, if it is a time zone's."""
    try:
        return name and ZoneInfo(name).key
    except (KeyError, ValueError, OSError):
        raise Invalid("INVALID_TIMEZONE", "`timezone` must be an IANA name, such as Europe/Paris.") from None
