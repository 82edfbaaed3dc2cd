"""The Responses API's input items, to and from the transcript."""

from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Callable, Iterable, Iterator
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Discriminator, Field, Tag, TypeAdapter

from turnlane.api.openai.content import CallId, Content, Fields, call_of, invalid, message_of, url_of
from turnlane.domain.base import Json
from turnlane.domain.messages import Message, ToolCall, spelt
from turnlane.schemas import compact
from turnlane.schemas.openai_responses import (
    FunctionCall,
    FunctionCallOutput,
    InputFile,
    MessagePart,
    OutputText,
    ResponseItem,
    UrlCitation,
)

CARRIED = "turnlane1."


class MessageItem(Fields):
    refused: ClassVar = {"tool_calls": "Send each call as a `function_call` item."}

    role: Literal["system", "developer", "user", "assistant"]
    content: Content

    def messages(self) -> list[Message]:
        return [message_of(self.role, self.content)]


class CallItem(Fields):
    call_id: CallId
    name: str
    arguments: str

    def messages(self) -> list[Message]:
        return [Message(role="assistant", tool_calls=[call_of(self.call_id, self.name, self.arguments)])]


class OutputItem(Fields):
    call_id: CallId
    output: Content

    def messages(self) -> list[Message]:
        return [message_of("tool", self.output, tool_call_id=self.call_id)]


class _Carried(CallItem):
    output: str

    def messages(self) -> list[Message]:
        return [*super().messages(), Message(role="tool", content=self.output, tool_call_id=self.call_id)]


class ReasoningItem(Fields):
    """Reasoning is not shown to a model again, but the item may carry one of the agent's own calls."""

    encrypted_content: str = ""

    def messages(self) -> list[Message]:
        if not self.encrypted_content.startswith(CARRIED):
            return []
        try:
            return _Carried.model_validate_json(urlsafe_b64decode(self.encrypted_content[len(CARRIED) :])).messages()
        except ValueError:
            raise invalid("A reasoning item's `encrypted_content` has been changed since it was sent.") from None


class Reference(Fields):
    id: Annotated[str, Field(max_length=128)]


def _kind(item: Any) -> str | None:
    """Clients leave `type` out of plain messages and of references."""
    if isinstance(item, dict):
        return str(item.get("type") or ("item_reference" if item.keys() <= {"id", "type"} else "message"))
    return KINDS.get(type(item))


KINDS: dict[type, str] = {
    MessageItem: "message",
    CallItem: "function_call",
    OutputItem: "function_call_output",
    ReasoningItem: "reasoning",
    Reference: "item_reference",
}
Item = Annotated[
    Annotated[MessageItem, Tag("message")]
    | Annotated[CallItem, Tag("function_call")]
    | Annotated[OutputItem, Tag("function_call_output")]
    | Annotated[ReasoningItem, Tag("reasoning")]
    | Annotated[Reference, Tag("item_reference")],
    Discriminator(
        _kind,
        custom_error_type="item_type",
        custom_error_message=f"An item's `type` must be one of {', '.join(KINDS.values())}",
    ),
]
WHOLE_ITEM: TypeAdapter[Any] = TypeAdapter(Item)


def carried(call: ToolCall, output: str) -> str:
    """A call and its result, in a form that clients send back without acting on it. It is encoded, not secret."""
    packed = _Carried(call_id=call.id, name=call.name, arguments=spelt(call.args), output=output)
    return CARRIED + urlsafe_b64encode(packed.model_dump_json().encode()).decode()


def may_carry_a_call(item: Item) -> bool:
    return isinstance(item, Reference) or (
        isinstance(item, ReasoningItem) and item.encrypted_content.startswith(CARRIED)
    )


def transcript_of(items: Iterable[Item], look_up: Callable[[str], ResponseItem]) -> list[Message]:
    """A function call joins the assistant's message before it. `look_up` finds the output item that an id names."""
    messages: list[Message] = []
    for item in items:
        whole = WHOLE_ITEM.validate_python(look_up(item.id)) if isinstance(item, Reference) else item
        for message in whole.messages():
            if message.tool_calls and messages and messages[-1].role == "assistant":
                messages[-1] = messages[-1].but(tool_calls=[*messages[-1].tool_calls, *message.tool_calls])
            else:
                messages.append(message)
    return messages


def call_item(item_id: str, call: ToolCall) -> FunctionCall:
    return {
        "id": item_id,
        "status": "completed",
        "type": "function_call",
        "call_id": call.id,
        "name": call.name,
        "arguments": spelt(call.args),
    }


def output_item(item_id: str, call_id: str | None, output: str) -> FunctionCallOutput:
    return {"id": item_id, "status": "completed", "type": "function_call_output", "call_id": call_id, "output": output}


def output_text(text: str, annotations: Iterable[UrlCitation] = ()) -> OutputText:
    return {"type": "output_text", "text": text, "annotations": [*annotations], "logprobs": []}


def input_items(messages: Iterable[Message], next_id: Callable[[str], str]) -> Iterator[ResponseItem]:
    """`next_id` gives the id of the next item, from its type."""
    for message in messages:
        if message.role == "tool":
            yield output_item(next_id("function_call_output"), message.tool_call_id, message.text)
        elif message.content or not message.tool_calls:
            item_id, parts = next_id("message"), _parts(message)
            yield {"id": item_id, "status": "completed", "type": "message", "role": message.role, "content": parts}
        yield from (call_item(next_id("function_call"), call) for call in message.tool_calls)


def _parts(message: Message) -> list[MessagePart]:
    if message.role == "assistant":
        return [output_text(message.text)]
    blocks = [{"type": "text", "text": message.content}] if isinstance(message.content, str) else message.content
    return [*map(_part, blocks), *(InputFile(type="input_file", file_id=file_id) for file_id in message.file_ids)]


def _part(block: Json) -> MessagePart:
    if block["type"] == "text":
        return {"type": "input_text", "text": block["text"]}
    url = url_of(block)
    if block["type"] == "image":
        return {"type": "input_image", "image_url": url, "detail": block.get("extras", {}).get("detail", "auto")}
    file = compact(InputFile(type="input_file", filename=block.get("filename")))
    file["file_url" if "url" in block else "file_data"] = url
    return file
