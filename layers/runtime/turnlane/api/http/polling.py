"""When a request that follows a run looks at its log again."""

import math
import time
from typing import NamedTuple

from turnlane.domain.base import SECOND
from turnlane.domain.run import pace
from turnlane.runs.log import RunLog

QUICKEST_POLL = 0.02
# How much longer than the quickest of its writes the worker's next one is given, in seconds.
SLACK = 0.005


class Backoff(NamedTuple):
    """A pause is this `share` of the time that has been waited, up to `longest` seconds."""

    share: float
    longest: float

    def after(self, waited: float) -> float:
        return min(max(waited * self.share, QUICKEST_POLL), self.longest)


FOR_OUTPUT, FOR_NEWS, FOR_THE_END = Backoff(0.05, 0.2), Backoff(0.3, 0.2), Backoff(0.15, 0.5)


class Polling:
    """A `live` request shows output as it is stored. Any other needs only to learn that the run has stopped.

    Output that has come in two pieces goes on coming once in each window, so it is read in step with that. The step is
    set by how soon after its stamp an entry has been seen, so the two functions' clocks need not agree.
    """

    def __init__(self, log: RunLog, *, live: bool) -> None:
        self._log = log
        self._live = live
        self._slots = 0
        self._backoff = FOR_THE_END
        self._expected = time.monotonic()
        self._least_delay = self._paused = math.inf

    def pause(self) -> float:
        """Seconds until the next entry is expected. Once it is overdue, the pauses grow."""
        now = time.monotonic()
        if self._slots != self._log.slots and (self._live or self._log.state.ended):
            self._slots = self._log.slots
            self._expect(now)
        self._paused = self._expected - now if self._expected > now else self._backoff.after(now - self._expected)
        return self._paused

    def _expect(self, now: float) -> None:
        state = self._log.state
        stamp, pieces = state.stream.at / SECOND, [call.pieces for call in pace.showing(state)]
        if self._paused <= 2 * QUICKEST_POLL:
            self._least_delay = min(self._least_delay, now - stamp)
        self._expected, self._backoff = now, FOR_NEWS
        if pieces and min(pieces) > 1 and self._least_delay < math.inf:
            late = max(now - stamp - self._least_delay, 0)
            self._expected += max(pace.window(state) + SLACK - late, 0)
        elif pieces:
            self._backoff = FOR_OUTPUT
