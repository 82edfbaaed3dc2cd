"""Sending to a chat, resuming its reply, and reading its history."""

from typing import Annotated, Any, Literal

from fastapi import Query, Request, Response
from pydantic import Field, StrictBool

from turnlane.api.front_ends.ai_sdk.chunks import UIMessageStream
from turnlane.api.front_ends.ai_sdk.messages import history
from turnlane.api.front_ends.asks import Given
from turnlane.api.front_ends.content import Attached, user_message
from turnlane.api.front_ends.exchanges import Exchange
from turnlane.api.front_ends.legs import Chat, Leg, OnBusy, Said
from turnlane.api.front_ends.parts import text_of
from turnlane.api.front_ends.rendering import respond
from turnlane.api.front_ends.resent import ChatId, Resent, checked
from turnlane.api.http.dependencies import Authenticated, Body, Id, Limit, PathId, Wired
from turnlane.api.http.routing import Router, streams
from turnlane.domain.base import MINUTE, Json, Model
from turnlane.domain.errors import Conflict, Invalid
from turnlane.domain.messages import Message
from turnlane.domain.run.envelope import TurnInput
from turnlane.domain.run.state import RunState
from turnlane.domain.times import zone
from turnlane.schemas.front_ends import UIChunk, UIMessagePage

router = Router(prefix="/api/ai-sdk/{agent_id}", tags=["front ends"])

HEADERS = {"x-vercel-ai-ui-message-stream": "v1"}
# For so long after it ends, a reply that took text back is sent again to any page that resumes.
CORRECTION_WINDOW = 10 * MINUTE

Reset = Annotated[Literal["step"] | None, Query(description="Take text back with `reset-step`, which needs version 7.")]


class ChatRequest(Body):
    id: ChatId
    messages: Annotated[list[Resent], Field(min_length=1)]
    trigger: Literal["submit-message", "regenerate-message"] = "submit-message"
    message_id: Id | None = None
    variables: Json = {}
    timezone: str | None = None
    on_busy: OnBusy = "refuse"


class Approval(Model):
    id: str
    approved: StrictBool | None = None
    reason: str | None = None


class SentPart(Model):
    """What is read of a part. A tool's name and input never are."""

    type: str
    text: str = ""
    url: str = ""
    media_type: str = ""
    filename: str | None = None
    tool_call_id: str = ""
    state: str = ""
    provider_executed: bool | None = None
    output: Any = None
    error_text: str | None = None
    approval: Approval | None = None


class Sent(Model):
    parts: list[SentPart] = []


@router.post("", responses=streams(UIChunk))
def send(
    runtime: Wired, caller: Authenticated, request: Request, agent_id: PathId, body: ChatRequest, reset: Reset = None
) -> Response:
    """Take what is new in the messages, and stream the reply up to its end or its next pause."""
    settings = TurnInput(variables=body.variables, timezone=zone(body.timezone))
    chat = Chat(runtime, caller, request, "ai-sdk", agent_id, body.id, body.on_busy, lambda: settings)
    *before, last = body.messages
    if last.role == "assistant":
        return _stream(chat, _continue(chat, last), None, reset)
    if last.role != "user":
        raise Invalid("INVALID_REQUEST", "The last message must be the user's or the assistant's.")
    again = chat.say_again(last.id) if body.trigger == "regenerate-message" else None
    if again and again.log is chat.exchanges.active:
        return _stream(chat, again, chat.exchanges.chain(), reset)
    take = chat.edit if body.message_id == last.id else chat.say
    return _stream(chat, again or take(_said(chat, last, before)), None, reset)


@router.get("/{conversation_id}/stream", responses=streams(UIChunk) | {204: {"description": "No reply is going."}})
def resume(
    runtime: Wired,
    caller: Authenticated,
    request: Request,
    agent_id: PathId,
    conversation_id: PathId,
    finished: Annotated[bool, Query(description="Send the newest reply even if it is over.")] = False,
    reset: Reset = None,
) -> Response:
    """The reply that is going or paused, from its start."""
    chat = Chat(runtime, caller, request, "ai-sdk", agent_id, conversation_id)
    log = chat.latest()
    if not log or (log.state.settled and not finished and not _lately_corrected(log.state, runtime.clock.now())):
        return Response(status_code=204)
    return _stream(chat, Leg(log), chat.exchanges.chain(), reset)


@router.get("/{conversation_id}/messages")
def list_messages(
    runtime: Wired,
    caller: Authenticated,
    request: Request,
    agent_id: PathId,
    conversation_id: PathId,
    limit: Limit = 100,
    cursor: Annotated[str | None, Query(pattern="^[1-9][0-9]{0,11}$")] = None,
) -> UIMessagePage:
    """The messages to open a chat with, of `limit` replies at most. A chat that has not begun has none."""
    chat = Chat(runtime, caller, request, "ai-sdk", agent_id, conversation_id)
    return history(chat, limit, int(cursor) if cursor else None)


def _stream(chat: Chat, leg: Leg, chain: list[Exchange] | None, reset: str | None) -> Response:
    return respond(
        chat, leg, lambda state: UIMessageStream(state, chat.request, leg.after, chain, resets=bool(reset)), HEADERS
    )


def _lately_corrected(state: RunState, now: int) -> bool:
    recent = now < state.times["Ended"] + CORRECTION_WINDOW
    return recent and any(frame.get("event") == "on_run_step_reset" for frame in state.frames)


def _said(chat: Chat, message: Resent, before: list[Resent]) -> Said:
    parts = checked(Sent, message).parts
    if unread := [part.type for part in parts if part.type not in ("text", "file")]:
        raise Invalid("INVALID_REQUEST", f"A user's message takes `text` and `file` parts, not {unread[0][:80]!r}.")
    text = "\n\n".join(part.text for part in parts if part.type == "text")
    files = [Attached(part.url, part.media_type, part.filename) for part in parts if part.type == "file"]
    results = _results(checked(Sent, before[-1]).parts) if before and before[-1].role == "assistant" else {}
    return Said(message.id, text, user_message(chat, text, files), [each.id for each in before], results)


def _continue(chat: Chat, message: Resent) -> Leg:
    """A message keeps its old answers, so those to a pause that is waiting come first, and those to a past one last."""
    parts = checked(Sent, message).parts
    log, given = chat.latest(), _replies(parts)
    leg = chat.reply(log, given) if log and log.state.pause else None
    leg = leg or chat.hand_back(message.id, _results(parts)) or (chat.reply(log, given) if log else None)
    if leg is None:
        raise Conflict("STALE_ACTION", "The message answers nothing that this chat waits for. Resume its stream.")
    return leg


def _outputs(parts: list[SentPart]) -> list[SentPart]:
    return [part for part in parts if part.state in ("output-available", "output-error") and not part.provider_executed]


def _results(parts: list[SentPart]) -> dict[str, Message]:
    return {
        part.tool_call_id: Message(
            role="tool",
            tool_call_id=part.tool_call_id,
            content=(part.error_text or "The tool failed.") if part.state == "output-error" else text_of(part.output),
            is_error=part.state == "output-error",
        )
        for part in _outputs(parts)
    }


def _replies(parts: list[SentPart]) -> dict[str, Given]:
    approvals = [part.approval for part in parts if part.approval and part.state == "approval-responded"]
    decided = {each.id: Given(approved=each.approved, reason=each.reason) for each in approvals}
    told = {part.tool_call_id: Given(part.output, cancelled=part.state == "output-error") for part in _outputs(parts)}
    return told | decided
