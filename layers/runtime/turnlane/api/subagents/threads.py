"""Reading a conversation's child threads, and controlling a background subagent."""

from typing import Annotated

from fastapi import Query
from pydantic import Field

from turnlane.api.http.dependencies import Authenticated, Body, Id, IdempotencyKey, Wired, require_same_id, required_id
from turnlane.api.http.routing import Router
from turnlane.conversations.tree import get_conversation
from turnlane.domain.errors import Invalid, NotFound
from turnlane.schemas.subagents import CommandAction, ControlResult, ThreadList, ThreadView
from turnlane.store.kinds.tasks import Command
from turnlane.subagents import controls, views
from turnlane.subagents.threads import get_thread

router = Router(prefix="/api/convos/{parent_id}/subagents", tags=["subagents"])

MAX_INVOCATION_ID = 128


class ControlRequest(Body):
    task_id: Id
    invocation_id: str | None = Field(None, min_length=1)
    action: CommandAction
    message: str | None = Field(None, max_length=4_096)
    control_id: str | None = Field(None, max_length=256)


@router.get("")
def list_threads(runtime: Wired, caller: Authenticated, parent_id: str) -> ThreadList:
    """Subagents and event actors, most recently used first. An actor lists only its latest task."""
    return views.list_threads(runtime, get_conversation(runtime, caller.principal, parent_id))


@router.get("/{thread_id}")
def read_thread(
    runtime: Wired,
    caller: Authenticated,
    parent_id: str,
    thread_id: str,
    task_id: Annotated[str | None, Query(alias="taskId")] = None,
    cursor: Annotated[int | None, Query(ge=1, description="A `nextCursor`, which leads to older turns.")] = None,
) -> ThreadView:
    """The thread's latest turns, oldest first, or one task's. `status` and `activity` are those of the last shown."""
    if task_id is not None and cursor is not None:
        raise Invalid("INVALID_REQUEST", "Give `taskId` or `cursor`, not both.")
    return views.read_thread(runtime, get_thread(runtime, caller.principal, parent_id, thread_id), task_id, cursor)


@router.post("/{thread_id}/control")
def control(
    runtime: Wired, caller: Authenticated, parent_id: str, thread_id: str, body: ControlRequest, key: IdempotencyKey
) -> ControlResult:
    """Repeating an `invocationId` changes nothing, and gives its receipt as it now stands."""
    require_same_id("invocationId", body.invocation_id, key)
    body = body.but(invocation_id=required_id("invocationId", body.invocation_id, key))
    command = Command(**body.model_dump(exclude={"task_id"}))
    if len(command.invocation_id.encode()) > MAX_INVOCATION_ID:
        raise Invalid("INVALID_REQUEST", f"`invocationId` can have {MAX_INVOCATION_ID} bytes.")
    if problem := controls.problem_with(command):
        raise Invalid("INVALID_REQUEST", problem)
    log = get_thread(runtime, caller.principal, parent_id, thread_id).task(runtime, body.task_id)
    if log.run.origin != "subagent":
        raise NotFound("RUN_NOT_FOUND", "Only a subagent's task takes controls. An actor takes events.")
    return {"receipt": controls.issue(log, command)}
