"""A run as a response: its events, and the object that they add up to."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from typing import cast

from turnlane.api.http.errors import RESPONSES, nested_error
from turnlane.api.http.output import (
    Answered,
    Attached,
    Called,
    Calling,
    Cited,
    Output,
    Piece,
    Usage,
    Words,
    cut_off,
    without_withdrawn,
)
from turnlane.api.http.streams import event
from turnlane.api.openai.call_ids import response_call_id
from turnlane.api.openai.content import DONE, cache_counts
from turnlane.api.openai.items import call_item, carried, output_item, output_text
from turnlane.domain.base import SECOND
from turnlane.domain.errors import TurnlaneError
from turnlane.domain.messages import LENGTH, Tokens, ToolCall, spelt
from turnlane.domain.run.state import RunState
from turnlane.schemas import compact
from turnlane.schemas import openai_responses as wire
from turnlane.schemas.frames import Frame
from turnlane.schemas.openai import ItemStatus, ResponseCounts, ResponseStatus, ResponseUsage
from turnlane.schemas.openai_responses import ResponseEvent, ResponseItem, ResponseObject, ResponseSettings
from turnlane.schemas.replies import Citation

PREFIX = "resp_"
ITEM_PREFIXES = {"message": "msg", "reasoning": "reason", "function_call": "fc", "function_call_output": "fco"}
STATUSES: dict[str, ResponseStatus] = {
    "queued": "queued",
    "complete": "completed",
    "error": "failed",
    "aborted": "cancelled",
}
LAST_EVENTS: dict[str, wire.Milestone] = {"completed": "response.completed", "incomplete": "response.incomplete"}

# What a response says of a setting that its request left out.
DEFAULTS: ResponseSettings = {
    "previous_response_id": None,
    "store": True,
    "background": False,
    "tool_choice": "auto",
    "parallel_tool_calls": True,
    "max_tool_calls": None,
    "max_output_tokens": None,
    "truncation": "disabled",
    "text": {"format": {"type": "text"}},
    "reasoning": None,
    "temperature": 1,
    "top_p": 1,
    "presence_penalty": 0,
    "frequency_penalty": 0,
    "top_logprobs": 0,
    "service_tier": "default",
    "metadata": {},
    "user": None,
    "safety_identifier": None,
    "prompt_cache_key": None,
}


@dataclass(frozen=True)
class Style:
    """The type of an item that holds words, and the events that announce them."""

    item_type: str
    part_added: wire.PartChange
    part_done: wire.PartChange
    text_added: wire.TextAdded
    text_done: wire.TextEnded


CONTENT: tuple[wire.PartChange, wire.PartChange] = "response.content_part.added", "response.content_part.done"
TEXT = Style("message", *CONTENT, "response.output_text.delta", "response.output_text.done")
REASONING = Style("reasoning", *CONTENT, "response.reasoning.delta", "response.reasoning.done")
SUMMARY = Style(
    "reasoning",
    "response.reasoning_summary_part.added",
    "response.reasoning_summary_part.done",
    "response.reasoning_summary_text.delta",
    "response.reasoning_summary_text.done",
)


def response(state: RunState) -> ResponseObject:
    """The response as it stands."""
    items = _Items(state, count())
    for _ in items.read(without_withdrawn(state.frames)):
        pass
    return _document(state, _status(state), items.output)


def item_id(state: RunState, kind: str, place: int | str) -> str:
    """It names its response, so that a later request can refer to the item."""
    return f"{ITEM_PREFIXES[kind]}_{state.id.removeprefix(PREFIX)}_{place}"


class Events:
    """Every stream of one response numbers its events alike, so a client can pick up `after` any of them."""

    def __init__(self, state: RunState, after: int = -1) -> None:
        self._state = state
        self._after = after
        self._numbers = count()
        self._items = _Items(state, self._numbers)

    def open(self) -> Iterator[bytes]:
        started = _document(self._state, "in_progress", [])
        yield self._milestone("response.created", started)
        yield self._milestone("response.in_progress", started)

    def read(self, frames: list[Frame]) -> Iterator[bytes]:
        return map(self._encoded, self._items.read(frames))

    def close(self, error: TurnlaneError | None) -> Iterator[bytes]:
        """An error that ends only this stream, such as a pause, is not followed by `response.failed`."""
        if error:
            self._after = -1
            details, number = nested_error(RESPONSES, error)["error"], next(self._numbers)
            code, message = details["code"], details["message"]
            yield self._encoded(
                wire.ErrorEvent(
                    type="error", code=code, message=message, param=None, error=details, sequence_number=number
                )
            )
        status = _status(self._state)
        if not error or status in ("failed", "cancelled"):
            last = _document(self._state, status, self._items.output)
            yield self._milestone(LAST_EVENTS.get(status, "response.failed"), last)
        yield DONE

    def _milestone(self, kind: wire.Milestone, document: ResponseObject) -> bytes:
        return self._encoded({"type": kind, "response": document, "sequence_number": next(self._numbers)})

    def _encoded(self, data: ResponseEvent) -> bytes:
        return event(data, name=data["type"]) if data["sequence_number"] > self._after else b""


class _Items:
    """Builds the output, and yields the events that describe each change to it."""

    def __init__(self, state: RunState, numbers: Iterator[int]) -> None:
        self._state = state
        self._numbers = numbers
        self._output = Output(state)
        self._shows_own_calls = state.envelope.payload.echo.get("showsOwnCalls", False)
        reasoning = _settings(state)["reasoning"]
        self._thoughts = SUMMARY if reasoning and reasoning["summary"] else REASONING
        self._done: list[ResponseItem] = []
        self._begun: dict[str, int] = {}
        self._style: Style | None = None
        self._text = ""
        self._phase: wire.Phase | None = None
        self._citations: list[Citation] = []
        self._annotations: list[wire.UrlCitation] = []

    @property
    def output(self) -> list[ResponseItem]:
        """Without any call that is not whole, because a client would make it."""
        done = [item for place, item in enumerate(self._done) if place not in self._begun.values()]
        return [*done, self._passage(self._style, "in_progress", self._text)] if self._style else done

    def read(self, frames: list[Frame]) -> Iterator[ResponseEvent]:
        for piece in self._output.read(frames):
            yield from self._add(piece)
        if frames and "final" in frames[-1]:
            yield from self._annotate()
            yield from self._end_passage(
                "completed" if _status(self._state) == "completed" else "incomplete", "final_answer"
            )

    def _add(self, piece: Piece) -> Iterator[ResponseEvent]:
        match piece:
            case Words():
                yield from self._say(TEXT if piece.kind == "text" else self._thoughts, piece)
            case Calling():
                yield from self._write_call(piece)
            case Called() if piece.by_client or self._shows_own_calls:
                yield from self._end_call(piece)
            case Cited():
                self._citations += piece.citations
            case Answered():
                yield from self._end_passage("completed", "commentary")
                item, begun = self._answer(piece), self._answer(piece)
                begun["status"] = "in_progress"
                yield self._item_event("response.output_item.added", begun)
                yield from self._finish(item)
            case Attached():
                yield {"type": "librechat:attachment", "attachment": piece.attachment, **self._next()}

    def _say(self, style: Style, words: Words) -> Iterator[ResponseEvent]:
        if words.fresh or style is not self._style:
            yield from self._end_passage("completed")
            self._style, self._text, self._phase = style, "", "commentary" if words.commentary else None
            yield self._item_event("response.output_item.added", self._passage(style, "in_progress"))
            yield {"type": style.part_added, "part": self._part(style, ""), **self._in_part(style)}
        self._text += words.text
        place, logprobs = self._in_part(style), _logprobs(style)
        yield compact(wire.TextDeltaEvent(**place, type=style.text_added, delta=words.text, logprobs=logprobs))

    def _annotate(self) -> Iterator[ResponseEvent]:
        """Nothing says which words came from which source, so each is cited for the whole of the answer."""
        for citation in self._citations if self._style is TEXT else ():
            note: wire.UrlCitation = {
                "type": "url_citation",
                **citation,
                "start_index": 0,
                "end_index": len(self._text),
            }
            yield wire.AnnotationEvent(
                **self._in_part(TEXT),
                type="response.output_text.annotation.added",
                annotation_index=len(self._annotations),
                annotation=note,
            )
            self._annotations.append(note)

    def _end_passage(self, status: ItemStatus, phase: wire.Phase | None = None) -> Iterator[ResponseEvent]:
        if style := self._style:
            self._phase = phase or self._phase
            place, logprobs = self._in_part(style), _logprobs(style)
            yield compact(wire.TextDoneEvent(**place, type=style.text_done, text=self._text, logprobs=logprobs))
            yield {"type": style.part_done, "part": self._part(style, self._text), **self._in_part(style)}
            self._style = None
            yield from self._finish(self._passage(style, status, self._text))

    def _write_call(self, more: Calling) -> Iterator[ResponseEvent]:
        """A call takes its place in the output as it begins, since others may begin before it is whole."""
        if more.fresh:
            yield from self._end_passage("completed", "commentary")
            item = call_item(
                self._id("function_call"),
                ToolCall(id=response_call_id(self._state, more.call_id), name=more.name, args=""),
            )
            begun: wire.FunctionCall = {**item, "status": "in_progress", "arguments": ""}
            yield self._item_event("response.output_item.added", begun)
            self._begun[more.call_id] = len(self._done)
            self._done.append(begun)
        yield {
            "type": "response.function_call_arguments.delta",
            "call_id": response_call_id(self._state, more.call_id),
            "delta": more.text,
            **self._in_item("function_call", self._begun[more.call_id]),
        }

    def _end_call(self, called: Called) -> Iterator[ResponseEvent]:
        call, arguments = called.call, called.written or spelt(called.call.args)
        if not called.written:
            yield from self._write_call(Calling(call.id, call.name, arguments, fresh=True))
        place = self._begun.pop(call.id)
        yield {
            "type": "response.function_call_arguments.done",
            "call_id": response_call_id(self._state, call.id),
            "name": call.name,
            "arguments": arguments,
            **self._in_item("function_call", place),
        }
        item = call_item(
            item_id(self._state, "function_call", place), call.but(id=response_call_id(self._state, call.id))
        )
        item["arguments"], self._done[place] = arguments, item
        yield {"type": "response.output_item.done", "output_index": place, "item": item, **self._next()}

    def _finish(self, item: ResponseItem) -> Iterator[ResponseEvent]:
        yield self._item_event("response.output_item.done", item)
        self._done.append(item)

    def _answer(self, answered: Answered) -> ResponseItem:
        if self._shows_own_calls:
            return output_item(self._id("function_call_output"), answered.call.id, answered.output)
        hidden = carried(answered.call, answered.output)
        return wire.ResponseReasoning(
            id=self._id("reasoning"), status="completed", type="reasoning", summary=[], encrypted_content=hidden
        )

    def _passage(self, style: Style, status: ItemStatus, *texts: str) -> ResponseItem:
        own_id = self._id(style.item_type)
        if style is TEXT:
            parts: list[wire.MessagePart] = [output_text(text, self._annotations) for text in texts]
            message = wire.ResponseMessage(
                id=own_id, status=status, type="message", role="assistant", content=parts, phase=self._phase
            )
            return compact(message)
        item = wire.ResponseReasoning(id=own_id, status=status, type="reasoning", summary=[])
        item["summary" if style is SUMMARY else "content"] = [_reasoning_part(style, text) for text in texts]
        return item

    def _part(self, style: Style, text: str) -> wire.OutputText | wire.ReasoningText:
        return output_text(text, self._annotations) if style is TEXT else _reasoning_part(style, text)

    def _id(self, kind: str) -> str:
        return item_id(self._state, kind, len(self._done))

    def _item_event(self, kind: wire.ItemChange, item: ResponseItem) -> wire.ItemEvent:
        return {"type": kind, "output_index": len(self._done), "item": item, **self._next()}

    def _in_part(self, style: Style) -> wire.InPart:
        place = cast(wire.InPart, self._in_item(style.item_type, len(self._done)))
        place["summary_index" if style is SUMMARY else "content_index"] = 0
        return place

    def _in_item(self, kind: str, place: int) -> wire.InItem:
        return {"item_id": item_id(self._state, kind, place), "output_index": place, **self._next()}

    def _next(self) -> wire.Sequenced:
        return {"sequence_number": next(self._numbers)}


def _logprobs(style: Style) -> list[object] | None:
    return [] if style is TEXT else None


def _reasoning_part(style: Style, text: str) -> wire.ReasoningText:
    return {"type": "summary_text" if style is SUMMARY else "reasoning_text", "text": text}


def _status(state: RunState) -> ResponseStatus:
    return "incomplete" if cut_off(state) else STATUSES.get(state.status, "in_progress")


def _settings(state: RunState) -> ResponseSettings:
    given: ResponseSettings = state.envelope.payload.echo.get("settings", {})
    return DEFAULTS | given


def _document(state: RunState, status: ResponseStatus, output: list[ResponseItem]) -> ResponseObject:
    payload, failure = state.envelope.payload, state.ended.error if status == "failed" and state.ended else None
    incomplete = wire.IncompleteDetails(reason="max_output_tokens" if cut_off(state) == LENGTH else "content_filter")
    return {
        "id": state.id,
        "object": "response",
        "created_at": state.accepted.created_at // SECOND,
        "completed_at": state.times["Ended"] // SECOND if status == "completed" else None,
        "status": status,
        "incomplete_details": incomplete if status == "incomplete" else None,
        "error": {"code": "server_error", "type": failure.code, "message": failure.message} if failure else None,
        "model": state.accepted.selection.agent_id,
        "instructions": payload.instructions or None,
        "tools": [cast(wire.FunctionTool, {"type": "function"} | tool.model_dump()) for tool in payload.client_tools],
        "output": output,
        "usage": None if status in ("queued", "in_progress") else _usage(state),
        **_settings(state),
    }


def _usage(state: RunState) -> ResponseUsage:
    usage = Usage.of(state)
    return {
        **_counts(usage.total),
        "input_tokens_details": cache_counts(usage.total),
        "output_tokens_details": {"reasoning_tokens": usage.total.reasoning},
        "primary": _counts(usage.primary),
        "subagent": _counts(usage.subagent),
    }


def _counts(used: Tokens) -> ResponseCounts:
    return {"input_tokens": used.prompt, "output_tokens": used.output, "total_tokens": used.prompt + used.output}
