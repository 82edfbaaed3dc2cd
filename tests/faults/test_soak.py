"""Many turns over many lanes, with workers killed at random. `--soak-turns 2000` is the full size."""

import gc
import random
import tracemalloc
from collections import Counter

import pytest

from tests.faults.replay import perform
from tests.faults.witness import watched_world
from tests.support.model_server import call

LANES = 50
KILL_RATE = 0.02
FATAL_CRASHES = 5
# Where memory that a function keeps would be allocated. The emulator and the test's servers rightly grow.
FUNCTIONS = [
    "turnlane",
    "langgraph",
    "langchain_core",
    "openai",
    "httpx2",
    "httpcore2",
    "fastapi",
    "starlette",
    "mangum",
]
# Python 3.11 hands a small dict's block of this size to the next dict, such as the emulator's, and tracemalloc goes on
# charging it to whoever had it first.
RECYCLED_BYTES = 120


def kept_by_functions():
    gc.collect()
    wanted = [tracemalloc.Filter(True, f"*/{package}/*") for package in FUNCTIONS]
    snapshot = tracemalloc.take_snapshot().filter_traces([*wanted, tracemalloc.Filter(False, "*/turnlane/local/*")])
    return sum(trace.size for trace in snapshot.traces if trace.size != RECYCLED_BYTES)


@pytest.mark.slow
@pytest.mark.timeout(3600)
def test_nothing_is_lost_doubled_reordered_or_stuck(tmp_path, pytestconfig, capsys):
    rounds = pytestconfig.getoption("soak_turns") // LANES
    dice, memory, unanswered = random.Random(1), [], []

    def choose(point):
        doomed = point.function == "WorkerFunction" and dice.random() < KILL_RATE
        return dice.choice(["die before", "die after"]) if doomed else None

    def act(play):
        model, lanes, sent = play.world.model, [None] * LANES, [[] for _ in range(LANES)]
        for number in range(rounds):
            for lane in range(LANES):
                sent[lane].append(text := model.script(call("lookup", query="x"), f"reply {number}"))
                lanes[lane] = play.start(text, conversationId=lanes[lane], onBusy="queue").conversation_id
            if number % 2 or number >= rounds - 4:
                play.world.stack.idle(600)
            if number == rounds - 4:
                tracemalloc.start()
            if number in (rounds - 3, rounds - 1):
                memory.append(kept_by_functions())
        tracemalloc.stop()
        play.expect(runs=rounds * LANES)

        def check():
            for conversation_id, texts in zip(lanes, sent, strict=True):
                messages = play.user.get(f"/api/messages/{conversation_id}")
                assert [message["text"] for message in messages[::2]] == texts
                for number, reply in enumerate(messages[1::2]):
                    if reply["text"] != f"reply {number}":
                        assert play.user.get(f"/api/runs/{reply['runId']}")["error"]["code"] == "worker_failed"
                        unanswered.append(reply["runId"])

        play.finally_(check)

    with watched_world(tmp_path) as world:
        killed = set(perform(world, act, choose).killed)
    deaths = Counter(worker.event.get("run", worker.event)["runId"] for worker in killed)
    growth = (memory[1] - memory[0]) / (2 * LANES)
    with capsys.disabled():
        print(f"\n{rounds * LANES} turns, {len(killed)} workers killed, {growth:.0f} bytes kept by functions per turn")
        print("Workers killed in each run that failed:", [deaths[run_id] for run_id in unanswered])
    assert all(deaths[run_id] >= FATAL_CRASHES for run_id in unanswered)
    assert killed and growth < 10_000
