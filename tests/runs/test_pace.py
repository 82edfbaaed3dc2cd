"""How often output is read, stored and looked for. A test takes the worker's part, or moves the time itself."""

import asyncio
from types import SimpleNamespace

import pytest

from tests.support.events import Source
from tests.support.model_server import Gate, hold, say
from tests.support.world import Turn, assemble, eventually
from turnlane.agent import model_calls
from turnlane.agent.intake import MOST_EVENTS, Intake
from turnlane.agent.journal import UNWATCHED_SECONDS, Journal
from turnlane.api.http import polling
from turnlane.domain.identity import Principal
from turnlane.domain.money import estimate_tokens
from turnlane.domain.run import pace
from turnlane.domain.run.envelope import Envelope, Selection, TurnInput
from turnlane.domain.run.records import Accepted, CallStarted, Delta, Ended, Subscribed, Watched
from turnlane.domain.run.state import RunState


class Log:
    """A run with one open call, in memory. What others have `added` is taken in at the next read or write."""

    def __init__(self, *, unwatched):
        principal = Principal.model_construct()
        envelope = Envelope(
            protocol="chat",
            request_id="r",
            received_at=0,
            principal=principal,
            payload=TurnInput(),
            unwatched=unwatched,
        )
        selection = Selection(agent_id="a", name="a")
        self.state, self.slots, self.added = RunState("run"), 0, []
        self.apply(Accepted(envelope=envelope, selection=selection, conversation_id="c", created_at=0))
        self.apply(CallStarted(key="k", agent_id="a", model="m"))

    def apply(self, record, at=0):
        self.state.apply(record, at)
        self.slots += 1

    def refresh(self):
        while self.added:
            self.apply(self.added.pop(0))

    def append(self, decide, **_):
        self.refresh()
        for record in (decision := decide(self.state)):
            self.apply(record)
        return bool(decision)

    def flush(self):
        pass


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=1000.0, monotonic=lambda: clock.now)
    for module in ("turnlane.agent.journal", "turnlane.api.http.polling"):
        monkeypatch.setattr(f"{module}.time", clock)
    return clock


class Writer(Journal):
    held = True

    def write_for(self, seconds, clock):
        """One character in each window."""
        until = clock.now + seconds
        while clock.now < until:
            self.stream("k", "text", "x")
            clock.now += pace.window(self.state)
            self.keep_up(clock.now)
        return self.state.work.calls["k"]


def test_the_window_widens_once_every_shown_call_is_under_way():
    log, windows = Log(unwatched=False), []
    log.apply(CallStarted(key="hidden", agent_id="a", model="m", visible=False))
    for _ in range(5):
        log.apply(Delta(key="k", text="x"))
        windows.append(pace.window(log.state))
    log.apply(CallStarted(key="beside", agent_id="a", model="m"))
    assert [*windows, pace.window(log.state)] == [0.1, 0.1, 0.1, 0.25, 0.25, 0.1]


def test_output_that_nobody_watches_is_stored_now_and_then_and_when_it_stalls(clock):
    journal = Writer(Log(unwatched=True))
    call = journal.write_for(20, clock)
    assert call.pieces == 1 + 20 // UNWATCHED_SECONDS and call.text != journal.so_far("k").text
    journal.keep_up(clock.now + pace.window(journal.state))
    assert call.text == journal.so_far("k").text


@pytest.mark.parametrize("joiner", [Watched(), Subscribed(connection_id="c", until=1)], ids=["SSE", "WebSocket"])
def test_a_late_joiner_has_everything_after_one_window_and_in_each_from_then_on(clock, joiner):
    journal = Writer(log := Log(unwatched=True))
    assert journal.write_for(1, clock).text == "x"
    log.added.append(joiner)
    for _ in range(5):
        assert journal.write_for(0.01, clock).text == journal.so_far("k").text


@pytest.mark.parametrize("unwatched", [False, True])
@pytest.mark.parametrize("seconds", [0.1, 0.6, 1.1, 5])
def test_a_worker_learns_of_an_abort_within_400_ms(clock, unwatched, seconds):
    journal = Writer(log := Log(unwatched=unwatched))
    journal.write_for(seconds, clock)
    log.added.append(Ended(status="aborted"))
    asked = clock.now
    while not log.state.ended:
        clock.now += pace.window(log.state)
        journal.keep_up(clock.now)
    assert clock.now - asked <= 0.4


@pytest.mark.parametrize("skew", [-3600, 0, 3600])
@pytest.mark.parametrize("joins_at", [0, 3.1, 3.24])
def test_a_stream_reads_in_step_with_the_worker_whatever_their_clocks_say(clock, skew, joins_at):
    log, began, due, lags, looks = Log(unwatched=False), clock.now, clock.now + 0.5, [], 0
    reader = polling.Polling(log, live=True)
    clock.now += joins_at
    while clock.now < began + 20:
        while due + 0.01 <= clock.now:
            log.apply(Delta(key="k", text="x"), round((due + skew) * 1000))
            lags += [clock.now - due] if looks else []
            due += pace.window(log.state) + 0.001
        clock.now, looks = clock.now + reader.pause(), looks + 1
    assert max(lags) < 0.045 and looks < len(lags) + 40


def test_a_request_that_is_not_streamed_looks_seldom_until_the_run_has_ended(clock):
    log, began, looks = Log(unwatched=True), clock.now, 0
    reader = polling.Polling(log, live=False)
    while clock.now < began + 20:
        log.apply(Delta(key="k", text="x"))
        clock.now, looks = clock.now + reader.pause(), looks + 1
    log.apply(Ended(status="complete"))
    assert looks < 75 and reader.pause() == polling.QUICKEST_POLL


def test_a_reader_takes_all_that_has_come_at_each_drain_and_a_fast_or_slow_one_is_not_held():
    async def scene():
        intake, arrived, taken = Intake(), asyncio.Queue(), []

        async def read():
            while True:
                taken.append(await arrived.get())
                await intake.wait()

        async def after(events, *, drain):
            for event in range(events):
                arrived.put_nowait(event)
            for _ in range(20):
                await asyncio.sleep(0)
            if drain:
                await intake.drain()
            return len(taken)

        reading = asyncio.create_task(read())
        assert [await after(10, drain=False), await after(0, drain=True), await after(5, drain=False)] == [1, 10, 11]
        assert await after(MOST_EVENTS, drain=True) + 7 == await after(7, drain=False)
        await intake.drain()
        assert await after(1, drain=True) + 7 == await after(7, drain=False)
        reading.cancel()

    asyncio.run(scene())


def test_a_paced_stream_is_read_to_its_end(world, user, monkeypatch):
    monkeypatch.setattr(model_calls, "UNPACED_SECONDS", 0)
    turn = user.start(world.model.script(say(text := "word " * 20, pace=0.005)))
    assert turn.finish()["responseMessage"]["text"] == assemble(turn.frames()) == text


def test_an_abort_bills_for_output_that_was_never_stored(world, user, monkeypatch):
    received, stream = [], Journal.stream
    monkeypatch.setattr(Journal, "_write_is_due", lambda *_: False)
    monkeypatch.setattr(Journal, "stream", lambda *given: (stream(*given), received.append(given[-1])))
    turn = user.start(world.model.script(hold(Gate(), say("Shown ", unstored := "x" * 400, "never"), after=2)))
    eventually(lambda: unstored in received)
    turn.abort()
    assert turn.finish()["responseMessage"]["text"] == "Shown "
    assert [entry["outputTokens"] for entry in turn.usage()] == [estimate_tokens(406)]


def test_streaming_an_events_run_brings_the_output_that_was_put_off(world, user, monkeypatch):
    monkeypatch.setattr(Journal, "_write_is_due", lambda self, now: self._streaming and pace.is_watched(self.state))
    Source(user).send(world.model.script(hold(gate := Gate(), say("First ", "second", "."), after=2)))
    gate.wait()
    (run,) = user.get("/api/runs")["runs"]
    eventually(lambda: assemble(user.get(f"/api/runs/{run['id']}/frames")["frames"]) == "First ")
    turn = Turn(user, run["id"], run["conversationId"])
    turn.until(lambda frame: assemble([frame]) == "second")
    gate.open()
    assert turn.finish()["responseMessage"]["text"] == "First second."
