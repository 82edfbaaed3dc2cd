"""Threads, which are conversations: making, finding, copying and deleting them, and reading and writing their state."""

import uuid
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import Annotated, Any, ClassVar, Literal, cast

from fastapi import Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import Field
from pydantic_core import to_json

from turnlane.access.assistants import get_assistant, unaliased
from turnlane.access.callers import Caller
from turnlane.api.http.dependencies import IdempotencyKey, PathId, Wired
from turnlane.api.http.pages import STREAMED_PAGE_BYTES
from turnlane.api.http.routing import JSON, Router
from turnlane.api.http.streams import require_permit
from turnlane.api.langgraph.following import Following
from turnlane.api.langgraph.requests import Checkpoint, FromCheckpoint, RunSettings, permitted
from turnlane.api.langgraph.starting import begin
from turnlane.api.langgraph.states import head_id, history_of, state_of
from turnlane.api.langgraph.wire import (
    PREFIX,
    TAG,
    Authenticated,
    Body,
    IfExists,
    Name,
    NewId,
    Paged,
    SortOrder,
    id_to_create,
    is_graph,
    selected,
)
from turnlane.conversations import copies, metadata, search
from turnlane.conversations.metadata import ASSISTANT_ID, GRAPH_ID, contains
from turnlane.conversations.search import Listed
from turnlane.conversations.tree import get_conversation, writable
from turnlane.deletion.requests import delete_conversation
from turnlane.domain.base import Json, iso, random_id
from turnlane.domain.errors import Invalid, TimedOut
from turnlane.domain.run.envelope import TurnInput
from turnlane.domain.run.graph_request import REFUSED_UPDATE, GraphRequest
from turnlane.domain.run.graph_states import LazyState
from turnlane.domain.run.thread_turn import ThreadTurn
from turnlane.runs import graph_history, legs, turns
from turnlane.runs.legs import Leg
from turnlane.runs.log import RunLog
from turnlane.schemas.langgraph import Count, GraphThread, GraphThreadState, StateUpdated, ThreadStatus
from turnlane.store.kinds.assistants import Assistant
from turnlane.store.kinds.conversations import Conversation
from turnlane.wiring import Runtime

router = Router(prefix=f"{PREFIX}/threads", tags=[TAG])

READERS = 8
RETENTION = "Set `retention.days`."
ThreadField = Literal["thread_id", "created_at", "updated_at", "metadata", "status", "values", "interrupts"]
StateField = Literal[
    "values", "next", "tasks", "checkpoint", "metadata", "created_at", "parent_checkpoint", "interrupts"
]
StateFields = Annotated[list[StateField] | None, Query()]


class NewThread(Body):
    refused: ClassVar = {"ttl": RETENTION, "supersteps": "Update the state once the thread exists."}

    thread_id: NewId | None = None
    metadata: Json = {}
    if_exists: IfExists = "raise"


class ThreadChanges(Body):
    refused: ClassVar = {"ttl": RETENTION}

    metadata: Json = {}


class ThreadFilter(Body):
    metadata: Json = {}
    values: Json = {}
    status: ThreadStatus | None = None
    ids: list[Name] | None = Field(None, max_length=1000)

    def filter(self, runtime: Runtime, caller: Caller) -> search.Filter:
        def has_values(each: Listed) -> bool:
            return contains(state_of(runtime, caller, each.conversation)["values"], self.values)

        fields = dict(self.metadata)
        if isinstance(named := fields.get(ASSISTANT_ID), str):
            fields[ASSISTANT_ID] = unaliased(runtime, named)
        return search.Filter(fields, self.status, self.ids, has_values if self.values else None)


class ThreadSearch(ThreadFilter, Paged):
    refused: ClassVar = {"extract": "Select `values`."}

    sort_by: search.Order | Literal["state_updated_at"] = "updated_at"
    sort_order: SortOrder = "desc"
    select: list[ThreadField] | None = None


class StateQuery(Body):
    checkpoint: Checkpoint
    subgraphs: bool = False
    select: list[StateField] | None = None


class StateUpdate(FromCheckpoint):
    values: Any = None
    as_node: Name | None = None


class HistoryQuery(Body):
    """`before` is a checkpoint or its id. JavaScript's client sends it as the `configurable` of a config."""

    limit: int = Field(10, ge=1, le=1000)
    before: Name | Json | None = None
    metadata: Json = {}
    checkpoint: Checkpoint | None = None
    select: list[StateField] | None = None

    @property
    def before_id(self) -> str | None:
        match self.before:
            case None:
                return None
            case str(named) | {"checkpoint_id": str(named)} | {"configurable": {"checkpoint_id": str(named)}}:
                return named
        raise Invalid("INVALID_REQUEST", "`before` needs a `checkpoint_id`.")


@router.post("")
def create_thread(runtime: Wired, caller: Authenticated, body: NewThread) -> GraphThread:
    thread_id, may_exist = id_to_create(body.thread_id, body.if_exists)
    return _thread(
        runtime, caller, metadata.create(runtime, caller.principal, thread_id, body.metadata, may_exist=may_exist)
    )


@router.post("/search")
def search_threads(runtime: Wired, caller: Authenticated, body: ThreadSearch) -> list[GraphThread]:
    """A `select` without `values` and `interrupts` reads no thread's turns."""
    order = "updated_at" if body.sort_by == "state_updated_at" else body.sort_by
    wanted, descending = body.filter(runtime, caller), body.sort_order == "desc"
    found = search.search(
        runtime, caller.principal, wanted, order, descending=descending, offset=body.offset, limit=body.limit
    )
    with ThreadPoolExecutor(READERS) as readers:
        return list(readers.map(lambda each: _describe(runtime, caller, each, body.select), found))


@router.post("/count")
def count_threads(runtime: Wired, caller: Authenticated, body: ThreadFilter) -> Count:
    return search.count(runtime, caller.principal, body.filter(runtime, caller))


@router.get("/{thread}")
def get_thread(runtime: Wired, caller: Authenticated, thread: PathId) -> GraphThread:
    return _thread(runtime, caller, get_conversation(runtime, caller.principal, thread))


@router.patch("/{thread}")
def update_thread(runtime: Wired, caller: Authenticated, thread: PathId, body: ThreadChanges) -> GraphThread:
    """Keys of the metadata that are not named stay as they are."""
    return _thread(runtime, caller, metadata.update(runtime, caller.principal, thread, body.metadata))


@router.delete("/{thread}", status_code=204)
def delete_thread(runtime: Wired, caller: Authenticated, thread: PathId) -> None:
    """It stops any run that is going. The thread's id cannot be used again."""
    delete_conversation(runtime, caller.principal, thread)


@router.post("/{thread}/copy")
async def copy_thread(runtime: Wired, caller: Authenticated, thread: PathId, request: Request) -> GraphThread:
    """A built-in agent's thread is copied with all its finished turns, and a graph's with its latest state."""
    copy_id = str(uuid.uuid4())
    if leg := await run_in_threadpool(_copy, runtime, caller, thread, copy_id, request):
        await _finish(Following(request, caller, leg))
    return await run_in_threadpool(get_thread, runtime, caller, copy_id)


@router.get("/{thread}/state")
def get_thread_state(
    runtime: Wired, caller: Authenticated, thread: PathId, select: StateFields = None, *, subgraphs: bool = False
) -> GraphThreadState:
    return _state(runtime, caller, thread, StateQuery(checkpoint=Checkpoint(), subgraphs=subgraphs, select=select))


@router.get("/{thread}/state/{checkpoint}")
def get_state_at(
    runtime: Wired,
    caller: Authenticated,
    thread: PathId,
    checkpoint: PathId,
    select: StateFields = None,
    *,
    subgraphs: bool = False,
) -> GraphThreadState:
    query = StateQuery(checkpoint=Checkpoint(checkpoint_id=checkpoint), subgraphs=subgraphs, select=select)
    return _state(runtime, caller, thread, query)


@router.post("/{thread}/state/checkpoint")
def query_state(runtime: Wired, caller: Authenticated, thread: PathId, body: StateQuery) -> GraphThreadState:
    return _state(runtime, caller, thread, body)


@router.post("/{thread}/state")
async def update_state(
    runtime: Wired, caller: Authenticated, thread: PathId, body: StateUpdate, key: IdempotencyKey, request: Request
) -> StateUpdated:
    """The values go through the graph's reducers, on a worker. A running thread refuses them, but not a paused one."""
    conversation, assistant, asked = await run_in_threadpool(_update, runtime, caller, thread, body, request)
    if trial := await run_in_threadpool(_trial_of_fork, runtime, caller, conversation, assistant, asked):
        try:
            await _finish(Following(request, caller, trial))
        finally:
            await run_in_threadpool(delete_conversation, runtime, caller.principal, trial.log.run.conversation_id)
    leg = await run_in_threadpool(begin, runtime, caller, conversation, assistant, asked, key=key)
    await _finish(Following(request, caller, leg))
    state = await run_in_threadpool(get_thread_state, runtime, caller, thread)
    return {"checkpoint": state["checkpoint"]}


@router.post("/{thread}/history", response_model=list[GraphThreadState])
def get_history(runtime: Wired, caller: Authenticated, thread: PathId, body: HistoryQuery) -> Response:
    """Newest first, of all branches. A `checkpoint` with an id gives that state alone.

    Each state holds all of its values, so a page ends early at 20 MiB. Use `select` to leave them out.
    """
    conversation = get_conversation(runtime, caller.principal, thread)
    if body.checkpoint and body.checkpoint.checkpoint_id:
        named = state_of(runtime, caller, conversation, body.checkpoint.checkpoint_id)
        states = iter([LazyState(named, lambda: named["values"])])
    else:
        states = history_of(runtime, caller, conversation, body.before_id)
    wanted = (state for state in states if contains(state.outline["metadata"], body.metadata))
    page, room = list[bytes](), STREAMED_PAGE_BYTES
    for state in islice(wanted, body.limit):
        shown = state.whole() if not body.select or "values" in body.select else state.outline
        page.append(to_json(selected(shown, body.select), inf_nan_mode="null"))
        if (room := room - len(page[-1])) <= 0:
            break
    return Response(b"[%b]" % b",".join(page), media_type=JSON)


def _state(runtime: Runtime, caller: Caller, thread: str, query: StateQuery) -> GraphThreadState:
    conversation = get_conversation(runtime, caller.principal, thread)
    state = state_of(runtime, caller, conversation, query.checkpoint.checkpoint_id, subgraphs=query.subgraphs)
    return selected(cast(GraphThreadState, state), query.select)


def _update(
    runtime: Runtime, caller: Caller, thread: str, body: StateUpdate, request: Request
) -> tuple[Conversation, Assistant, GraphRequest]:
    conversation = writable(get_conversation(runtime, caller.principal, thread))
    fields = search.described(runtime, [conversation])[0].metadata
    if not isinstance(named := fields.get(ASSISTANT_ID) or fields.get(GRAPH_ID), str):
        raise Invalid("missing_model", "The thread has no graph yet. Run one on it, or give its metadata a `graph_id`.")
    assistant = get_assistant(runtime, caller.principal, named)
    asked = RunSettings(assistant_id=named, multitask_strategy="reject").request(assistant)
    asked = asked.but(action="update", update=body.values, as_node=body.as_node, checkpoint_id=body.fork)
    require_permit(request, caller)
    return conversation, assistant, permitted(runtime, caller, assistant.current.agent_id, asked)


def _trial_of_fork(
    runtime: Runtime, caller: Caller, conversation: Conversation, assistant: Assistant, asked: GraphRequest
) -> Leg | None:
    """A fork moves the thread's head and ends its pause, so its update is first made in a temporary thread."""
    if not asked.checkpoint_id or asked.checkpoint_id == head_id(runtime, caller, conversation):
        return None
    agent_id = assistant.current.agent_id
    graph_history.branch_at(runtime, conversation, asked.checkpoint_id, agent_id)
    payload = TurnInput(graph=asked.but(source_id=conversation.id))
    return _started(runtime, caller, ThreadTurn(assistant_id=assistant.id, agent_id=agent_id, payload=payload))


def _copy(runtime: Runtime, caller: Caller, thread: str, copy_id: str, request: Request) -> Leg | None:
    """The leg that copies a graph's state, which only a worker can."""
    source = writable(get_conversation(runtime, caller.principal, thread))
    fields = search.described(runtime, [source])[0].metadata
    if not (head := is_graph(runtime, source.agent_id) and head_id(runtime, caller, source)):
        copies.copy_turns(runtime, source, copy_id, fields)
        return None
    require_permit(request, caller)
    metadata.create(runtime, caller.principal, copy_id, fields, may_exist=True)
    payload = TurnInput(graph=GraphRequest(action="update", checkpoint_id=head, source_id=source.id))
    turn = ThreadTurn(
        assistant_id=fields[ASSISTANT_ID], agent_id=source.agent_id, payload=payload, conversation_id=copy_id
    )
    return _started(runtime, caller, turn)


def _started(runtime: Runtime, caller: Caller, turn: ThreadTurn) -> Leg:
    identity = turns.Identity(random_id("run_"), None, "")
    return Leg(RunLog.open(runtime, legs.start(runtime, caller, identity, turn).run.id))


async def _finish(following: Following) -> None:
    async for _ in following.polls():
        pass
    if not following.leg.over:
        raise TimedOut("deadline_exceeded", "The state is still being written.", runId=following.leg.log.run.id)
    if problem := following.problem():
        raise Invalid(REFUSED_UPDATE, problem["message"])


def _thread(runtime: Runtime, caller: Caller, conversation: Conversation) -> GraphThread:
    return _describe(runtime, caller, search.described(runtime, [conversation])[0], None)


def _describe(runtime: Runtime, caller: Caller, each: Listed, select: list[ThreadField] | None) -> GraphThread:
    conversation = each.conversation
    view = GraphThread(
        thread_id=conversation.id,
        created_at=iso(conversation.created_at),
        updated_at=iso(conversation.updated_at),
        metadata=each.metadata,
        status=each.status,
    )
    if not select or {"values", "interrupts"} & set(select):
        state = state_of(runtime, caller, conversation)
        view["values"] = state["values"]
        view["interrupts"] = {task["id"]: task["interrupts"] for task in state["tasks"] if task["interrupts"]}
    return selected(view, select)
