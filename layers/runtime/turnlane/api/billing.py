"""The ledger, and prepaid credits: a user reads their own, and an admin reads and tops up anyone's."""

from datetime import UTC, date, datetime, time
from typing import Annotated, cast

from fastapi import Depends, Query
from pydantic import Field

from turnlane.access.callers import Caller, tenant_in_reach, user_in_reach
from turnlane.api.http.dependencies import (
    Admin,
    Authenticated,
    Body,
    Id,
    IdempotencyKey,
    QueryTenant,
    Wired,
    require_same_id,
    required_id,
)
from turnlane.api.http.routing import Router
from turnlane.billing import balances, ledger
from turnlane.conversations.tree import get_conversation
from turnlane.domain.base import DAY, SECOND
from turnlane.domain.errors import Forbidden, Invalid, NotFound
from turnlane.domain.identity import ADMIN, Principal
from turnlane.runs.log import RunLog
from turnlane.schemas.billing import BalanceView, ChargeView, ConversationUsage, UsagePage
from turnlane.store.pages import END_OF_TIME
from turnlane.wiring import Runtime

router = Router(tags=["usage"])
DEFAULT_DAYS = 30


class TopUp(Body):
    user_id: str = Field("", max_length=256)
    tenant_id: str | None = Field(None, max_length=256)
    credits: int = Field(gt=0, le=10**15)
    idempotency_key: Id | None = None


async def _period(
    runtime: Wired,
    first: Annotated[date | None, Query(alias="from", description="A UTC day. By default, 30 days ago.")] = None,
    last: Annotated[date | None, Query(alias="to", description="A UTC day, included. By default, today.")] = None,
) -> ledger.Period:
    def midnight(day: date) -> int:
        return max(0, int(datetime.combine(day, time(), UTC).timestamp()) * SECOND)

    end = min((midnight(last) if last else runtime.clock.now() // DAY * DAY) + DAY - 1, END_OF_TIME)
    start = midnight(first) if first else max(0, end + 1 - DEFAULT_DAYS * DAY)
    if start > end:
        raise Invalid("INVALID_REQUEST", "`from` is after `to`.")
    return ledger.Period(start, end)


Period = Annotated[ledger.Period, Depends(_period)]


@router.get("/api/usage")
def usage(
    runtime: Wired, caller: Authenticated, conversation_id: Annotated[str, Query(alias="conversationId")]
) -> ConversationUsage:
    """One entry for each attempt at a model call, the conversation's children and its active run included."""
    conversation = get_conversation(runtime, caller.principal, conversation_id)
    charges = ledger.charges_in(runtime, conversation, lambda run_id: RunLog.open(runtime, run_id).state.charges())
    return {"calls": [cast(ChargeView, charge.model_dump()) for charge in charges]}


@router.get("/api/usage/daily")
def own_days(runtime: Wired, caller: Authenticated, period: Period, cursor: str | None = None) -> UsagePage:
    """The caller's finished runs, summed by day and agent. Add up the pages: a day can be on several."""
    return ledger.user_usage(runtime, caller.principal.owner, period, cursor)


@router.get("/api/admin/usage")
def all_days(
    runtime: Wired,
    admin: Admin,
    period: Period,
    tenant_id: QueryTenant = None,
    cursor: str | None = None,
) -> UsagePage:
    """Everyone's finished runs, summed by day, tenant, user and agent. Add up the pages: a day can be on several.

    What deleted accounts used has an empty `userId`.
    """
    return ledger.tenant_usage(runtime, tenant_in_reach(admin, tenant_id), period, cursor)


@router.get("/api/balance")
def own_balance(runtime: Wired, caller: Authenticated) -> BalanceView:
    """A balance that a whole tenant shares is for its admins to read."""
    _require_balances(runtime)
    if runtime.config.balance.scope == "tenant" and caller.principal.role != ADMIN:
        raise Forbidden("FORBIDDEN", "The balance is the tenant's, so only an admin can read it.")
    return _balance(runtime, caller.principal)


@router.get("/api/admin/balances")
def any_balance(
    runtime: Wired,
    admin: Admin,
    user_id: Annotated[str, Query(alias="userId")] = "",
    tenant_id: QueryTenant = None,
) -> BalanceView:
    return _balance(runtime, _holder(runtime, admin, user_id, tenant_id))


@router.post("/api/admin/balances")
def top_up(runtime: Wired, admin: Admin, body: TopUp, key: IdempotencyKey) -> BalanceView:
    """Add credits, once for each `Idempotency-Key`."""
    require_same_id("idempotencyKey", body.idempotency_key, key)
    once = required_id("idempotencyKey", body.idempotency_key, key)
    holder = _holder(runtime, admin, body.user_id, body.tenant_id)
    _require_balances(runtime)
    balances.top_up(runtime, holder, body.credits, once, admin.principal)
    return _balance(runtime, holder)


def _holder(runtime: Runtime, admin: Caller, user_id: str, tenant_id: str | None) -> Principal:
    holder = user_in_reach(admin, user_id, tenant_id)
    if runtime.config.balance.scope == "user" and not user_id:
        raise Invalid("INVALID_REQUEST", "Balances are kept for each user here, so `userId` is needed.")
    return holder


def _require_balances(runtime: Runtime) -> None:
    if not runtime.config.balance.enabled:
        raise NotFound("BALANCE_DISABLED", "Balances are off. Set `balance: {enabled: true}` in turnlane.yaml.")


def _balance(runtime: Runtime, principal: Principal) -> BalanceView:
    _require_balances(runtime)
    return {"credits": balances.credits_of(runtime, principal)}
