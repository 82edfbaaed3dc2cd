"""The Responses API: creating a response, and reading or following one."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import Annotated, Any, Literal

from fastapi import Query, Request, Response
from fastapi.responses import JSONResponse
from pydantic import BeforeValidator, Field, StrictBool

from turnlane.access.callers import Caller
from turnlane.api.http.dependencies import Authenticated, Id, IdempotencyKey, Wired
from turnlane.api.http.output import client_calls
from turnlane.api.http.routing import Router, streams
from turnlane.api.http.streams import require_permit
from turnlane.api.http.waiting import Reply, RunResponse, submit_with_permit
from turnlane.api.openai.call_ids import response_call_id, restored
from turnlane.api.openai.content import invalid, paired
from turnlane.api.openai.items import Item, may_carry_a_call, transcript_of
from turnlane.api.openai.options import (
    Effort,
    Format,
    Options,
    Strict,
    Tokens,
    Verbosity,
    identity_of,
    run_request,
    submission_of,
)
from turnlane.api.openai.response import DEFAULTS, PREFIX, Events, response
from turnlane.api.openai.routes.models import list_models
from turnlane.api.openai.routes.stored_responses import open_response
from turnlane.domain.errors import Conflict, Invalid, NotFound
from turnlane.domain.identity import Principal
from turnlane.domain.messages import Message
from turnlane.domain.run.envelope import TurnInput
from turnlane.domain.run.state import RunState
from turnlane.runs.log import RunLog
from turnlane.runs.turns import Identity, Submission, submit
from turnlane.schemas import compact
from turnlane.schemas.openai import ModelList
from turnlane.schemas.openai_responses import ResponseEvent, ResponseItem, ResponseObject, TextFormat, TextSettings
from turnlane.store.kinds.conversations import Branch, Conversation
from turnlane.store.rows import Change
from turnlane.wiring import Runtime

router = Router(prefix="/api/agents/v1/responses", tags=["openai"])


class Text(Strict):
    format: Format = Format()
    verbosity: Verbosity | None = None

    def describe(self) -> TextSettings:
        """Open Responses does not repeat the schema."""
        given, shown = self.format, TextFormat(type=self.format.type)
        if given.type == "json_schema":
            shown |= {
                "name": given.name,
                "description": given.description,
                "schema": None,
                "strict": bool(given.strict),
            }
        return compact(TextSettings(format=shown, verbosity=self.verbosity))


class Reasoning(Strict):
    effort: Effort | None = None
    summary: Literal["auto", "concise", "detailed"] | None = None


def _as_items(given: Any) -> Any:
    return [{"role": "user", "content": given}] if isinstance(given, str) and given else given or []


class ResponseRequest(Options):
    protocol = "responses"
    id_prefix = PREFIX

    input: Annotated[list[Item], Field(min_length=1), BeforeValidator(_as_items, str | list[Item])]
    instructions: str = ""
    previous_response_id: Id | None = None
    background: StrictBool = False
    max_output_tokens: Tokens | None = None
    text: Text = Text()
    reasoning: Reasoning | None = None
    truncation: Literal["auto", "disabled"] = "disabled"
    include: list[Literal["reasoning.encrypted_content", "librechat:tool_calls"]] = []

    @property
    def waits(self) -> bool:
        """Whether its client stays connected while the run goes on."""
        return self.stream or not self.background

    def payload(self, messages: list[Message]) -> TurnInput:
        """A client runs every function call that it sees, so the agent's own are hidden unless it asks for them."""
        parameters = {
            "max_completion_tokens": self.max_output_tokens,
            "reasoning_effort": self.reasoning and self.reasoning.effort,
            "reasoning_summary": self.reasoning and self.reasoning.summary,
            "verbosity": self.text.verbosity,
        }
        given = self.model_dump(include=DEFAULTS.keys() & self.model_fields_set - {"service_tier"})
        settings = given | {"text": self.text.describe()} if "text" in given else given
        shows = "librechat:tool_calls" in self.include
        echo = {"settings": settings, "showsOwnCalls": shows, "idsNameRun": not shows}
        return self.turn(self.text.format, parameters, messages=messages, instructions=self.instructions, echo=echo)


@router.post("", response_model=ResponseObject, responses=streams(ResponseEvent))
def create_response(
    runtime: Wired,
    caller: Authenticated,
    request: Request,
    body: ResponseRequest,
    idempotency_key: IdempotencyKey,
) -> Response:
    """Run an agent. Responses that continue one chain share a conversation, and take turns in it."""
    identity = identity_of(caller, body, idempotency_key)
    prepare = partial(_submission, runtime, caller, identity, body)
    if body.waits:
        submit_with_permit(runtime, caller, request, identity, prepare)
    else:
        submit(runtime, identity, prepare)
    reply = Reply(
        response,
        Events,
        stream=body.stream,
        detached=body.background or bool(idempotency_key),
        stored=body.store,
        waits=not body.background,
    )
    return RunResponse(request, RunLog(runtime, identity.run_id), reply)


def _submission(runtime: Runtime, caller: Caller, identity: Identity, body: ResponseRequest) -> Submission:
    if body.background and not body.store:
        raise invalid("A `background` response must be stored, or it could never be read.")
    previous = _previous(runtime, caller.principal, body.previous_response_id)
    waiting = (
        {response_call_id(previous, tool.call.id): tool.call.id for tool in client_calls(previous)} if previous else {}
    )
    given = transcript_of(body.input, _item_finder(runtime, caller.principal))
    if not (messages := paired(given, waiting)):
        raise invalid("`input` holds no message.")
    if previous:
        messages = [
            each.but(tool_call_id=waiting[each.tool_call_id]) if each.tool_call_id in waiting else each
            for each in messages
        ]
    elif not any(map(may_carry_a_call, body.input)):
        messages = restored(runtime, caller.principal, messages, PREFIX)
    asked = run_request(runtime, caller, identity, body, body.payload(messages))
    submission = submission_of(runtime, asked, store=body.store)
    if previous:
        below = Branch(turn=previous.plan.turn, message_id=previous.plan.reply_id)
        chain = previous.plan.conversation_id
        submission = replace(
            submission,
            check=_unless_paused(runtime, submission),
            conversation_id=chain,
            create=False,
            parent=below,
            on_busy="queue",
        )
    return submission


def _unless_paused(runtime: Runtime, submission: Submission) -> Callable[[Conversation], list[Change]]:
    """A response waits for a sibling that is running, but not for one that may wait a day for a person."""

    def checked(conversation: Conversation) -> list[Change]:
        if conversation.holder and (action := RunLog.open(runtime, conversation.holder).state.pending_action()):
            message = "Another response in this chain is waiting for a decision. Resume it or cancel it first."
            raise Conflict("CONVERSATION_BUSY", message, runId=action["runId"], actionId=action["actionId"])
        return submission.check(conversation)

    return checked


@router.get("/models")
def list_response_models(runtime: Wired, caller: Authenticated) -> ModelList:
    return list_models(runtime, caller)


@router.get("/{response_id}", response_model=ResponseObject, responses=streams(ResponseEvent))
def get_response(
    runtime: Wired,
    caller: Authenticated,
    request: Request,
    response_id: str,
    stream: bool = False,
    starting_after: Annotated[int | None, Query(ge=0)] = None,
) -> Response:
    """The response as it stands, or with `stream` its events, from the start or after a `sequence_number`."""
    log = open_response(runtime, caller.principal, response_id)
    if not stream:
        return JSONResponse(response(log.state))
    if not log.state.settled:
        require_permit(request, caller)
    events = partial(Events, after=-1 if starting_after is None else starting_after)
    return RunResponse(request, log, Reply(response, events, stream=True, detached=True))


def _previous(runtime: Runtime, principal: Principal, response_id: str | None) -> RunState | None:
    if response_id is None:
        return None
    try:
        state = open_response(runtime, principal, response_id).state
    except NotFound as missing:
        raise NotFound("previous_response_not_found", missing.message) from None
    if not state.settled:
        raise Invalid("previous_response_unfinished", "The previous response has not finished. Wait, or cancel it.")
    if not state.admitted:
        raise Invalid("previous_response_unfinished", "The previous response was cancelled before it began.")
    return state


def _item_finder(runtime: Runtime, principal: Principal) -> Callable[[str], ResponseItem]:
    """An item's id holds its response's, and each response is read once."""

    @cache
    def items_of(response_id: str) -> dict[str, ResponseItem]:
        return {item["id"]: item for item in response(open_response(runtime, principal, response_id).state)["output"]}

    def find(item_id: str) -> ResponseItem:
        try:
            return items_of(PREFIX + item_id.split("_")[1])[item_id]
        except (NotFound, LookupError):
            raise NotFound("item_not_found", f"No stored response has the output item {item_id!r}.") from None

    return find
