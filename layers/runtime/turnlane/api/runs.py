"""Runs, whichever protocol or trigger started them. Lists for admins have ids and states, and no content."""

from typing import Annotated, Literal, cast

from fastapi import Query

from turnlane.access.callers import Caller, tenant_in_reach
from turnlane.api.http.dependencies import Admin, Authenticated, Limit, QueryTenant, Wired
from turnlane.api.http.pages import deliverable
from turnlane.api.http.routing import Router
from turnlane.domain.run.timeline import input_of, timeline
from turnlane.domain.times import QueryMoment
from turnlane.runs import control, inspection, lookup, pauses
from turnlane.runs.log import RunLog
from turnlane.schemas import compact
from turnlane.schemas.chat import DeliveredAction
from turnlane.schemas.runs import AdminRun, AdminRunPage, OutputPage, RunDetail, RunPage, RunTimeline
from turnlane.store.kinds.run_search import ACTIVE, ENDINGS, RunSearch
from turnlane.store.kinds.runs import Run
from turnlane.store.pages import END_OF_TIME

router = Router(tags=["runs"])
# Characters. Each can take 12 of the 6 million bytes that a buffered response holds.
OUTPUT_PAGE = 480_000


@router.get("/api/runs")
def list_runs(runtime: Wired, caller: Authenticated, limit: Limit = 25, cursor: str | None = None) -> RunPage:
    """The caller's runs, newest first."""
    page = lookup.history(runtime, caller.principal, limit, cursor)
    return {"runs": [run.describe() for run in page.rows], "nextCursor": page.cursor}


@router.get("/api/runs/{run_id}")
def get_run(runtime: Wired, caller: Authenticated, run_id: str) -> RunDetail:
    """The status is terminal only once the run has settled."""
    return _in_detail(RunLog.open_end(runtime, run_id, caller.principal), caller)


@router.get("/api/runs/{run_id}/timeline")
def get_timeline(runtime: Wired, caller: Authenticated, run_id: str) -> RunTimeline:
    """A caller who may inspect runs gets the content too, of anyone's in their tenant, and that is audited."""
    log, inspected = inspection.open_run(runtime, caller, run_id)
    view = cast(RunTimeline, {**_in_detail(log, caller), "spans": timeline(log.state, with_content=inspected)})
    if inspected:
        owner = log.run.principal
        view |= {"input": input_of(log.state), "userId": owner.user_id, "tenantId": owner.tenant_id}
    return view


@router.get("/api/runs/{run_id}/outputs/{output_id}")
def get_output(
    runtime: Wired, caller: Authenticated, run_id: str, output_id: str, offset: Annotated[int, Query(ge=0)] = 0
) -> OutputPage:
    """Where a tool call's `outputRef` leads: a page of its whole output. Offsets count Unicode code points."""
    output, end = lookup.tool_output(runtime, caller.principal, run_id, output_id), offset + OUTPUT_PAGE
    return {"text": output[offset:end], "length": len(output), "nextOffset": end if end < len(output) else None}


@router.post("/api/runs/{run_id}/abort")
def abort_run(runtime: Wired, caller: Authenticated, run_id: str) -> RunDetail:
    log = lookup.to_abort(runtime, caller.principal, run_id)
    control.abort_and_wait(log)
    return _in_detail(log, caller)


@router.get("/api/admin/runs")
def find_runs(
    runtime: Wired,
    admin: Admin,
    status: Annotated[
        list[Literal["running", "requires_action", "complete", "error", "aborted"]] | None, Query()
    ] = None,
    agent_id: Annotated[str | None, Query(alias="agentId")] = None,
    tenant_id: QueryTenant = None,
    user_id: Annotated[str | None, Query(alias="userId", min_length=1)] = None,
    since: Annotated[QueryMoment | None, Query(alias="from")] = None,
    until: Annotated[QueryMoment | None, Query(alias="to")] = None,
    limit: Limit = 25,
    cursor: str | None = None,
) -> AdminRunPage:
    """Those created from `from` on and before `to`, newest first. It reads indexes, so it can be a moment behind."""
    search = RunSearch(
        statuses=frozenset(status or ACTIVE | ENDINGS),
        agent_id=agent_id,
        tenant_id=tenant_in_reach(admin, tenant_id),
        user_id=user_id,
        since=since or 0,
        until=END_OF_TIME if until is None else min(until, END_OF_TIME),
    )
    page = lookup.matching(runtime, search, limit, cursor)
    return {"runs": [_for_admin(run) for run in page.rows], "nextCursor": page.cursor}


@router.post("/api/admin/runs/{run_id}/abort")
def abort_any_run(runtime: Wired, admin: Admin, run_id: str) -> AdminRun:
    """The reply waits a few seconds for the run to settle. A repeat changes nothing."""
    log = lookup.administered(runtime, admin.principal, run_id)
    control.abort_as_admin(log, admin.principal)
    return {**_for_admin(log.run), "status": log.state.status}


def _in_detail(log: RunLog, caller: Caller) -> RunDetail:
    """A query is not a snapshot, so whatever changes comes from the log alone."""
    state = log.state
    detail: RunDetail = {
        **log.run.describe(),
        "status": state.status,
        "usage": state.usage(),
        "pendingAction": cast(DeliveredAction | None, deliverable(pauses.pending_for(log, caller.decider))),
        "finish_reason": state.finish_reason if state.settled else None,
    }
    if state.settled and state.ended and (error := state.ended.error):
        detail["error"] = {"code": error.code, "message": error.message}
    return compact(detail)


def _for_admin(run: Run) -> AdminRun:
    error = {"error": {"code": run.error.code}} if run.error else {}
    whose = {"userId": run.principal.user_id, "tenantId": run.principal.tenant_id}
    return cast(AdminRun, {**run.describe(), **error, **whose})
