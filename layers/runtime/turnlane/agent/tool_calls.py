"""Journalled tool calls: the intent is stored before each, and the result after.

The bytes of the files that a tool makes go to S3, and the log keeps only references to them.
"""

import asyncio
import base64
from collections.abc import Iterable
from dataclasses import replace
from itertools import count

from turnlane.agent.approvals import approver_of, review_call, standing_verdict
from turnlane.agent.callbacks import await_callback, callback_terms, is_awaited, open_callback
from turnlane.agent.elicitation import MOST_ROUNDS, continuation
from turnlane.agent.execution import BuiltIn, Execution, LoadedAgent, Waiting
from turnlane.agent.sign_ins import await_sign_in
from turnlane.agent.tools.contract import PENDING, AnswersNeeded, Detachable, SignInNeeded, Tool, ToolContext
from turnlane.agent.tools.results import argument_problem
from turnlane.conversations.files import holding
from turnlane.domain.base import Json, canonical, digest
from turnlane.domain.files import declared_type, plain_name
from turnlane.domain.messages import ToolCall, ToolResult
from turnlane.domain.run.callbacks import without_secrets
from turnlane.domain.run.records import CallbackPromised, ToolAsked, ToolFinished, ToolPutOff, ToolStarted
from turnlane.domain.run.work import ToolStep
from turnlane.store.kinds.files import File, artifact_id
from turnlane.subagents.tasks import DETACHED_CALL

UNKNOWN = ToolResult(
    status="unknown",
    output="Outcome unknown: the system failed while this call was running. It may or may not have taken effect, "
    "and it was not made again. Check before you repeat it.",
)
CANNOT_WAIT = ToolResult(
    status="rejected", output="Blocked: this tool answers by callback, which cannot be waited for here."
)
HOLDS_SECRET = ToolResult(
    status="rejected",
    output="Blocked: a callback URL is a secret, and a call's arguments are stored.",
)
ENDLESS_QUESTIONS = ToolResult(status="error", output=f"The MCP server still had questions after {MOST_ROUNDS} rounds.")
# Their rows are written with the result, and a transaction holds 100.
MAX_ARTIFACTS = 90


async def call_tools(execution: Execution, agent: LoadedAgent, steps: Iterable[ToolStep]) -> None:
    """Give each call a result, in parallel. Those that have to wait let the others finish, then pause together."""
    waiting: dict[str, Waiting] = {}

    async def call(step: ToolStep) -> None:
        try:
            await call_tool(execution, agent, step)
        except Waiting as wait:
            waiting[step.key] = wait

    steps = list(steps)
    tasks = [asyncio.create_task(call(step)) for step in steps]
    try:
        await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()
    if waiting:
        raise Waiting([request for step in steps if step.key in waiting for request in waiting[step.key].requests])


async def call_tool(execution: Execution, agent: LoadedAgent, step: ToolStep) -> ToolResult:
    """The call's stored result, making the call first if it has none."""
    if step.result:
        return step.result
    result, files = _store_artifacts(execution, step.key, await _outcome(execution, agent, step))
    return execution.journal.conclude(step, lambda state: [ToolFinished(key=step.key, result=result), *files])


async def _outcome(execution: Execution, agent: LoadedAgent, step: ToolStep) -> ToolResult:
    tool = agent.tools.get(step.call.name)
    verdict = standing_verdict(execution.state, tool, step)
    repeatable = isinstance(tool, BuiltIn) or bool(tool and tool.policy.idempotent)
    if is_awaited(execution, step, repeatable=repeatable):
        return await_callback(execution, step)
    if step.started_at is not None and not repeatable:
        return UNKNOWN
    if verdict and verdict.decision == "reject":
        return ToolResult(status="rejected", output=f"Blocked: {verdict.text or 'the call was rejected.'}")
    if verdict and verdict.decision == "respond":
        return ToolResult(status="responded", output=verdict.text)
    if tool is None or not _may_call(agent, step):
        return ToolResult(status="invalid", output=f"There is no tool named {step.call.name!r} that you can call.")
    call = step.call.but(args=verdict.arguments or {}) if verdict and verdict.decision == "edit" else step.call
    if isinstance(call.args, str):
        return ToolResult(status="invalid", output="The arguments must be one complete JSON object.")
    if problem := argument_problem(tool.spec, call.args):
        return ToolResult(status="invalid", output=problem)
    if isinstance(tool, BuiltIn):
        return await tool.invoke(call.args, step)
    if refusal := await review_call(execution, agent, tool, step, call):
        return refusal if step.started_at is None else UNKNOWN
    if isinstance(tool, Detachable) and step.author and not step.program and (launched := tool.launch(call, step)):
        return launched
    if step.author and execution.out_of_time:
        raise Waiting
    return await _invoke_in_rounds(execution, agent, tool, step, call, call.args)


async def _invoke_in_rounds(
    execution: Execution, agent: LoadedAgent, tool: Tool, step: ToolStep, call: ToolCall, args: Json
) -> ToolResult:
    """An MCP server may put a call off, which is then made again with what the server asked for."""
    while len(step.inquiries) <= MOST_ROUNDS:
        try:
            return await _invoke(execution, agent, tool, step, call, args)
        except SignInNeeded as needed:
            execution.journal.commit(ToolPutOff(key=step.key))
            refusal_to_wait = await_sign_in(execution, needed, can_wait=_can_wait(execution, step))
            return ToolResult(status="rejected", output=f"Blocked: {refusal_to_wait.message}")
        except AnswersNeeded as needed:
            execution.journal.commit(ToolPutOff(key=step.key, inquiry=needed.inquiry))
    return ENDLESS_QUESTIONS


def _may_call(agent: LoadedAgent, step: ToolStep) -> bool:
    """A program has the tools that it began with, less any that the agent has lost since."""
    if step.program and step.program.projection:
        return step.call.name in step.program.projection.within(agent.projection).code_execution
    return step.author is None or step.call.name in agent.projection.direct


async def _invoke(
    execution: Execution, agent: LoadedAgent, tool: Tool, step: ToolStep, call: ToolCall, args: Json
) -> ToolResult:
    if callback_terms(tool.policy) and not _can_wait(execution, step):
        return CANNOT_WAIT
    answers = continuation(execution, step, can_wait=_can_wait(execution, step))
    callback_url = open_callback(execution, tool.policy, step)
    execution.journal.commit(ToolStarted(key=step.key, edited=None if call == step.call else call))
    result = await tool.invoke(args, replace(_context(execution, agent, step, callback_url), continuation=answers))
    if result is not PENDING:
        return result
    execution.journal.commit(CallbackPromised(key=step.key))
    return await_callback(execution, step)


def _can_wait(execution: Execution, step: ToolStep) -> bool:
    """A Python tool that makes a call cannot be put aside, and taken up again by another worker."""
    return execution.state.plan.can_pause and (step.author is not None or step.key == DETACHED_CALL)


def _context(execution: Execution, agent: LoadedAgent, step: ToolStep, callback_url: str | None) -> ToolContext:
    numbers = count()

    async def call_from_code(name: str, args: Json) -> ToolResult:
        if name not in agent.projection.code_execution or not isinstance(agent.tools.get(name), Tool):
            return ToolResult(status="invalid", output=f"There is no tool named {name!r} that code may call.")
        if callback_url and without_secrets(text := canonical(args)) != text:
            return HOLDS_SECRET
        key = f"{step.key}>{next(numbers)}.{digest(name, args)[:8]}"
        return await call_tool(execution, agent, step_for_code(execution, key, name, args))

    return ToolContext(
        **vars(replace(execution.facts_for(agent.definition), traceparent=execution.traceparent(step.key))),
        idempotency_key=digest(execution.state.id, step.key)[:32],
        aborted=execution.journal.stopped,
        call_tool=call_from_code,
        approved_by=approver_of(execution.state, step),
        callback_url=callback_url,
    )


def step_for_code(execution: Execution, key: str, name: str, args: Json) -> ToolStep:
    """The step for a call that no model asked for: the one in the log, or else a new one."""
    if key not in execution.state.work.tools:
        execution.journal.commit(ToolAsked(key=key, call=ToolCall(id=key, name=name, args=args)))
    return execution.state.work.tools[key]


def _store_artifacts(execution: Execution, key: str, result: ToolResult) -> tuple[ToolResult, list[File]]:
    """The result with references in place of data, and the rows to commit with it."""
    made = [attachment for attachment in result.attachments if "data" in attachment]
    if not made:
        return result, []
    files = [_store(execution, f"{key}#{number}", artifact) for number, artifact in enumerate(made[:MAX_ARTIFACTS])]
    others = [attachment for attachment in result.attachments if "data" not in attachment]
    lost = f"\n[Only the first {MAX_ARTIFACTS} of these {len(made)} files were kept.]" if len(made) > len(files) else ""
    return result.but(
        output=result.output + lost, attachments=[*({**file.reference()} for file in files), *others]
    ), files


def _store(execution: Execution, key: str, artifact: Json) -> File:
    owner, conversation_id = execution.principal.owner, execution.state.plan.conversation_id
    data = base64.b64decode(artifact["data"])
    empty = File(
        owner=owner,
        id=artifact_id(owner, conversation_id, digest(execution.state.id, key)),
        filename=plain_name(artifact["filename"]),
        type=declared_type(artifact["filename"], artifact.get("type")),
        size=0,
        created_at=execution.runtime.clock.now(),
        status="pending",
        conversation_id=conversation_id,
    )
    file = holding(empty, data)
    execution.runtime.objects.put(file.content_name, data)
    return file
