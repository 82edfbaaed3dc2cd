"""Chat Completions: the request's messages are the whole history, and `model` names an agent."""

from typing import Annotated, ClassVar, Literal

from fastapi import Request, Response
from pydantic import Field

from turnlane.access.callers import Caller
from turnlane.api.http.dependencies import Authenticated, Id, IdempotencyKey, Wired
from turnlane.api.http.routing import Router, streams
from turnlane.api.http.waiting import Reply, RunResponse, submit_with_permit
from turnlane.api.openai.call_ids import restored
from turnlane.api.openai.completion import PREFIX, Chunks, completion
from turnlane.api.openai.content import CallId, Content, Fields, Part, Role, call_of, invalid, message_of, paired
from turnlane.api.openai.options import (
    Effort,
    Format,
    Options,
    Tokens,
    Verbosity,
    identity_of,
    run_request,
    submission_of,
)
from turnlane.domain.messages import Message
from turnlane.domain.run.envelope import TurnInput
from turnlane.runs.log import RunLog
from turnlane.runs.turns import Identity, Submission
from turnlane.schemas.openai import ChatCompletion, ChatCompletionChunk
from turnlane.wiring import Runtime

router = Router(tags=["openai"])


class CalledFunction(Fields):
    name: str
    arguments: str


class MessageCall(Fields):
    id: CallId
    type: Literal["function"] = "function"
    function: CalledFunction


class ChatMessage(Fields):
    refused: ClassVar = {"function_call": "Send it in `tool_calls`.", "audio": "Send its transcript as `content`."}

    role: Role
    content: Content = []
    tool_calls: list[MessageCall] = []
    tool_call_id: CallId | None = None
    name: str | None = None
    refusal: str | None = None

    def message(self) -> Message:
        if self.tool_calls and self.role != "assistant":
            raise invalid("Only an assistant's message can have `tool_calls`.")
        if not self.content and self.role != "assistant":
            raise invalid(f"A message with the role `{self.role}` needs `content`.")
        calls = [call_of(call.id, call.function.name, call.function.arguments) for call in self.tool_calls]
        return message_of(self.role, self._parts(), tool_calls=calls, tool_call_id=self.tool_call_id)

    def _parts(self) -> list[Part]:
        """Only OpenAI has a field for who spoke, so a user's name goes above their words. Another's is a mere label."""
        speaker = [Part(type="text", text=f"{self.name}:")] if self.name and self.role == "user" else []
        return [*speaker, *self.content, *([Part(type="refusal", refusal=self.refusal)] if self.refusal else [])]


class CompletionRequest(Options):
    protocol = "chat.completions"
    id_prefix = PREFIX
    newer_fields: ClassVar = {"messages": {"__all__": {"name", "refusal"}}}

    messages: Annotated[list[ChatMessage], Field(min_length=1)]
    conversation_id: Id | None = None
    parent_message_id: Id | None = None
    max_completion_tokens: Tokens | None = None
    max_tokens: Tokens | None = None
    stop: str | list[str] | None = None
    seed: int | None = None
    logit_bias: dict[str, float] | None = None
    reasoning_effort: Effort | None = None
    verbosity: Verbosity | None = None
    response_format: Format | None = None
    n: Literal[1] = 1
    logprobs: Literal[False] = False
    modalities: list[Literal["text"]] = ["text"]

    def payload(self, messages: list[Message]) -> TurnInput:
        parameters = self.model_dump(include={"seed", "reasoning_effort", "verbosity"}) | {
            "max_completion_tokens": min(filter(None, [self.max_completion_tokens, self.max_tokens]), default=None),
            "stop": self.stop or None,
            "logit_bias": self.logit_bias or None,
        }
        labels = {"metadata", "user", "safety_identifier", "prompt_cache_key"}
        echo = self.model_dump(include=labels, exclude_defaults=True)
        return self.turn(self.response_format, parameters, messages=messages, standalone=True, echo=echo)


@router.post("/api/agents/v1/chat/completions", response_model=ChatCompletion, responses=streams(ChatCompletionChunk))
def create_completion(
    runtime: Wired,
    caller: Authenticated,
    request: Request,
    body: CompletionRequest,
    idempotency_key: IdempotencyKey,
) -> Response:
    """Run an agent. With `conversation_id`, the turn is added to that conversation, which must be free."""
    identity = identity_of(caller, body, idempotency_key)
    submit_with_permit(runtime, caller, request, identity, lambda: _submission(runtime, caller, identity, body))
    reply = Reply(completion, Chunks, stream=body.stream, detached=bool(idempotency_key), stored=body.store)
    return RunResponse(request, RunLog(runtime, identity.run_id), reply)


def _submission(runtime: Runtime, caller: Caller, identity: Identity, body: CompletionRequest) -> Submission:
    if body.parent_message_id and not body.conversation_id:
        raise invalid("`parent_message_id` needs a `conversation_id`.")
    if body.conversation_id and not body.store:
        raise invalid("A turn in a conversation is stored, so `store` cannot be false with a `conversation_id`.")
    messages = restored(runtime, caller.principal, paired(each.message() for each in body.messages), PREFIX)
    asked = run_request(runtime, caller, identity, body, body.payload(messages))
    if body.conversation_id:
        return Submission(asked, body.conversation_id, parent=body.parent_message_id)
    return submission_of(runtime, asked, store=body.store)
