"""`check_background_task`: a parent's way to list, poll and control its conversation's tasks."""

from dataclasses import dataclass
from typing import get_args

from turnlane.agent.execution import BuiltIn, Execution, LoadedAgent
from turnlane.domain.base import Json, canonical, digest, present
from turnlane.domain.messages import ToolResult, ToolSpec
from turnlane.domain.run.records import ToolFinished
from turnlane.domain.run.state import RunState
from turnlane.domain.run.work import ToolStep
from turnlane.runs.log import RunLog
from turnlane.schemas.subagents import CommandAction
from turnlane.store.kinds.conversations import Conversation
from turnlane.store.kinds.runs import Decision
from turnlane.store.kinds.tasks import Command, Task
from turnlane.store.rows import Change
from turnlane.subagents import controls, tasks

SPEC = ToolSpec(
    name="check_background_task",
    description="Without an id, list your background tasks. With one, `poll` it, which gives its result once; `cancel` "
    "it; or send a subagent a `message`: at once (`interrupt`), after its next tool calls (`steer`) or when it has "
    "answered (`queue`). `cancel_message` withdraws a waiting message by its `control_id`.",
    parameters={
        "type": "object",
        "properties": {
            "background_task_id": {"type": "string", "maxLength": 256},
            "action": {"type": "string", "enum": ["poll", *get_args(CommandAction)]},
            "message": {"type": "string", "maxLength": 65_536},
            "control_id": {"type": "string", "maxLength": 256},
        },
    },
)
REFUSALS = {"task_not_running": "not_running", "control_not_found": "control_not_found"}
FAILURES = ("invalid", "not_found")

Answer = tuple[Json, list[Change]]


def add_tools(execution: Execution, agent: LoadedAgent) -> None:
    async def invoke(args: Json, step: ToolStep) -> ToolResult:
        check = TaskCheck(execution, step, args)

        def decide(state: RunState) -> Decision:
            reply, changes = check.answer()
            result = ToolResult(output=canonical(reply), status="error" if reply.get("status") in FAILURES else "ok")
            return [ToolFinished(key=step.key, result=result), *changes]

        return execution.journal.conclude(step, decide)

    agent.add(BuiltIn(SPEC, invoke))


@dataclass
class TaskCheck:
    """One call to the tool."""

    execution: Execution
    step: ToolStep
    args: Json

    def answer(self) -> Answer:
        runtime, task_id = self.execution.runtime, self.args.get("background_task_id")
        pk = Conversation.partition(self.execution.principal.owner, self.execution.state.plan.conversation_id)
        polling = self.args.get("action", "poll") == "poll"
        if not task_id and polling:
            listed = tasks.newest(runtime, pk, tasks.MAX_LISTED + 1)
            partial = present(partial=len(listed) > tasks.MAX_LISTED or None)
            return {"tasks": [_summary(task) for task in listed[: tasks.MAX_LISTED]]} | partial, []
        if not task_id:
            return {"status": "invalid", "message": "That action needs a background_task_id."}, []
        if not (task := tasks.find(runtime, pk, task_id)):
            message = "This conversation has no such task. Omit the id to list them."
            return {"background_task_id": task_id, "status": "not_found", "message": message}, []
        log = RunLog.open(runtime, task.id)
        return self._poll(task, log.state) if polling else self._command(task, log)

    def _poll(self, task: Task, child: RunState) -> Answer:
        if task.collectable:
            claimed = task.but(claimed_by=self.execution.state.id)
            return _summary(claimed) | tasks.outcome(child), [claimed]
        if task.claimed_by:
            return _summary(task) | {"status": "claimed", "message": "You have been given this result already."}, []
        if child.ended and child.ended.status == "aborted":
            return _summary(task.but(status="cancelled")), []
        calls = f"{len(child.work.attempts)} model calls and {len(child.work.tools)} tool calls so far"
        detail = "waiting for a person's decision" if child.pause else calls
        return _summary(task) | {"progress_detail": detail, "pending_controls": len(child.steering.waiting)}, []

    def _command(self, task: Task, log: RunLog) -> Answer:
        command = Command(
            invocation_id=f"call_{digest(self.execution.state.id, self.step.key)[:32]}",
            action=self.args["action"],
            message=self.args.get("message"),
            control_id=self.args.get("control_id"),
        )
        if problem := controls.problem_with(command):
            return _summary(task) | {"status": "invalid", "message": problem}, []
        try:
            changes = log.changes(controls.carry_out(log, command))
        except controls.Refused as refused:
            return _summary(task) | {"status": REFUSALS.get(refused.reason, "invalid"), "message": refused.message}, []
        if command.action == "cancel":
            return _summary(task.but(status="cancelled")), changes
        return _summary(task) | {"status": "accepted", "control_id": controls.control_id(command)}, changes


def _summary(task: Task) -> Json:
    return task.describe() | present(
        progress=int(task.status != "running"),
        result_available=task.collectable or None,
        result_claimed=task.claimed_by is not None or None,
    )
