"""`set_timer` and `cancel_timer`: the model's way to be woken later, in the same conversation."""

from collections.abc import Callable

from turnlane.agent.built_ins.background import can_be_woken
from turnlane.agent.execution import BuiltIn, Execution, LoadedAgent
from turnlane.domain.base import SECOND, Json, Model, digest, iso
from turnlane.domain.documents import validating
from turnlane.domain.errors import Conflict, Invalid
from turnlane.domain.messages import ToolResult, ToolSpec
from turnlane.domain.run.records import ToolFinished, ToolStarted
from turnlane.domain.run.state import RunState
from turnlane.domain.run.work import ToolStep
from turnlane.domain.times import LONGEST_DELAY, Moment
from turnlane.events import timers
from turnlane.store.kinds.runs import Decision
from turnlane.store.rows import Change

_NAME = {"type": "string", "pattern": r"\S", "maxLength": 128, "description": "A short name, such as reminder."}
SET = ToolSpec(
    name="set_timer",
    description="Be woken later in this conversation, with the name and the note. Give `seconds` or `at`, up to a "
    "year ahead. Setting a name again moves that timer. Do not wait for it: end your turn.",
    parameters={
        "type": "object",
        "properties": {
            "name": _NAME,
            "seconds": {"type": "number", "minimum": 0, "maximum": LONGEST_DELAY // SECOND},
            "at": {"anyOf": [{"type": "string"}, {"type": "integer"}], "description": "ISO 8601 with a zone."},
            "note": {"type": "string", "maxLength": 4000, "description": "What you will need to know then."},
        },
        "required": ["name"],
    },
)
CANCEL = ToolSpec(
    name="cancel_timer",
    description="Cancel a timer that was set in this conversation.",
    parameters={"type": "object", "properties": {"name": _NAME}, "required": ["name"]},
)


class _When(Model):
    seconds: float | None = None
    at: Moment | None = None


def add_tools(execution: Execution, agent: LoadedAgent) -> None:
    runtime = execution.runtime

    async def set_timer(args: Json, step: ToolStep) -> ToolResult:
        def change(state: RunState) -> tuple[str, list[Change]]:
            due_at, call_id = _due_at(args, runtime.clock.now()), digest(state.id, step.key)[:32]
            changes = timers.setting(runtime, state, call_id, args["name"], args.get("note", ""), due_at)
            return f"The timer {args['name']} is set for {iso(due_at)}.", changes

        return _once(execution, step, change)

    async def cancel_timer(args: Json, step: ToolStep) -> ToolResult:
        def change(state: RunState) -> tuple[str, list[Change]]:
            changes = timers.cancelling(runtime, state, args["name"])
            return f"The timer {args['name']} is {'cancelled' if changes else 'not set'}.", changes

        return _once(execution, step, change)

    if can_be_woken(execution.state, agent):
        tools = BuiltIn(SET, set_timer), BuiltIn(CANCEL, cancel_timer)
        agent.add(*(tool for tool in tools if tool.spec.name in agent.definition.tools))


def _due_at(args: Json, now: int) -> int:
    """A model that names a past time has most likely mistaken the date, so it is told the right one."""
    with validating():
        when = _When.model_validate(args)
    if when.seconds is not None and when.at is None:
        return now + round(when.seconds * SECOND)
    if when.at is None or when.seconds is not None:
        raise Invalid("INVALID_REQUEST", "Give either `seconds` or `at`.")
    if when.at < now:
        raise Invalid("INVALID_REQUEST", f"`at` is in the past. It is now {iso(now)}.")
    return when.at


def _once(execution: Execution, step: ToolStep, change: Callable[[RunState], tuple[str, list[Change]]]) -> ToolResult:
    def decide(state: RunState) -> Decision:
        output, changes = change(state)
        return [ToolStarted(key=step.key), ToolFinished(key=step.key, result=ToolResult(output=output)), *changes]

    try:
        return execution.journal.conclude(step, decide)
    except (Conflict, Invalid) as refusal:
        return ToolResult(status="error", output=refusal.message)
