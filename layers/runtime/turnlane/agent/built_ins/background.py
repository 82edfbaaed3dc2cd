"""Work that a turn does not wait for: launching it, and the whole program of a background tool's run."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from turnlane.agent.approvals import approver_of, terms_of
from turnlane.agent.execution import Execution, LoadAgent, LoadedAgent
from turnlane.agent.tool_calls import call_tool, step_for_code
from turnlane.agent.tools.contract import Detachable, Tool, ToolContext
from turnlane.billing import reservations
from turnlane.conversations.tree import get_conversation
from turnlane.domain.base import Json, canonical
from turnlane.domain.errors import Conflict, Limited, NotFound, RunFailure
from turnlane.domain.messages import ToolCall, ToolResult
from turnlane.domain.money import Cap
from turnlane.domain.run.envelope import TurnInput
from turnlane.domain.run.evidence import matches
from turnlane.domain.run.records import ToolFinished, ToolStarted
from turnlane.domain.run.state import RunState
from turnlane.domain.run.work import ToolStep
from turnlane.store.kinds.runs import Decision
from turnlane.subagents import tasks
from turnlane.subagents.tasks import DETACHED_CALL, Assignment

FLAG = "run_in_background"
CHOICE = {"type": "boolean", "description": "True by default: you get a task id now, and the result later."}
# Their clients hear only the turns that they send.
PULLING_PROTOCOLS = ("chat.completions", "responses", "ai-sdk", "ag-ui")
LAUNCHED = "Started. You will be woken with the result, so there is no need to poll or to wait."


def can_be_woken(state: RunState, agent: LoadedAgent) -> bool:
    """Whether a later turn could bring the agent a result.

    A subagent is over once it has answered, and so is a request that waits for its reply. What a hidden agent starts
    must not surface in the conversation.
    """
    answers_once = agent.scope or state.plan.origin == "subagent" or state.envelope.protocol in PULLING_PROTOCOLS
    return agent.visible and not answers_once


def add_tools(execution: Execution, agent: LoadedAgent) -> bool:
    """Let the agent's `run_in_background` tools detach, and say whether any can."""
    chosen = (
        agent.tools.get(name) for name, options in agent.definition.tool_options.items() if options.run_in_background
    )
    tools = [tool for tool in chosen if isinstance(tool, Tool)] if can_be_woken(execution.state, agent) else []
    agent.add(*(_detachable(execution, agent, tool) for tool in tools))
    return bool(tools)


def launch(
    execution: Execution, assignment: Assignment, edited: ToolCall | None = None, caps: Sequence[Cap] = ()
) -> ToolResult:
    """The call's result, the wake-up and the child's run are one write, so no crash can separate them.

    The child spends from `caps`.
    """
    step = assignment.step
    shared = {cap.agent_id: reservations.budget_id(execution.state, cap.agent_id) for cap in caps}
    assignment = replace(assignment, budget_id=shared.pop("", None), member_budget_id=next(iter(shared.values()), None))

    def decide(state: RunState) -> Decision:
        try:
            task, changes = tasks.launch(execution.runtime, state, assignment)
        except (Conflict, Limited, NotFound) as refused:
            return [ToolFinished(key=step.key, result=refusal(step, refused.message))]
        handle = ToolResult(status="launched", output=canonical(task.describe() | {"message": LAUNCHED}))
        started, finished = ToolStarted(key=step.key, edited=edited), ToolFinished(key=step.key, result=handle)
        return [started, finished, *(item for cap in caps for item in reservations.share(state, cap)), *changes]

    return execution.journal.conclude(step, decide)


def refusal(step: ToolStep, message: str) -> ToolResult:
    refused = {"status": "rejected", "tool": step.call.name, "message": message}
    return ToolResult(status="rejected", output=canonical(refused))


def _detachable(execution: Execution, agent: LoadedAgent, tool: Tool) -> Detachable:
    def own(args: Json) -> Json:
        return {name: value for name, value in args.items() if name != FLAG}

    async def invoke(args: Json, context: ToolContext) -> ToolResult:
        return await tool.invoke(own(args), context)

    def detach(call: ToolCall, step: ToolStep) -> ToolResult | None:
        """A turn waits for its expected action, because a launch proves nothing."""
        assert isinstance(call.args, dict)
        expected = execution.state.plan.expected_action
        if call.args.get(FLAG) is False or (expected and matches(expected, call)):
            return None
        event = execution.state.envelope.payload.event
        payload = TurnInput(tool_call=call.but(args=own(call.args)), tool_terms=terms_of(tool.policy), event=event)
        payload = payload.but(tool_approved_by=approver_of(execution.state, step))
        return launch(execution, Assignment(step, agent.selection, payload), None if call == step.call else call)

    parameters = tool.spec.parameters | {"properties": tool.spec.parameters.get("properties", {}) | {FLAG: CHOICE}}
    return Detachable(tool.spec.but(parameters=parameters), tool.policy, invoke, detach)


@dataclass
class DetachedCall:
    """One journalled tool call, so a crash repeats it only if the tool is idempotent."""

    execution: Execution
    load: LoadAgent

    async def advance(self) -> None:
        execution = self.execution
        call = execution.state.envelope.payload.tool_call
        assert call and isinstance(call.args, dict)
        _act_for_parent(execution)
        agent = await self.load(execution.state.accepted.selection, context="subagent")
        if isinstance(tool := agent.tools.get(call.name), Tool) and tool.policy.approval != "deny":
            # Any approval was given before the launch, and a deployment may have come since.
            if execution.state.envelope.payload.tool_terms not in (None, terms_of(tool.policy)):
                _refuse_unless_begun(execution)
            agent.add(replace(tool, policy=tool.policy.model_copy(update={"approval": "allow"})))
        result = await call_tool(execution, agent, step_for_code(execution, DETACHED_CALL, call.name, call.args))
        if result.failed:
            raise RunFailure("tool_failed", result.output[: tasks.MAX_ERROR])


def _refuse_unless_begun(execution: Execution) -> None:
    step = execution.state.work.tools.get(DETACHED_CALL)
    if step is None or step.started_at is None:
        message = "The tool or its approval rule changed after the launch, so it did not run. Call it again."
        raise RunFailure("tool_failed", message)


def _act_for_parent(execution: Execution) -> None:
    """The tool is told of the conversation and the actor that called it, not of the thread that only carries it."""
    runtime, principal = execution.runtime, execution.principal
    try:
        lineage = get_conversation(runtime, principal, execution.state.plan.conversation_id).lineage
        assert lineage
        parent = get_conversation(runtime, principal, lineage.parent_id)
    except NotFound as gone:
        raise RunFailure(gone.code, gone.message) from None
    execution.facts = replace(
        execution.facts,
        conversation_id=parent.id,
        message_id=lineage.parent_message_id,
        actor_id=parent.binding.actor_id if parent.binding else None,
    )
