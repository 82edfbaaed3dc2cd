"""Memory: facts about a user that outlast a conversation, and the tools that keep them."""

from collections.abc import Callable

from turnlane.agent.execution import BuiltIn, Execution, LoadedAgent
from turnlane.domain.base import Json, canonical
from turnlane.domain.errors import Invalid, NotFound, TooLarge
from turnlane.domain.messages import ToolResult, ToolSpec
from turnlane.domain.run.records import ToolFinished
from turnlane.domain.run.state import RunState
from turnlane.domain.run.work import ToolStep
from turnlane.store.kinds.conversations import Conversation
from turnlane.store.kinds.memories import KEY_PATTERN, Memories
from turnlane.store.kinds.runs import Decision

_KEY = {"type": "string", "pattern": f"^{KEY_PATTERN}$", "description": "A short name, such as home_city."}
SET = ToolSpec(
    name="set_memory",
    description="Remember a lasting fact about the user for later conversations. It replaces the key's value.",
    parameters={
        "type": "object",
        "properties": {"key": _KEY, "value": {"type": "string"}},
        "required": ["key", "value"],
    },
)
DELETE = ToolSpec(
    name="delete_memory",
    description="Forget something that you remember about the user.",
    parameters={"type": "object", "properties": {"key": _KEY}, "required": ["key"]},
)


def add_tools(execution: Execution, agent: LoadedAgent) -> None:
    async def remember(args: Json, step: ToolStep) -> ToolResult:
        key, value, now = args["key"], args["value"], execution.runtime.clock.now()
        if _is_temporary(execution):
            return ToolResult(status="rejected", output="Blocked: nothing is remembered from a temporary conversation.")
        done = _done(f"Remembered {key}.", type="update", key=key.lower(), value=value)
        return _change(execution, step, lambda memories: memories.remembering(key, value, now), done)

    async def forget(args: Json, step: ToolStep) -> ToolResult:
        done = _done(f"Forgot {args['key']}.", type="delete", key=args["key"].lower())
        return _change(execution, step, lambda memories: memories.forgetting(args["key"]), done)

    if agent.definition.memory:
        agent.add(BuiltIn(SET, remember), BuiltIn(DELETE, forget))


def recalled(execution: Execution, agent: LoadedAgent) -> str:
    entries = Memories.of(execution.runtime.table, execution.principal.owner).entries if agent.definition.memory else []
    facts = canonical({entry.key: entry.value for entry in entries})
    return f"What you remember about the user:\n{facts}" if entries else ""


def _done(output: str, **memory: str) -> ToolResult:
    return ToolResult(output=output, attachments=[{"type": "memory", "memory": memory}])


def _change(
    execution: Execution, step: ToolStep, change: Callable[[Memories], Memories], done: ToolResult
) -> ToolResult:
    def decide(state: RunState) -> Decision:
        memories = Memories.of(execution.runtime.table, execution.principal.owner)
        return [ToolFinished(key=step.key, result=done), change(memories)]

    try:
        return execution.journal.conclude(step, decide)
    except (Invalid, NotFound, TooLarge) as refusal:
        return ToolResult(status="error", output=refusal.message)


def _is_temporary(execution: Execution) -> bool:
    owner, conversation_id = execution.principal.owner, execution.state.plan.conversation_id
    conversation = Conversation.find(execution.runtime.table, owner, conversation_id)
    return conversation is not None and conversation.temporary
