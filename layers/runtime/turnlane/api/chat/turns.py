"""Starting and stopping an interactive turn."""

from typing import Any, Literal

from fastapi import Depends
from pydantic import Field

from turnlane.access.agents import EPHEMERAL
from turnlane.api.chat.input import MessageBody, check_request_id, generation
from turnlane.api.http.dependencies import Authenticated, Body, Id, IdempotencyKey, Wired, announce_protocol
from turnlane.api.http.routing import Router
from turnlane.conversations.continuing import Edit
from turnlane.domain.base import Json, digest, present
from turnlane.domain.errors import Invalid
from turnlane.domain.fingerprints import fingerprint
from turnlane.domain.run.envelope import TurnInput
from turnlane.domain.times import zone
from turnlane.runs import control, lookup, turns
from turnlane.runs.log import RunLog
from turnlane.schemas import compact
from turnlane.schemas.chat import VERSION, ActiveChats, ChatAborted, ChatStarted
from turnlane.store.kinds.runs import Run
from turnlane.wiring import Runtime

router = Router(prefix="/api/agents/chat", tags=["chat"], dependencies=[Depends(announce_protocol)])

NEW = "new"


class EditedContent(Body):
    index: int = Field(ge=0)
    type: Literal["text"] = "text"
    text: str = Field(pattern=r"\S")


class Start(MessageBody):
    agent_id: Id | None = Field(None, alias="agent_id")
    endpoint: Literal["agents"] | None = None
    conversation_id: Id | None = None
    parent_message_id: Id | None = None
    message_id: Id | None = None
    client_request_id: str | None = None
    on_busy: Literal["refuse", "queue", "replace"] = "refuse"
    expected_predecessor_created_at: Any = None
    manual_skills: list[Id] = []
    timezone: str | None = None
    variables: Json = {}
    is_temporary: bool = False
    is_regenerate: bool = False
    override_parent_message_id: Id | None = None
    response_message_id: Id | None = None
    is_continued: bool = False
    edited_content: EditedContent | None = None
    recovery_steer_id: Id | None = None
    ephemeral_agent: Json | None = None
    graph_input: Json | None = None

    @property
    def existing_id(self) -> str | None:
        return None if self.conversation_id == NEW else self.conversation_id

    def turn(self, conversation_id: str, key: str | None) -> turns.UserTurn:
        check_request_id(self.client_request_id, key)
        edit = Edit(self.edited_content.index, self.edited_content.text) if self.edited_content else None
        continues = self.is_continued or edit is not None
        after = generation(
            self.expected_predecessor_created_at, "INVALID_GENERATION_PREDECESSOR", "expectedPredecessorCreatedAt"
        )
        payload = TurnInput(
            text=self.text,
            message_id=self.message_id,
            file_ids=self.sent_files,
            quotes=self.quotes,
            manual_skills=self.manual_skills,
            timezone=zone(self.timezone),
            variables=self.variables,
            graph_input=self.graph_input,
        )
        old_reply = self.response_message_id and self.response_message_id.rstrip("_")
        named = (self.override_parent_message_id, old_reply, self.message_id)
        again = turns.Regeneration(
            frozenset(name for name in named if name is not None), self.parent_message_id, continues, edit
        )
        return turns.UserTurn(
            "chat",
            payload,
            conversation_id,
            create=self.existing_id is None,
            temporary=self.is_temporary,
            agent_id=self.agent_id,
            ephemeral_agent=self.ephemeral_agent,
            parent_id=self.parent_message_id,
            regenerate=again if self.is_regenerate or continues else None,
            after=after,
            recovers=self.recovery_steer_id,
            on_busy="follow" if self.on_busy == "queue" else self.on_busy,
            receipt=present(
                clientRequestId=self.client_request_id or key, text=self.text, parentMessageId=self.parent_message_id
            ),
        )


class Abort(Body):
    stream_id: Id | None = None
    conversation_id: Id | None = None
    abort_key: Id | None = None
    run_id: Id | None = None
    generation_created_at: Any = None

    def conversation(self) -> str | None:
        """None for a client that gives only `runId`, or that has not yet learnt its new conversation's id."""
        names = {self.stream_id, self.conversation_id, (self.abort_key or "").partition(":")[0]}
        named = {name for name in names if name and name != NEW}
        if len(named) > 1:
            raise Invalid("INVALID_ABORT_TARGET", "`conversationId`, `streamId` and `abortKey` name different things.")
        if not (named or self.run_id or NEW in names):
            raise Invalid("INVALID_ABORT_TARGET", "Give `conversationId`, `streamId`, `abortKey` or `runId`.")
        return next(iter(named), None)


@router.post("")
@router.post("/agents", include_in_schema=False)
def start(runtime: Wired, caller: Authenticated, body: Start, key: IdempotencyKey) -> ChatStarted:
    """Accept a turn. Its frames follow on the stream or the WebSocket."""
    request_id = body.client_request_id or key
    conversation_id = body.existing_id or turns.conversation_id_for(caller.principal, request_id)
    identity = turns.Identity(
        turns.run_id_for("run_", caller.principal, request_id),
        request_id,
        fingerprint(body.but(conversation_id=body.existing_id), without={"client_request_id", "endpoint"}),
        lambda run: _unmarked_fingerprint(runtime, body, conversation_id, run),
    )
    submitted = turns.send(runtime, caller, identity, lambda: body.turn(conversation_id, key))
    return _started(runtime, turns.once_admitted(runtime, submitted) if body.on_busy == "replace" else submitted)


def _started(runtime: Runtime, submitted: turns.Submitted) -> ChatStarted:
    run = submitted.run
    reply = ChatStarted(
        conversationId=run.conversation_id, runId=run.id, status="settled", generationProtocolVersion=VERSION
    )
    if run.settled_at is None:
        reply["status"] = "queued" if run.status == "queued" else "resumed" if submitted.replayed else "started"
    elif replacement := lookup.replacement_of(runtime, run):
        reply["status"], run = "replaced", replacement
    else:
        return reply
    return {**reply, "streamId": run.conversation_id, "generationCreatedAt": run.created_at}


def _unmarked_fingerprint(runtime: Runtime, body: Start, conversation_id: str, run: Run) -> str:
    """What release 0.1 would have stored, had this request made that run."""
    said = (body.text, body.named_files, body.quotes)
    if body.is_regenerate:
        asked = RunLog.open(runtime, run.id).state.envelope.payload
        said = (asked.text, asked.file_ids, asked.quotes)
    agent_id = EPHEMERAL if body.ephemeral_agent else body.agent_id or run.agent_id
    return digest(*said, body.manual_skills, body.graph_input, conversation_id, agent_id, body.ephemeral_agent)[:32]


@router.post("/abort")
def abort(runtime: Wired, caller: Authenticated, body: Abort) -> ChatAborted:
    """Stop a run. The reply waits a few seconds for it to settle, so the next turn can start straight away."""
    created_at = generation(body.generation_created_at)
    log = lookup.to_abort(runtime, caller.principal, body.run_id, body.conversation(), created_at)
    reply = ChatAborted(success=control.abort_and_wait(log), runId=log.run.id, generationProtocolVersion=VERSION)
    assert log.state.ended
    if reply["success"]:
        reply |= {"aborted": log.run.conversation_id, "pendingSteers": log.state.leftover_steers() or None}
    else:
        reply |= {"settled": True, "code": "RUN_ALREADY_SETTLED"}
        reply |= {"streamId": log.run.conversation_id, "terminalStatus": log.state.ended.status}
    return compact(reply)


@router.get("/active")
def active(runtime: Wired, caller: Authenticated) -> ActiveChats:
    """The conversations in which the caller has a run going or paused."""
    return {"activeJobIds": [run.conversation_id for run in lookup.active(runtime, caller.principal)]}
