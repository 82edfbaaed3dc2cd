"""The worker: fence the run, execute its program, and store how that ended.

A built-in agent's step goes on through `team.py` to `graph.py`, whose `model` node is `context/prompts.py` and
`model_calls.py`, and whose `tools` node is `tool_calls.py`.
"""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from typing import Any
from weakref import finalize

from turnlane.agent.built_ins.background import DetachedCall
from turnlane.agent.execution import Execution, Program, RequestRefused, Waiting
from turnlane.agent.journal import Journal, Released
from turnlane.agent.loading import AgentLoader
from turnlane.agent.providers import Models
from turnlane.agent.team import TeamProgram
from turnlane.agent.tools.toolbox import Toolbox
from turnlane.domain.base import Json
from turnlane.domain.errors import Forbidden, Invalid, NotFound, RunFailure
from turnlane.domain.run.pauses import Request
from turnlane.domain.run.records import Ended, Failure, Paused, Pins, Yielded
from turnlane.domain.run.state import RunState
from turnlane.domain.run.trace_context import caused_by
from turnlane.events import notices, outcomes
from turnlane.runs import leases, sign_ins, titles
from turnlane.runs.log import DAMAGED, RunLog
from turnlane.runs.pauses import next_pause, pausing, repeated_pause
from turnlane.store.kinds.runs import Decision
from turnlane.store.rows import Erased
from turnlane.telemetry import logger
from turnlane.wiring import Runtime

# Over a run's whole life. The state machine gives up sooner, at five in a row.
MAX_CRASHES = 8
# Each segment costs about 7 of the 25,000 events that an execution's history can hold, and each retry about 4.
MAX_SEGMENTS = 500
CANCEL_GRACE_SECONDS = 0.25
# What a run's model calls are billed as, by its origin. Any other's are a `message`.
CONTEXTS = {"subagent": "subagent", "title": "title"}


@dataclass
class Engine:
    """An event loop, with the connections that belong to it. It stays warm from one invocation to the next."""

    loop: asyncio.AbstractEventLoop
    models: Models
    toolbox: Toolbox


def execute(runtime: Runtime, event: Json, context: Any) -> Json:
    """Returns the outcome for the state machine: `ended`, `yielded` to another worker, or `released`."""
    now, remaining = runtime.clock.now(), context.get_remaining_time_in_millis()
    number, deadline = event["execution"], now + remaining
    try:
        journal = Journal(log := RunLog.open(runtime, event["runId"], detail="whole"))
        with leases.kept(log, number, deadline):
            if journal.fence(number, deadline, event.get("driver")):
                halfway = now + remaining // 2
                _work(journal, min(halfway, log.run.express_until or halfway), event.get("baseUrl"))
        handed_over = leases.hand_over(log, number, journal.token)
    except Erased:
        return {"outcome": "released"}
    outcome = "released" if handed_over else _outcome(journal)
    logger.info("segment over", extra={"runId": event["runId"], "outcome": outcome})
    return {"outcome": outcome, "fence": journal.token}


def _work(journal: Journal, yield_at: int, base_url: str | None) -> None:
    runtime = journal.log.runtime
    with _engine(runtime) as engine, titles.beside(runtime, journal.state):
        execution = Execution(runtime, journal, engine.models, engine.toolbox, yield_at, base_url)
        with caused_by(execution.traceparent()):
            engine.loop.run_until_complete(_supervise(execution))


def _outcome(journal: Journal) -> str:
    return "ended" if journal.state.ended else "yielded" if journal.yielded else "released"


@contextmanager
def _engine(runtime: Runtime) -> Iterator[Engine]:
    idle: list[Engine] = runtime.warm.setdefault(Engine, [])
    try:
        engine = idle.pop()
    except IndexError:
        engine = Engine(asyncio.new_event_loop(), Models(runtime), Toolbox(runtime))
        finalize(engine, engine.loop.close).atexit = False
    yield engine
    idle.append(engine)


async def _supervise(execution: Execution) -> None:
    """Run the program until it is done or the run is taken away, which cancels its model streams and its tools."""
    tasks = [asyncio.create_task(_perform(execution)), asyncio.create_task(execution.journal.watch())]
    done, running = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    execution.journal.stopped.set()
    for task in running:
        task.cancel()
    await asyncio.wait(tasks, timeout=CANCEL_GRACE_SECONDS)
    execution.journal.count_unstored()
    for task in done:
        task.result()


async def _perform(execution: Execution) -> None:
    """Any other exception fails the invocation, and the state machine tries again with a new fence."""
    journal = execution.journal
    with suppress(Released):
        try:
            _check_bounds(journal.log)
            async with _open_program(execution) as program:
                while not execution.state.ended:
                    await program.advance()
                    _refuse_unread_cut(execution.state)
                    journal.decide(_continue_or_end)
        except Waiting as waiting:
            if requests := waiting.requests:
                pins = execution.versions.new_pins()
                journal.decide(lambda state: _pause(journal.log, requests, pins))
            else:
                journal.commit(Yielded())
        except (RunFailure, Forbidden, Invalid, NotFound) as failure:
            error = Failure(code=failure.code, message=failure.message)
            if isinstance(failure, RequestRefused) and journal.state.pauses:
                journal.decide(lambda state: _pause_again(journal.log, error))
            else:
                journal.commit(Ended(status="error", error=error))


@asynccontextmanager
async def _open_program(execution: Execution) -> AsyncIterator[Program]:
    state = execution.state
    context = CONTEXTS.get(state.plan.origin, "message")
    async with AgentLoader(execution) as loader:
        if state.envelope.payload.tool_call:
            yield DetachedCall(execution, loader.load)
        elif (request := state.envelope.payload.graph) and request.action == "describe":
            from turnlane.agent.user_graph.description import Description

            yield Description(execution)
        elif (agent := execution.versions.definition(state.accepted.selection)).graph:
            from turnlane.agent.user_graph.assignment import GraphAssignment
            from turnlane.agent.user_graph.program import UserGraph

            agent_id = state.accepted.selection.agent_id
            yield UserGraph(GraphAssignment(execution, agent_id, agent, context, execution.run_caps))
        else:
            yield TeamProgram(loader, context)


def _pause(log: RunLog, requests: list[Request], pins: Pins) -> Decision:
    if not (paused := next_pause(log, requests, pins)) or (waits := sign_ins.awaiting(log, paused)) is None:
        return [Yielded()]
    return [*pausing(log, paused), *waits, *_announcements(log, paused)]


def _pause_again(log: RunLog, refusal: Failure) -> Decision:
    paused = repeated_pause(log, refusal)
    return [*pausing(log, paused), *_announcements(log, paused)]


def _announcements(log: RunLog, paused: Paused) -> Decision:
    return [*notices.announce_pause(log.runtime, log.run, paused), *outcomes.paused(log)]


def _continue_or_end(state: RunState) -> Decision:
    """One write either takes the waiting steers into another round or ends the run, so no steer falls between."""
    return state.steering.claim(f"{state.steering.continuations + 1}/steers", "end") or [Ended(status="complete")]


def _refuse_unread_cut(state: RunState) -> None:
    """Whoever reads a reply sees that it is marked as cut. Where only the run's outcome is read, that has to say so."""
    if state.plan.origin not in ("user", "completion") and state.cut:
        raise state.cut.failure()


def _check_bounds(log: RunLog) -> None:
    state = log.state
    if log.damaged:
        raise RunFailure(DAMAGED.code, DAMAGED.message)
    if sum(not attempt.released for attempt in state.attempts[:-1]) >= MAX_CRASHES:
        raise RunFailure("worker_failed", "The run's worker failed repeatedly.")
    if len(state.attempts) > MAX_SEGMENTS:
        raise RunFailure("run_too_long", f"The run did not finish within {MAX_SEGMENTS} workers' time.")
