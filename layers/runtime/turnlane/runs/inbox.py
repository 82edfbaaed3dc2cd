"""The open pauses that wait for one person."""

from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple, cast

from turnlane.domain.errors import NotFound
from turnlane.domain.identity import Principal
from turnlane.domain.run.outputs import excerpt
from turnlane.domain.run.pauses import Decider, may_decide, narrowed
from turnlane.domain.run.state import RunState
from turnlane.runs.log import RunLog
from turnlane.runs.pauses import pending_for
from turnlane.schemas import compact
from turnlane.schemas.chat import Approval, ApprovalRequest
from turnlane.store.cursors import decode_cursor, encode_cursor, invalid_cursor
from turnlane.store.kinds.runs import Action
from turnlane.wiring import Runtime

REQUEST_CHARACTERS = 8_000


class _Bookmark(NamedTuple):
    """Where an action comes in the inbox. It stays valid when that action, or any other, has been answered."""

    source: int = 0
    place: str = ""
    run_id: str = ""

    @classmethod
    def of(cls, cursor: str) -> "_Bookmark":
        source, place, run_id = decode_cursor(cursor, 3)
        if source not in ("0", "1", "2"):
            raise invalid_cursor()
        return cls(int(source), place, run_id)

    def cursor(self) -> str:
        return encode_cursor(*map(str, self))


def candidates(runtime: Runtime, decider: Decider, cursor: str | None) -> Iterator[tuple[str, Approval | None]]:
    """Each action read, with the cursor that starts at it. One that the decider may not answer is None.

    Their own come first, then the tenant's that went to a role, then any whose rule has changed.
    """
    start, caller = _Bookmark.of(cursor) if cursor else _Bookmark(), decider.principal
    for source in range(start.source, 3):
        first = start.place if source == start.source else ""
        if source < 2:
            actions = Action.waiting_for(runtime.table, caller.tenant if source else caller.owner, first)
        else:
            actions = _of_requesters(runtime, caller, first)
        for place, together in groupby(actions, lambda pair: pair[0]):
            for action in sorted((action for _, action in together), key=lambda action: action.run_id):
                if (bookmark := _Bookmark(source, place, action.run_id)) >= start:
                    yield bookmark.cursor(), _approval(runtime, decider, action)


def _of_requesters(runtime: Runtime, caller: Principal, first: str) -> Iterator[tuple[str, Action]]:
    """Other users' pauses that went to themselves. A deployment since then may have given one to the caller's role."""
    if caller.role_among(runtime.config.approver_roles()):
        for place, action in Action.in_tenant(runtime.table, caller.tenant, first):
            if not action.roles and action.principal.owner != caller.owner:
                yield place, action


def _approval(runtime: Runtime, decider: Decider, action: Action) -> Approval | None:
    """The action as the decider may answer it, if they may. The row rules most out, and the log has the last word."""
    roles = narrowed(action.roles, map(runtime.config.rule_for, action.tools or []))
    if (action.tools is not None or roles) and not may_decide(decider.principal, action.principal, roles):
        return None
    try:
        log = RunLog.open(runtime, action.run_id)
    except NotFound:
        return None
    pending = pending_for(log, decider)
    if not pending or pending["expiresAt"] <= runtime.clock.now():
        return None
    if not may_decide(decider.principal, action.principal, pending.get("roles") or []):
        return None
    context = {"agentId": log.run.agent_id, "requestedBy": action.principal.user_id, "request": _request(log.state)}
    return cast(Approval, {**pending, **context})


def _request(state: RunState) -> ApprovalRequest:
    """Only the message that started the run. An approver is not shown the rest of the conversation."""
    plan, text = state.plan, state.envelope.payload.last_user_text()
    actor_id = plan.binding.actor_id if plan.binding else None
    return compact(ApprovalRequest(text=excerpt(text, REQUEST_CHARACTERS), origin=plan.origin, actorId=actor_id))
