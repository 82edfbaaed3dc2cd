"""Bringing a page up to date: the difference between the parts that it was sent and those that the run has now.

Nothing depends on how the frames were batched or on what was withdrawn before a request came, so a replay is clean.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import takewhile

from fastapi import Response

from turnlane.api.front_ends.exchanges import parts_so_far
from turnlane.api.front_ends.legs import Chat, Leg
from turnlane.api.front_ends.parts import Part, Steps
from turnlane.api.http.output import Diverged
from turnlane.api.http.streams import event, require_permit
from turnlane.api.http.waiting import Events, Reply, RunResponse
from turnlane.domain.errors import TurnlaneError
from turnlane.domain.run.state import Pause, RunState
from turnlane.schemas.frames import Frame

Stream = Iterator[Mapping[str, object]]


def respond(
    chat: Chat, leg: Leg, renderer: Callable[[RunState], Events], headers: dict[str, str] | None = None
) -> Response:
    """A disconnection never stops the run, since it may be a reload."""
    if not (leg.log.state.settled or leg.log.state.pause):
        require_permit(chat.request, chat.caller)
    reply = Reply(lambda state: None, renderer, stream=True, detached=True, stream_headers=headers)
    return RunResponse(chat.request, leg.log, reply)


class Renderer(ABC):
    """`shown` is what the page holds of the reply. `earlier` are the parts of the turns that this one continues."""

    ending = b""

    def __init__(self, state: RunState, after: Pause | None, earlier: Iterable[Part] = ()) -> None:
        self.state = state
        self.shown = _held_at(state, after) if after else []
        self._earlier = list(earlier)
        self._steps = Steps()
        self._frames_read = 0

    @abstractmethod
    def opening(self) -> Stream: ...

    @abstractmethod
    def begin(self, part: Part) -> Stream: ...

    @abstractmethod
    def extend(self, part: Part, text: str) -> Stream: ...

    @abstractmethod
    def end(self, part: Part) -> Stream: ...

    @abstractmethod
    def answer(self, part: Part) -> Stream: ...

    @abstractmethod
    def withdraw(self, kept: int) -> Stream:
        """Take back all but the first `kept` parts, or more, and cut `shown` to match. May raise `Diverged`."""

    @abstractmethod
    def closing(self, error: TurnlaneError | None) -> Stream:
        """`error` is None if the run has paused, was stopped or is complete."""

    def open(self) -> Iterator[bytes]:
        yield b"".join(map(event, self.opening()))

    def read(self, frames: list[Frame]) -> Iterator[bytes]:
        if events := b"".join(map(event, self._catch_up())):
            yield events

    def close(self, error: TurnlaneError | None) -> Iterator[bytes]:
        state = self.state
        if error and (error.code == "run_aborted" or (error.code == "approval_required" and state.pause)):
            error = None
        elif isinstance(error, Diverged) and state.ended and (failure := state.ended.error):
            error = TurnlaneError(failure.code, failure.message, runId=state.id)
        yield b"".join(map(event, self.closing(error))) + self.ending

    def _catch_up(self) -> Stream:
        """A retry is silent for as long as it repeats what was sent."""
        state = self.state
        self._steps.read(state.frames[self._frames_read :])
        self._frames_read = len(state.frames)
        parts = [*self._earlier, *parts_so_far(state, self._steps)]
        kept = sum(1 for _ in takewhile(bool, map(_follows, parts, self.shown)))
        if kept < len(self.shown):
            repeating = kept == len(parts) or _repeats(parts[kept], self.shown[kept])
            if repeating and not (state.ended or state.pause):
                return
            yield from self.withdraw(kept)
        answered: list[Part] = []
        for position, part in enumerate(parts):
            if position == len(self.shown):
                if part.opens_step:
                    yield from self._answers(answered)
                yield from self.begin(part)
                self.shown.append(replace(part, text="", open=True, result=None))
            before, self.shown[position] = self.shown[position], part
            if news := part.text[len(before.text) :]:
                yield from self.extend(part, news)
            if before.open and not part.open:
                yield from self.end(part)
            if part.result and not before.result:
                answered.append(part)
        yield from self._answers(answered)

    def _answers(self, answered: list[Part]) -> Stream:
        for part in answered:
            yield from self.answer(part)
        answered.clear()


def _follows(now: Part, shown: Part) -> bool:
    """Whether the page gets from one to the other by adding to it."""
    grown = now.text.startswith(shown.text) if shown.open else now.text == shown.text and not now.open
    return now.same_as(shown) and grown


def _repeats(now: Part, shown: Part) -> bool:
    return now.same_as(shown) and now.open and shown.text.startswith(now.text)


def _held_at(state: RunState, pause: Pause) -> list[Part]:
    """What a page had been sent when the run paused."""

    def before(frame: Frame) -> bool:
        if "event" in frame and frame["event"] == "on_pending_action":
            return frame["data"]["actionId"] != pause.request.action_id
        return True

    then = Steps().read(takewhile(before, state.frames))
    begun = set(then.places.values())
    indexed = ((int(part.id.rpartition(":")[2]), part) for part in parts_so_far(state, Steps().read(state.frames)))
    return [replace(part, result=None) if at in then.unclosed else part for at, part in indexed if at in begun]
