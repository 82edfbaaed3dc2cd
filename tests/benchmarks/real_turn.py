"""The real turn: the reference turn with a reply as a hosted model gives it, for each way of listening."""

import json
import time
from bisect import bisect_right
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import accumulate
from statistics import median, quantiles

from tests.benchmarks import prices, rivals
from tests.benchmarks.conversation import Conversation
from tests.benchmarks.model import CHUNK
from tests.benchmarks.processes import PATIENCE
from tests.benchmarks.report import Result, show
from tests.benchmarks.rig import Usage
from tests.support.events import Source, event
from tests.support.world import assemble
from turnlane.domain.base import MINUTE

REPLY, SECONDS = 5000, 20
REAL = f"[reply={REPLY} seconds={SECONDS}] "
# It takes every path that the real turn takes, so nothing is imported or started while that is measured.
WARM_UP = "[reply=250 seconds=1] "
CLIENTS = 4
COMPLETIONS = "/api/agents/v1/chat/completions"


class Listener:
    """Notes when each piece of the reply arrives, and counts every byte."""

    def __init__(self):
        self.arrivals, self.bytes = [], 0

    def hear(self, text):
        if text:
            self.arrivals.append((time.monotonic(), len(text)))

    def events(self, response):
        for line in response.raise_for_status().iter_lines():
            self.bytes += len(line.encode()) + 1
            if line.startswith("data: {"):
                yield json.loads(line[6:])

    def lags(self, sent):
        """Seconds from when the model sent each chunk until the client had it."""
        heard = list(accumulate(length for _, length in self.arrivals))
        assert heard[-1] == REPLY, f"the client heard {heard[-1]} characters"
        return [self.arrivals[bisect_right(heard, number * CHUNK)][0] - at for number, at in enumerate(sent)]


def over_websocket(conversation, text, listener):
    run_id = conversation.user.start(text, agent_id=conversation.agent, conversationId=conversation.id).run_id
    frames = []
    while not any(frame.get("final") for frame in frames):
        raw = conversation.socket.connection.recv(PATIENCE, decode=False)
        listener.bytes += len(raw)
        frames = message["frames"] if (message := json.loads(raw))["runId"] == run_id else []
        listener.hear(assemble(frames))


def over_sse(conversation, text, listener):
    turn = conversation.user.start(text, agent_id="reference", conversationId=conversation.id)
    with conversation.user.stream("GET", f"/api/agents/chat/stream/{turn.run_id}") as response:
        for frame in listener.events(response):
            listener.hear(assemble([frame]))


def streamed_completion(conversation, text, listener):
    with conversation.user.stream("POST", COMPLETIONS, _completion(text) | {"stream": True}) as response:
        for chunk in listener.events(response):
            listener.hear("".join(choice["delta"].get("content") or "" for choice in chunk["choices"]))


def whole_completion(conversation, text, listener):
    listener.bytes = len(conversation.user.post(COMPLETIONS, _completion(text)).raise_for_status().content)


def fired_event(conversation, text, listener):
    listener.bytes = len(Source(conversation.user).post(event(text, agent="reference")).raise_for_status().content)


def _completion(text):
    return {"model": "reference", "messages": [{"role": "user", "content": text}]}


@dataclass(frozen=True)
class Way:
    """`cpu_share` is the target against Aegra, and `dollars` that for 1,000 turns."""

    label: str
    take: Callable
    cpu_share: float | None
    dollars: float | None
    agent: str = "reference"


WAYS = {
    "socket": Way("WebSocket", over_websocket, 0.4, 0.5),
    "sse": Way("SSE", over_sse, 0.5, 0.6),
    "streamed": Way("Chat Completions, streamed", streamed_completion, 0.5, 0.6),
    "event": Way("nobody listening, an event", fired_event, 0.25, 0.4),
    "whole": Way("nobody listening, a completion not streamed", whole_completion, 0.25, 0.4),
    "graph": Way("WebSocket, a user's graph", over_websocket, None, None, "graph"),
}


@dataclass(frozen=True)
class Taken:
    usage: Usage
    lags: list[float]
    end_lag: float


def real_turn(rig, peers, ways=WAYS, rounds=3):
    """Each round takes our turns and then Aegra's, whose figure is the better of one client and four."""
    ours, alone, crowded = {WAYS[name]: [] for name in ways}, [], []
    with ExitStack() as cleanup:
        aegra = peers and cleanup.enter_context(rivals.aegra(rig, crash_recovery=True))
        for _ in range(rounds):
            for way, turns in ours.items():
                turns.append(_take(rig, way))
            if aegra:
                alone.append(aegra.load(1, REAL, REPLY, turns=1).server_ms)
                crowded.append(aegra.load(CLIENTS, REAL, REPLY, turns=1).server_ms)
    server = min(median(alone), median(crowded)) if peers else None
    bills = {way: prices.turn_bill(turns[-1].usage, rig.stack.template, SECONDS) for way, turns in ours.items()}
    _show(ours, bills)
    for way, turns in ours.items():
        name = f"The real turn, {way.label}"
        yield Result(f"{name}: CPU, ms", median(turn.usage.cpu_ms for turn in turns), server, way.cpu_share)
        yield Result(f"{name}: modelled bill per 1,000, $", 1000 * sum(bills[way].values()), at_most=way.dollars)
        yield Result(f"{name}: Step Functions per 1,000, $", 1000 * bills[way]["Step Functions"])
        if lags := [1000 * lag for turn in turns for lag in turn.lags]:
            yield Result(f"{name}: a chunk's lag, 95th percentile, ms", quantiles(lags, n=20)[-1], at_most=300)
            yield Result(f"{name}: the first chunk's lag, ms", 1000 * median(turn.lags[0] for turn in turns))
        if way.take is not fired_event:
            yield Result(f"{name}: last chunk to the end, ms", 1000 * median(turn.end_lag for turn in turns))


def _take(rig, way):
    """The third turn of a conversation, a minute after the one before."""
    with Conversation(rig, way.agent) as conversation:
        conversation.turn()
        if way.take is not over_websocket:
            conversation.close()
        for settings in (WARM_UP, REAL):
            rig.stack.clock.skipped += MINUTE
            rig.model_calls()
            with rig.recording() as usage:
                way.take(conversation, settings + rig.prose.take(1000 - len(settings)), listener := Listener())
                answered = time.monotonic()
    assert {run["status"] for run in conversation.user.get("/api/runs")["runs"]} == {"complete"}
    usage.client_bytes = listener.bytes
    sent = rig.model_calls()[-1]["sent"]
    return Taken(usage, listener.lags(sent) if listener.arrivals else [], answered - sent[-1])


def _show(ours, bills):
    usages = [turns[-1].usage for turns in ours.values()]
    functions = sorted({each.function for usage in usages for each in usage.invocations})
    rows = [
        ("Write units", *(usage.writes() for usage in usages)),
        ("Read units", *(usage.reads() for usage in usages)),
        ("AWS calls", *(len(usage.calls) for usage in usages)),
        ("Client bytes", *(usage.client_bytes for usage in usages)),
        ("CPU ms in each round", *(", ".join(f"{turn.usage.cpu_ms:.0f}" for turn in turns) for turns in ours.values())),
        *((f"CPU ms, {name}", *(usage.cpu_ms_of(name) for usage in usages)) for name in functions),
        *(
            (f"$ per 1,000: {item}", *(1000 * bill[item] for bill in bills.values()))
            for item in next(iter(bills.values()))
        ),
    ]
    show("The real turn.", ("", *(way.label for way in ours)), rows)
