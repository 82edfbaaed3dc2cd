"""When a schedule ticks."""

from datetime import UTC, datetime
from itertools import islice, pairwise
from typing import Annotated, Self
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError
from pydantic import Field, model_validator

from turnlane.domain.base import SECOND, Model
from turnlane.domain.errors import Invalid
from turnlane.schemas import compact
from turnlane.schemas.events import CadenceView, Frequency

TICKS_COMPARED = 400


class Cadence(Model):
    """Days of the week count from Sunday, which is 0."""

    frequency: Frequency
    hour: int = Field(0, ge=0, le=23)
    minute: int = Field(0, ge=0, le=59)
    days_of_week: list[Annotated[int, Field(ge=0, le=6)]] | None = Field(None, min_length=1, max_length=7)
    expression: str | None = Field(None, max_length=256)

    @model_validator(mode="after")
    def _ticks(self) -> Self:
        if (self.frequency == "cron") != (self.expression is not None):
            raise ValueError("`expression` goes with the frequency `cron`, and only with that")
        if self.days_of_week and self.frequency != "weekly":
            raise ValueError("`daysOfWeek` goes only with the frequency `weekly`")
        if len(self.cron().split()) != 5:
            raise ValueError("a cron expression has five fields: minute, hour, day, month and day of the week")
        try:
            next(CronSim(self.cron(), datetime(2000, 1, 1)))
        except (CronSimError, StopIteration) as error:
            raise ValueError(f"the cron expression never matches ({error})") from None
        return self

    def check_unread(self) -> None:
        """Refuse a time that would be ignored. A stored cadence may have one, so this is not part of validation."""
        if self.expression is not None and (self.hour or self.minute):
            raise Invalid("INVALID_REQUEST", "With `cron`, the time is in `expression`. Leave out `hour` and `minute`.")

    def cron(self) -> str:
        if self.expression is not None:
            return self.expression
        weekly = ",".join(map(str, self.days_of_week or [1]))
        days = {"weekdays": "1-5", "weekly": weekly}.get(self.frequency, "*")
        return f"{self.minute} {'*' if self.frequency == 'hourly' else self.hour} * * {days}"

    def next_tick(self, after: int, timezone: str) -> int:
        """As in cron: a fixed time that daylight saving skips ticks at the jump, and one that it repeats ticks once."""
        ticks = CronSim(self.cron(), datetime.fromtimestamp(after // SECOND, ZoneInfo(timezone)))
        return next(at for tick in ticks if (at := int(tick.timestamp()) * SECOND) > after)

    def shortest_gap_minutes(self) -> float:
        """Measured in UTC, so that a change of clocks does not count against a schedule."""
        ticks = islice(CronSim(self.cron(), datetime(2000, 1, 1, tzinfo=UTC)), TICKS_COMPARED)
        return min(((later - tick).total_seconds() / 60 for tick, later in pairwise(ticks)), default=float("inf"))

    def describe(self) -> CadenceView:
        view = CadenceView(
            frequency=self.frequency,
            hour=self.hour,
            minute=self.minute,
            daysOfWeek=self.days_of_week,
            expression=self.expression,
        )
        return compact(view)
