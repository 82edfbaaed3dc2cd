"""How often a run's output is stored. The worker writes to this rule, and a reader times its looks by it."""

from turnlane.domain.run.state import RunState
from turnlane.domain.run.work import ModelCall

# Seconds. The wide window is what a lag of 300 ms leaves once a write and a push or a read have been made.
NARROW_WINDOW, WIDE_WINDOW = 0.1, 0.25
# With nobody watching, the only limit is that an abort must close the model's stream within half a second.
UNWATCHED_WINDOW = 0.4
# How many pieces of a call's output are stored a narrow window apart.
OPENING_PIECES = 4


def showing(state: RunState) -> list[ModelCall]:
    """The open calls whose output clients are shown."""
    calls = state.work.calls.values()
    return [call for call in calls if call.open and (call.start.visible or call.start.shows_summary)]


def is_watched(state: RunState) -> bool:
    """Whether a client may be waiting for the run's output as it is written."""
    return not state.envelope.unwatched or state.watched or bool(state.subscribers)


def window(state: RunState) -> float:
    """Seconds for which output gathers. It widens once every call that is shown is well under way."""
    pieces = min((call.pieces for call in showing(state)), default=0)
    if pieces and not is_watched(state):
        return UNWATCHED_WINDOW
    return WIDE_WINDOW if pieces >= OPENING_PIECES else NARROW_WINDOW
