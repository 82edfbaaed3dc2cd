"""AG-UI's one route."""

import json
from collections.abc import AsyncIterator
from dataclasses import replace
from typing import Annotated, Any, Literal

from fastapi import Request, Response
from pydantic import Field, StrictBool, ValidationError

from turnlane.api.front_ends.ag_ui.events import AgUiStream, Page, failed
from turnlane.api.front_ends.ag_ui.messages import LONGEST_HISTORY, history
from turnlane.api.front_ends.asks import Given, run_of
from turnlane.api.front_ends.content import Attached, user_message
from turnlane.api.front_ends.legs import Chat, Leg, OnBusy, Said
from turnlane.api.front_ends.rendering import respond
from turnlane.api.front_ends.resent import ChatId, Resent, checked
from turnlane.api.http.dependencies import Authenticated, Body, Id, PathId, Wired
from turnlane.api.http.routing import Router, streams
from turnlane.api.http.streams import event, event_stream
from turnlane.conversations.graph_state import current_state
from turnlane.conversations.tree import find_conversation
from turnlane.domain.base import Json, Model, present
from turnlane.domain.config import Name
from turnlane.domain.errors import Forbidden, Invalid, NotFound
from turnlane.domain.messages import Message, ToolSpec
from turnlane.domain.run.envelope import TurnInput
from turnlane.domain.times import zone
from turnlane.runs.log import RunLog
from turnlane.schemas.front_ends import AgUiEvent

router = Router(prefix="/api/ag-ui", tags=["front ends"])

MOST_TOOLS = 128


class PageTool(Body):
    passed_over = frozenset({"metadata"})

    name: Name
    description: str = ""
    parameters: Json | None = None

    def spec(self) -> ToolSpec:
        if self.parameters and self.parameters.get("type", "object") != "object":
            raise Invalid("INVALID_REQUEST", f"The `parameters` of {self.name} must be the schema of an object.")
        return ToolSpec(name=self.name, description=self.description, **present(parameters=self.parameters or None))


class Context(Body):
    description: str
    value: str


class Resume(Body):
    passed_over = frozenset({"metadata"})

    interrupt_id: Annotated[str, Field(max_length=1024)]
    status: Literal["resolved", "cancelled"]
    payload: Any = None


class Forwarded(Body):
    variables: Json = {}
    timezone: str | None = None
    on_busy: OnBusy = "refuse"
    regenerate: StrictBool = False


class RunInput(Body):
    passed_over = frozenset({"parentRunId", "protocolVersion"})

    thread_id: ChatId
    run_id: Id
    messages: list[Resent] = []
    tools: Annotated[list[PageTool], Field(max_length=MOST_TOOLS)] = []
    context: list[Context] = []
    state: Any = None
    forwarded_props: Forwarded = Forwarded()
    resume: list[Resume] = []


class Source(Model):
    type: Literal["data", "url"]
    value: str
    mime_type: str = ""


class SentPart(Model):
    type: Literal["text", "image", "audio", "video", "document"]
    text: str = ""
    source: Source | None = None
    metadata: Any = None

    def attached(self) -> Attached:
        if (source := self.source) is None:
            raise Invalid("INVALID_REQUEST", f"A part of the type `{self.type}` needs a `source`.")
        url = source.value if source.type == "url" else f"data:{source.mime_type};base64,{source.value}"
        name = self.metadata.get("filename") if isinstance(self.metadata, dict) else None
        return Attached(url, source.mime_type or f"{self.type}/*", name if isinstance(name, str) else None)


class Sent(Model):
    content: str | list[SentPart] = ""
    tool_call_id: str = ""
    error: str | None = None

    @property
    def parts(self) -> list[SentPart]:
        return [SentPart(type="text", text=self.content)] if isinstance(self.content, str) else self.content

    @property
    def text(self) -> str:
        return "\n\n".join(part.text for part in self.parts if part.type == "text")


class Verdict(Model):
    approved: StrictBool | None = None
    edited_args: Json | None = None
    reason: str | None = None


@router.post("/{agent_id}", responses=streams(AgUiEvent))
def run(runtime: Wired, caller: Authenticated, request: Request, agent_id: PathId, body: RunInput) -> Response:
    """Take what is new, and stream the reply up to its end or its next pause. With no messages, send the history."""
    on_busy = body.forwarded_props.on_busy
    chat = Chat(runtime, caller, request, "ag-ui", agent_id, body.thread_id, on_busy, lambda: _settings(chat, body))
    held = [message.model_dump() for message in body.messages]
    page = Page(body.thread_id, body.run_id, held, lambda: _graph_state(chat))
    if body.resume:
        try:
            leg: Leg | None = _resume(chat, body.resume)
        except (Invalid, Forbidden, NotFound) as error:
            return _at_once([page.started(), failed(error)])
    else:
        leg = _take(chat, body)
    if leg is None:
        page = replace(page, messages=history(chat, chat.exchanges.page(LONGEST_HISTORY)))
        if not chat.exchanges.active:
            snapshot = AgUiEvent(type="MESSAGES_SNAPSHOT", messages=page.messages)
            return _at_once([page.started(), snapshot, *page.finished({"type": "success"}, [])])
        leg = Leg(chat.exchanges.active)
    return respond(chat, leg, lambda state: AgUiStream(state, leg, page))


def _take(chat: Chat, body: RunInput) -> Leg | None:
    """None if the request brings nothing, and so only asks where the thread stands."""
    messages = body.messages
    asked = [at for at, message in enumerate(messages) if message.role == "user"]
    at = asked[-1] if asked else -1
    if replies := [message.id for message in messages[at + 1 :] if message.role == "assistant"]:
        if leg := chat.hand_back(replies[-1], _results(messages[at + 1 :])):
            return leg
        if not body.forwarded_props.regenerate and (last := chat.exchanges.last_of(replies[-1])):
            return Leg(chat.open(last.run_id))
    if not asked:
        return chat.say(Said(body.run_id, "", Message(role="user"))) if _changed_state(chat, body.state) else None
    if body.forwarded_props.regenerate and (leg := chat.say_again(messages[at].id, nonce=body.run_id)):
        return leg
    sent = checked(Sent, messages[at])
    message = user_message(chat, sent.text, [part.attached() for part in sent.parts if part.type != "text"])
    before = [each.id for each in messages[:at] if each.role in ("user", "assistant")]
    results = _results(messages[asked[-2] if len(asked) > 1 else 0 : at])
    return chat.say(Said(messages[at].id, sent.text, message, before, results), request_id=body.run_id)


def _results(messages: list[Resent]) -> dict[str, Message]:
    """A result whose id ends as ours do is one that we sent."""
    given = (checked(Sent, each) for each in messages if each.role == "tool" and not each.id.endswith(":result"))
    return {
        sent.tool_call_id: Message(
            role="tool", tool_call_id=sent.tool_call_id, content=sent.error or sent.text, is_error=bool(sent.error)
        )
        for sent in given
    }


def _resume(chat: Chat, entries: list[Resume]) -> Leg:
    given = {entry.interrupt_id: _given(entry) for entry in entries}
    if leg := chat.reply(chat.open(run_of(entries[0].interrupt_id)), given):
        return leg
    raise Invalid("INVALID_ANSWER", "`resume` names no interrupt of this thread.")


def _given(entry: Resume) -> Given:
    """A payload that is no verdict may still answer a question or a graph."""
    if entry.status == "cancelled":
        return Given(cancelled=True)
    try:
        verdict = Verdict.model_validate(entry.payload, extra="forbid")
    except ValidationError:
        return Given(entry.payload)
    return Given(entry.payload, verdict.approved, verdict.edited_args, verdict.reason)


def _settings(chat: Chat, body: RunInput) -> TurnInput:
    if chat.agent.graph and (body.tools or body.context):
        raise Invalid("INVALID_REQUEST", "This agent is a custom graph, which takes `state`, not `tools` or `context`.")
    tools = {tool.name: tool for tool in body.tools}.values()
    facts = [each.model_dump() for each in body.context]
    return TurnInput(
        variables=body.forwarded_props.variables,
        timezone=zone(body.forwarded_props.timezone),
        client_tools=[tool.spec() for tool in tools],
        page_context=json.dumps(facts, ensure_ascii=False).replace("<", "\\u003c") if facts else "",
        graph_input=_changed_state(chat, body.state) or None,
        graph_input_is_state=bool(chat.agent.graph),
    )


def _changed_state(chat: Chat, state: Any) -> Json:
    """A page sends all of its state back. Only the keys that it has changed are input."""
    if not (chat.agent.graph and isinstance(state, dict) and state):
        return {}
    stored = _graph_state(chat) or {}
    return {key: value for key, value in state.items() if key != "messages" and stored.get(key, ...) != value}


def _graph_state(chat: Chat) -> Json | None:
    runtime = chat.runtime
    if not (chat.agent.graph and (conversation := find_conversation(runtime, chat.caller.principal, chat.id))):
        return None
    going = RunLog.open(runtime, conversation.holder, detail="checkpoints").state if conversation.holder else None
    try:
        values = current_state(runtime, conversation, going, private=False)["values"]
    except NotFound:
        return None
    return {key: value for key, value in values.items() if key != "messages"}


def _at_once(events: list[AgUiEvent]) -> Response:
    async def stream() -> AsyncIterator[bytes]:
        yield b"".join(map(event, events))

    return event_stream(stream())
