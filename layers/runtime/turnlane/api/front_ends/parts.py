"""A reply as a page shows it: a list of parts, which is made in one way from a run's log and from a saved turn."""

import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from turnlane.domain.base import Json
from turnlane.domain.documents import parse_document
from turnlane.domain.errors import Invalid
from turnlane.domain.messages import SUCCESSES, Message, spelt
from turnlane.schemas import frame_data, replies
from turnlane.schemas import frames as f

VALUE_DEPTH = 64


@dataclass(frozen=True)
class Result:
    output: str
    status: replies.ToolStatus = "ok"
    attachments: Sequence[Mapping[str, Any]] = ()
    from_page: bool = False

    @property
    def failed(self) -> bool:
        return self.status not in SUCCESSES

    @property
    def value(self) -> Any:
        """A page gets back the value that it gave. Of a server's output, only an object or a list is taken for JSON."""
        return value_of(self.output) if self.from_page or self.output.startswith(("{", "[")) else self.output


@dataclass(frozen=True)
class Part:
    """Text, reasoning, or a tool call whose `text` is its arguments. The text of one that is `open` may still grow.

    A step is a model call with its tool calls, and `message_id` names the part that those calls go with.
    A call that is `for_page` waits for the page to make it.
    """

    id: str
    kind: Literal["text", "think", "call"]
    text: str
    open: bool = False
    opens_step: bool = False
    message_id: str = ""
    call_id: str = ""
    name: str = ""
    args: Json | str = ""
    for_page: bool = False
    result: Result | None = None

    def same_as(self, other: "Part") -> bool:
        return (self.id, self.kind, self.call_id, self.name) == (other.id, other.kind, other.call_id, other.name)


@dataclass
class Steps:
    """What only a run's frames say of its content, by each part's index: whether it is closed, and how it was spelt."""

    places: dict[str, int] = field(default_factory=dict)
    unclosed: set[int] = field(default_factory=set)
    arguments: dict[int, str] = field(default_factory=dict)

    def read(self, frames: Iterable[f.Frame]) -> "Steps":
        for frame in frames:
            if "event" not in frame:
                continue
            match frame["event"]:
                case "on_run_step":
                    self._begin(frame["data"])
                case "on_run_step_delta":
                    index = self.places[frame["data"]["id"]]
                    self.arguments[index] += "".join(each["args"] for each in frame["data"]["delta"]["tool_calls"])
                case "on_run_step_closed":
                    self.unclosed.discard(frame["data"]["index"])
                case "on_run_step_reset":
                    self.arguments.pop(self.places.pop(frame["data"]["id"]), None)
        return self

    def _begin(self, step: frame_data.RunStep) -> None:
        index = self.places[step["id"]] = step["index"]
        self.unclosed.add(index)
        if step["stepDetails"]["type"] == "tool_calls":
            args, streamed = step["stepDetails"]["tool_calls"][0]["args"], self.arguments.get(index, "")
            self.arguments[index] = streamed if value_of(streamed) == args else spelt(args)


def parts_of(
    reply_id: str,
    content: Sequence[replies.ContentPart],
    attachments: Iterable[replies.Attachment],
    said: Iterable[Message],
    for_page: Collection[str],
    steps: Steps,
) -> list[Part]:
    """`said` is what the models wrote, which tells where one's tool calls end and the next one's begin."""
    first_calls = {message.tool_calls[0].id for message in said if message.tool_calls}
    attached: dict[str, list[replies.Attachment]] = {}
    for attachment in attachments:
        attached.setdefault(attachment["toolCallId"], []).append(attachment)
    parts: list[Part] = []
    for index, stored in enumerate(content):
        part_id, unclosed = f"{reply_id}:{index}", index in steps.unclosed
        if stored["type"] == "tool_call":
            call = stored["tool_call"]
            part = _call(part_id, call, steps.arguments.get(index), attached.get(call["id"], []))
            part = replace(part, for_page=part.call_id in for_page)
        elif stored["type"] == "text" and stored["text"]:
            part = Part(part_id, "text", stored["text"], unclosed)
        elif stored["type"] == "think" and stored["think"]:
            part = Part(part_id, "think", stored["think"], unclosed)
        else:
            continue
        parts.append(_placed(part, parts[-1] if parts else None, first_calls))
    return parts


def _call(part_id: str, call: replies.ToolCall, spelling: str | None, attachments: list[replies.Attachment]) -> Part:
    return Part(
        part_id,
        "call",
        spelt(call["args"]) if spelling is None else spelling,
        open=call.get("partial", False),
        call_id=call["id"],
        name=call["name"],
        args=call["args"],
        result=Result(call["output"], call.get("status") or "ok", attachments) if "output" in call else None,
    )


def _placed(part: Part, previous: Part | None, first_calls: set[str]) -> Part:
    new_speech = part.kind != "call" or part.open or part.call_id in first_calls
    if previous is None or (previous.kind == "call" and not previous.open and new_speech):
        return replace(part, opens_step=True, message_id=part.id)
    joins = part.kind == "call" and previous.kind != "think"
    return replace(part, message_id=previous.message_id if joins else part.id)


def results_in(messages: Iterable[Message]) -> dict[str, Result]:
    """What a page sent for its calls, by their ids."""
    return {
        message.tool_call_id: Result(message.text, "error" if message.is_error else "ok", from_page=True)
        for message in messages
        if message.tool_call_id
    }


def value_of(text: str) -> Any:
    """The JSON value that the text spells, or else the text."""
    try:
        return parse_document(text.encode(), VALUE_DEPTH)
    except Invalid:
        return text


def text_of(value: Any) -> str:
    """What a model is shown of a page's value. `value_of` gives the value back."""
    return value if isinstance(value, str) and value_of(value) == value else json.dumps(value, ensure_ascii=False)
