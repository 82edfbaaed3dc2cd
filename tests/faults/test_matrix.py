"""Each scenario is recorded once, then replayed for each of its AWS calls and each way that the call can go wrong."""

import random
import time
import traceback
from contextlib import ExitStack

import pytest

from tests.faults.injection import faults_at
from tests.faults.replay import perform, scenarios
from tests.faults.witness import watched_world

SCENARIOS = scenarios()
SAMPLE = 1
# The checker scans all that is stored, so in one world each replay would be slower than the last.
REPLAYS_IN_A_WORLD = 15


@pytest.mark.timeout(3600)
@pytest.mark.parametrize("name", SCENARIOS)
def test_the_guarantees_hold_whatever_goes_wrong(name, tmp_path, pytestconfig, capsys):
    act, settings = SCENARIOS[name]
    whole = pytestconfig.getoption("faults") == "all"
    seconds = (pytestconfig.getoption("fault_seconds") or float("inf")) / len(SCENARIOS)
    with ExitStack() as worlds:
        world = worlds.enter_context(watched_world(tmp_path, settings))
        matrix = [(point, fault) for point in sorted(perform(world, act).points) for fault in faults_at(point)]
        random.Random(pytestconfig.getoption("fault_seed")).shuffle(matrix)
        deadline, struck, failures, spoiled = time.monotonic() + seconds, 0, [], False
        for number, (point, fault) in enumerate(matrix, 1):
            if spoiled or number % REPLAYS_IN_A_WORLD == 0:
                worlds.close()
                world, spoiled = worlds.enter_context(watched_world(tmp_path, settings)), False
            try:
                struck += perform(world, act, {point: fault}.get).struck
            except Exception:
                failures.append(f"{fault} at {point}\n{traceback.format_exc(-3)}")
                spoiled = True
            enough = struck and time.monotonic() > deadline if whole else struck >= SAMPLE
            if enough or len(failures) >= 5:
                break
    if whole:
        with capsys.disabled():
            print(f"\n{name}: {struck} of {len(matrix)} faults struck and were survived")
    assert not failures, "\n".join(failures)
    assert struck
