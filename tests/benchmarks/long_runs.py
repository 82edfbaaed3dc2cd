"""What a long run costs to make and to look at, and what real turns cost to delete."""

from statistics import median

from tests.benchmarks import prices
from tests.benchmarks.processes import PATIENCE
from tests.benchmarks.real_turn import REAL
from tests.benchmarks.report import Result, show
from tests.support.world import sse
from turnlane.store.kinds.conversations import Conversation, Turn
from turnlane.store.kinds.runs import Entry

SHORT, LONG = 20, 1000
ROUNDS = 3
# How many frames a client that resumes has missed.
MISSED = 3
TURNS = 10
# Each gives the text and the fields of a request for so many steps. A model call is one, and its tool call another.
KINDS = {
    "user's graph": lambda steps: ("Count.", {"agent_id": "countdown", "graphInput": {"left": steps}}),
    "built-in agent": lambda steps: (f"[rounds={steps // 2} result=100] Look.", {"agent_id": "persistent"}),
}


def long_runs(rig, peers):
    """Short and long runs are taken in turn, after one that warms the functions. Each figure is a median."""
    user, rows = rig.user(), []
    for kind, request in KINDS.items():
        _run(rig, user, *request(SHORT))
        runs = {SHORT: [], LONG: []}
        for steps in (SHORT, SHORT, LONG) * ROUNDS:
            runs[steps].append(_run(rig, user, *request(steps)))
        short_ms, cpu_ms = (median(cpu_ms for _, cpu_ms in each) for each in runs.values())
        rows.append((f"CPU ms, {kind}", short_ms, cpu_ms))
        yield Result(f"CPU of a run of {LONG:,} steps against one of {SHORT}, {kind}", cpu_ms / short_ms, at_most=55)
        few, many = (_looks(rig, each[-1][0]) for each in runs.values())
        rows += [(f"Read units, {look}, {kind}", few[look], many[look]) for look in many]
        for look, units in many.items():
            yield Result(f"Read units of {look}, {LONG:,} steps, {kind}", units, at_most=few[look])
    show("A short run and a long one.", ("", f"{SHORT} steps", f"{LONG:,} steps"), rows)


def _run(rig, user, text, fields):
    with rig.recording() as usage:
        turn = user.start(text, **fields)
        rig.stack.idle(10 * PATIENCE)
    assert turn.run()["status"] == "complete"
    return turn, usage.cpu_ms


def _looks(rig, turn):
    """The read units of each way to look at a run that has just settled."""
    user, frames = turn.user, turn.frames()
    after = max(1, len(frames) - MISSED)

    def poll():
        assert user.get(f"/api/runs/{turn.run_id}/frames", after=after)["frames"] == frames[after:]

    def resume():
        path = f"/api/agents/chat/stream/{turn.run_id}"
        with user.stream("GET", path, headers={"Last-Event-ID": str(after)}) as response:
            assert list(sse(response)) == frames[after:]

    def subscribe():
        socket.send("subscribe", runId=turn.run_id, after=after)
        socket.frames(until=lambda frame: frame["seq"] == len(frames), after=after)

    units = {}
    looks = {"`GET /api/runs/:id`": turn.run, "a poll": poll, "an SSE resume": resume, "a WebSocket resume": subscribe}
    with user.socket() as socket:
        for name, look in looks.items():
            with rig.recording() as usage:
                look()
            units[name] = usage.reads()
    return units


def deletion(rig, peers):
    """Conversations of real turns that a WebSocket heard. Each pays once for the state machine, whatever its length."""
    user = rig.user()
    with rig.recording():
        user.ok("DELETE", f"/api/convos/{user.start('Warm up.', agent_id='reference').conversation_id}")
    usages = {turns: _deleting(rig, turns) for turns in (1, TURNS)}
    # What is no longer stored is not counted as a saving.
    bills = [
        {
            item: 1000 * max(0, dollars) / turns
            for item, dollars in prices.turn_bill(usage, rig.stack.template, 0).items()
        }
        for turns, usage in usages.items()
    ]
    rows = [("Write units", *(usage.writes() for usage in usages.values()))]
    rows += [(f"$ per 1,000 turns: {item}", *(bill[item] for bill in bills)) for item in bills[0] if bills[0][item]]
    show("Deleting a conversation of real turns.", ("", "1 turn", f"{TURNS} turns"), rows)
    for length, bill in zip(("one turn", f"{TURNS} turns"), bills, strict=True):
        yield Result(f"Deleting conversations of {length}, per 1,000 real turns, $", sum(bill.values()), at_most=0.15)


def _deleting(rig, turns):
    user = rig.user()
    with rig.recording(), user.socket() as socket:
        turn = user.start(REAL + rig.prose.take(1000 - len(REAL)), agent_id="reference")
        socket.send("subscribe", runId=turn.run_id)
        socket.frames()
    _repeat(rig, turn, turns)
    with rig.recording() as usage:
        deletion_id = user.ok("DELETE", f"/api/convos/{turn.conversation_id}")["id"]
    receipt = user.get(f"/api/deletions/{deletion_id}")
    assert (receipt["status"], receipt["counts"]["runs"]) == ("complete", turns), receipt
    return usage


def _repeat(rig, first, turns):
    """Store copies of a conversation's first turn and of its run, up to that number."""
    table = rig.stack.runtime.table
    *entries, run = (each.read() for each in Entry.since(table, first.run_id, 0))
    turn = Turn.find(table, Conversation.partition(run.principal.owner, run.conversation_id), 1)
    for number in range(2, turns + 1):
        run_id = f"{run.id[:-8]}{number:08}"
        table.commit(turn.but(revision="", number=number, run_id=run_id), run.but(revision="", id=run_id))
        for entry in entries:
            table.commit(entry.but(revision="", run_id=run_id))
