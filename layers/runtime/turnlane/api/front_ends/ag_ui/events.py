"""A leg of a run as AG-UI's events. A leg is what AG-UI calls a run."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from turnlane.api.front_ends.ag_ui.messages import messages_of, result_id
from turnlane.api.front_ends.asks import Ask, asks_of
from turnlane.api.front_ends.exchanges import citations_of, reply_id_of
from turnlane.api.front_ends.legs import Leg
from turnlane.api.front_ends.parts import Part
from turnlane.api.front_ends.rendering import Renderer
from turnlane.domain.base import Json, iso
from turnlane.domain.errors import TurnlaneError
from turnlane.domain.run.state import RunState
from turnlane.schemas.actions import PendingAction
from turnlane.schemas.front_ends import AgUiEvent, AgUiInterrupt, AgUiOutcome, AgUiUsage
from turnlane.telemetry import log_failure

Events = Iterator[AgUiEvent]

PREFIXES = {"text": "TEXT_MESSAGE", "think": "REASONING_MESSAGE"}
APPROVAL = {
    "type": "object",
    "properties": {"approved": {"type": "boolean"}, "editedArgs": {"type": "object"}, "reason": {"type": "string"}},
    "required": ["approved"],
}


@dataclass(frozen=True)
class Page:
    """The ids that a request gave, the messages that its page is to hold, and a way to read any graph's state."""

    thread_id: str
    run_id: str
    messages: list[Json]
    graph_state: Callable[[], Json | None]

    def started(self) -> AgUiEvent:
        return AgUiEvent(type="RUN_STARTED", threadId=self.thread_id, runId=self.run_id)

    def finished(self, outcome: AgUiOutcome, usage: list[AgUiUsage]) -> Events:
        try:
            values = self.graph_state()
        except Exception as cause:
            log_failure("reading a graph's state", cause)
            yield AgUiEvent(type="RUN_ERROR", code="run_unreadable", message="The graph's state could not be read.")
            return
        if values is not None:
            yield AgUiEvent(type="STATE_SNAPSHOT", snapshot=values)
        yield AgUiEvent(type="RUN_FINISHED", threadId=self.thread_id, runId=self.run_id, outcome=outcome, usage=usage)


def failed(error: TurnlaneError) -> AgUiEvent:
    return AgUiEvent(type="RUN_ERROR", code=error.code, message=error.message)


class AgUiStream(Renderer):
    def __init__(self, state: RunState, leg: Leg, page: Page) -> None:
        super().__init__(state, leg.after)
        self._leg = leg
        self._page = page
        results = (message for message in page.messages if message["role"] == "tool")
        self._result_ids = {str(message.get("toolCallId")): message["id"] for message in results}

    def opening(self) -> Events:
        """A page that retries may hold half of the leg, to which it would add the whole."""
        yield self._page.started()
        if self._leg.replayed:
            yield self._snapshot([message["id"] for message in self._page.messages if message["role"] == "reasoning"])

    def begin(self, part: Part) -> Events:
        if part.kind == "call":
            call = AgUiEvent(type="TOOL_CALL_START", toolCallId=part.call_id, toolCallName=part.name)
            yield call | {"parentMessageId": part.message_id}
        elif part.kind == "text":
            yield AgUiEvent(type="TEXT_MESSAGE_START", messageId=part.id, role="assistant")
        else:
            yield AgUiEvent(type="REASONING_START", messageId=part.id)
            yield AgUiEvent(type="REASONING_MESSAGE_START", messageId=part.id, role="reasoning")

    def extend(self, part: Part, text: str) -> Events:
        if part.kind == "call":
            yield AgUiEvent(type="TOOL_CALL_ARGS", toolCallId=part.call_id, delta=text)
        else:
            yield AgUiEvent(type=f"{PREFIXES[part.kind]}_CONTENT", messageId=part.id, delta=text)

    def end(self, part: Part) -> Events:
        if part.kind == "call":
            yield AgUiEvent(type="TOOL_CALL_END", toolCallId=part.call_id)
            return
        yield AgUiEvent(type=f"{PREFIXES[part.kind]}_END", messageId=part.id)
        if part.kind == "think":
            yield AgUiEvent(type="REASONING_END", messageId=part.id)

    def answer(self, part: Part) -> Events:
        assert part.result
        result = AgUiEvent(type="TOOL_CALL_RESULT", messageId=result_id(part, self._result_ids), role="tool")
        yield result | {"toolCallId": part.call_id, "content": part.result.output}
        for attachment in part.result.attachments:
            yield AgUiEvent(type="CUSTOM", name="attachment", value=attachment)

    def withdraw(self, kept: int) -> Events:
        """A snapshot does not close what is open, so the parts that stay are left as they are."""
        gone = self.shown[kept:]
        del self.shown[kept:]
        for part in gone:
            if part.open:
                yield from self.end(part)
        yield self._snapshot([part.id for part in gone if part.kind == "think"])

    def closing(self, error: TurnlaneError | None) -> Events:
        if error:
            yield failed(error)
            return
        if citations := citations_of(self.state):
            yield AgUiEvent(type="CUSTOM", name="citations", value=citations)
        yield from self._page.finished(self._outcome(), self._usage())

    def _snapshot(self, reasoning: list[str]) -> AgUiEvent:
        """The page's messages, with `shown` in place of any that it has of this run.

        The client keeps its reasoning unless a snapshot has some, so this run's is emptied where it is not shown.
        """
        prefix, state = f"{reply_id_of(self.state)}:", self.state
        offered = {spec.name for spec in state.envelope.payload.client_tools}
        own_calls = {tool.call.id for tool in state.work.tools.values() if tool.call.name not in offered}
        others = [
            message
            for message in self._page.messages
            if not message["id"].startswith(prefix) and str(message.get("toolCallId")) not in own_calls
        ]
        own = {message["id"]: message for message in messages_of(self.shown, self._result_ids)}
        emptied = [{"id": name, "role": "reasoning", "content": ""} for name in reasoning if name not in own]
        messages = [*others, *own.values(), *(each for each in emptied if each["id"].startswith(prefix))]
        return AgUiEvent(type="MESSAGES_SNAPSHOT", messages=messages)

    def _outcome(self) -> AgUiOutcome:
        state = self.state
        if state.pause and (action := state.pending_action()):
            shown = {part.call_id for part in self.shown}
            asks = asks_of(state.pause.request)
            return {"type": "interrupt", "interrupts": [_interrupt(ask, action, ask.call_id in shown) for ask in asks]}
        if state.status == "aborted":
            return {"type": "cancelled"}
        owed = [part.call_id for part in self.shown if part.for_page]
        return {"type": "success", "pendingToolCallIds": owed} if owed else {"type": "success"}

    def _usage(self) -> list[AgUiUsage]:
        frames, after = self.state.frames, self._leg.after
        usage: list[AgUiUsage] = []
        for frame in frames:
            if "event" not in frame:
                continue
            if frame["event"] == "on_pending_action" and after and frame["data"]["actionId"] == after.request.action_id:
                usage = []
            elif frame["event"] == "on_token_usage":
                used = frame["data"]
                counts = used["input_tokens"], used["output_tokens"], used["total_tokens"]
                usage.append(
                    AgUiUsage(model=used["model"], inputTokens=counts[0], outputTokens=counts[1], totalTokens=counts[2])
                )
        return usage


def _interrupt(ask: Ask, action: PendingAction, is_shown: bool) -> AgUiInterrupt:
    """One that is not the user's to answer has no expiry, after which the client could no longer ask after it."""
    metadata = {"answerable": ask.own, "pendingAction": action}
    reason = {"approval": "tool_call", "other": ask.name}.get(ask.kind, "input_required")
    interrupt = AgUiInterrupt(id=ask.id, reason=reason, message=_prompt(ask), metadata=metadata)
    if is_shown:
        interrupt["toolCallId"] = ask.call_id
    if not ask.own:
        return interrupt
    schema = APPROVAL if ask.kind == "approval" else action["payload"].get("responseSchema")
    if isinstance(schema, dict):
        interrupt["responseSchema"] = schema
    return interrupt | {"expiresAt": iso(action["expiresAt"])}


def _prompt(ask: Ask) -> str:
    if not ask.own:
        return "Waiting for an approver." if ask.kind != "other" else f"Waiting for {ask.name.replace('_', ' ')}."
    match ask.kind, ask.args:
        case "approval", _:
            return f"Allow {ask.name}?"
        case _, {"question": str(text)} | {"questions": [{"question": str(text)}, *_]} | {"value": str(text)}:
            return text
    return "The agent needs your input."
