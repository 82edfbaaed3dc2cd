"""The last check before a tool runs: that this call, to this tool, has the approvals of then and of now.

The API takes an answer under the same rules, but a deployment can come between that and the call.
"""

from urllib.parse import urlsplit

from turnlane.agent.execution import BuiltIn, Execution, LoadedAgent, Waiting
from turnlane.agent.tools import conditions
from turnlane.agent.tools.contract import Tool
from turnlane.agent.tools.results import argument_problem
from turnlane.domain.base import digest
from turnlane.domain.config import Approval, CallPolicy
from turnlane.domain.messages import ToolCall, ToolResult
from turnlane.domain.run.pauses import Request, lets_requester_edit, narrowed, roles_of
from turnlane.domain.run.records import ConditionChecked, Review, Verdict
from turnlane.domain.run.state import Pause, RunState
from turnlane.domain.run.work import ToolStep
from turnlane.subagents.tasks import DETACHED_CALL


def standing_verdict(state: RunState, tool: Tool | BuiltIn | None, step: ToolStep) -> Verdict | None:
    """The call's verdict, unless it is an edit or a result that would be refused now. Then the call is asked again."""
    verdict = state.verdicts.get(step.key)
    if not (verdict and verdict.decision in ("edit", "respond") and isinstance(tool, Tool)):
        return verdict
    pause, rule = _deciding_pause(state, step), tool.policy.approval
    assert pause.resumed
    if pause.resumed.by_token and not lets_requester_edit(rule):
        return None
    if verdict.decision == "respond":
        return None if roles_of(rule) and not (pause.resumed.role or pause.request.roles) else verdict
    review = pause.request.reviews.get(step.key, Review())
    return None if argument_problem(tool.spec, verdict.arguments or {}) and not review.second else verdict


async def review_call(
    execution: Execution, agent: LoadedAgent, tool: Tool, step: ToolStep, call: ToolCall
) -> ToolResult | None:
    """Let the call through, refuse it, or raise `Waiting` to ask. `call` is the step's as it was edited."""
    state, rule = execution.state, tool.policy.approval
    if rule == "deny":
        return _blocked("this tool may not be called.")
    asked = _last_review(state, step)
    if asked is None and not await _needs_approval(execution, agent, tool.policy, step, call):
        return None
    if step.author is None or not state.plan.can_pause:
        return _blocked("this tool needs approval, which cannot be asked for here.")
    review = Review(
        roles=narrowed(asked.roles if asked else [], [rule]),
        requester_may_edit=lets_requester_edit(rule) and (asked is None or asked.requester_may_edit),
        target=_target(tool.policy),
        parameters=tool.spec.parameters if execution.versions.may_store(tool.spec.parameters) else None,
    )
    if standing_verdict(state, tool, step):
        if asked and asked.target not in (None, review.target):
            return _blocked("this tool was replaced after the call was approved, so it did not run. Call it again.")
        if _was_decided_by(_deciding_pause(state, step), roles_of(rule)):
            return None
        review = review.but(roles=roles_of(rule), second=True)
    raise Waiting([Request.approval(step.key, call, tool.spec.description, review)])


def approver_of(state: RunState, step: ToolStep) -> str | None:
    """The user who approved the call last, if it needed that. A background run was told by the run that launched it."""
    if step.key in state.verdicts and (resumed := _deciding_pause(state, step).resumed):
        return resumed.by
    return state.envelope.payload.tool_approved_by if step.key == DETACHED_CALL else None


def terms_of(policy: CallPolicy) -> str:
    """Equal for two deployments of a tool only if a call that one let through needs no new approval in the other."""
    return "allow" if policy.approval == "allow" else digest(repr(policy.approval), _target(policy))[:16]


async def _needs_approval(
    execution: Execution, agent: LoadedAgent, policy: CallPolicy, step: ToolStep, call: ToolCall
) -> bool:
    """A rule's function is asked once for each call, so that a later worker cannot be told something else."""
    rule = policy.approval
    if not (isinstance(rule, Approval) and rule.when and isinstance(call.args, dict)):
        return rule != "allow"
    if rule.when not in step.conditions:
        project, facts = execution.runtime.project, execution.facts_for(agent.definition)
        holds = await conditions.holds(project, rule.when, call.args, facts, policy.timeout_seconds)
        execution.journal.commit(ConditionChecked(key=step.key, when=rule.when, holds=holds))
    return step.conditions[rule.when]


def _last_review(state: RunState, step: ToolStep) -> Review | None:
    """A pause of format 1 has no reviews, only its roles."""
    for pause in reversed([pause.request for pause in state.pauses]):
        if step.key in pause.reviews or step.key in pause.subjects.values():
            return pause.reviews.get(step.key) or Review(roles=pause.roles)
    return None


def _deciding_pause(state: RunState, step: ToolStep) -> Pause:
    return next(pause for pause in reversed(state.pauses) if pause.resumed and step.key in pause.resumed.verdicts)


def _was_decided_by(pause: Pause, roles: list[str]) -> bool:
    """Where the decider's role was not stored, it was one of the pause's."""
    held = [pause.resumed.role] if pause.resumed and pause.resumed.role else pause.request.roles
    return not roles or (bool(held) and set(held) <= set(roles))


def _target(policy: CallPolicy) -> str:
    """A hash of where the tool's calls go. Its headers and its URL's password are no part of that, and may rotate."""
    url = urlsplit(getattr(policy, "url", None) or "")
    place = url._replace(netloc=url.netloc.rpartition("@")[2]).geturl()
    return digest(place, getattr(policy, "ref", None), getattr(policy, "function", None))[:16]


def _blocked(reason: str) -> ToolResult:
    return ToolResult(status="rejected", output=f"Blocked: {reason}")
