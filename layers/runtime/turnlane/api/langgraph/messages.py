"""Between LangChain's messages, as JSON, and the transcript of a built-in agent."""

from collections.abc import Iterable, Iterator
from typing import Any, Literal

from pydantic import BaseModel

from turnlane.api.openai.content import CallId, Content, message_of
from turnlane.conversations.graph_state import LANGCHAIN_TYPES
from turnlane.domain.base import Json, present
from turnlane.domain.documents import validating
from turnlane.domain.messages import Message, ToolCall

Role = Literal["system", "user", "assistant", "tool"]
ROLES = {kind: role for role, kind in LANGCHAIN_TYPES.items()} | {"developer": "system"}
# agent-chat-ui makes up a result, under an id that starts with this, for each tool call that it finds unanswered.
FILLER = "do-not-render-"


class Sent(BaseModel):
    """Clients send messages back as they got them, so fields that say nothing to a model are passed over."""

    role: Role
    content: Content
    id: CallId | None = None
    tool_calls: list[ToolCall] | None = None
    tool_call_id: CallId | None = None
    status: str | None = None

    def message(self) -> Message:
        calls, failed = self.tool_calls or [], self.status == "error"
        return message_of(
            self.role, self.content, id=self.id, tool_calls=calls, tool_call_id=self.tool_call_id, is_error=failed
        )


def listed(messages: Any) -> list[Json]:
    """Each of the forms that LangChain takes for messages, as a list of objects that have a `role`."""
    return [_as_object(each) for each in (messages if isinstance(messages, list) else [messages])]


def _as_object(message: Any) -> Json:
    match message:
        case str():
            return {"role": "user", "content": message}
        case [str(role), content]:
            return _as_object({"role": role, "content": content})
        case {"role": str(role)} | {"type": str(role)}:
            return {**message, "role": ROLES.get(role, role)}
    return {"role": None}


def is_filler(message: Json) -> bool:
    return message["role"] == "tool" and str(message.get("id")).startswith(FILLER)


def parsed(messages: list[Json]) -> list[Message]:
    with validating("`input.messages`"):
        return [Sent.model_validate(each | {"content": _content(each.get("content"))}).message() for each in messages]


def _content(content: Any) -> Any:
    return [_part(block) for block in content] if isinstance(content, list) else content


def _part(block: Any) -> Any:
    """One of LangChain's blocks, in the spelling of either language, as the part that OpenAI would take."""
    if isinstance(block, str):
        return {"type": "text", "text": block}
    if not isinstance(block, dict) or block.get("type") not in ("image", "file"):
        return block
    data, kind = block.get("base64") or block.get("data"), block.get("mime_type") or block.get("mimeType")
    url = f"data:{kind};base64,{data}" if data else block.get("url")
    if block["type"] == "image":
        return {"type": "image_url", "image_url": url, "file_id": block.get("file_id")}
    about = block["metadata"] if isinstance(block.get("metadata"), dict) else block
    return {"type": "file", "file_data": url, "file_id": block.get("file_id"), "filename": about.get("filename")}


def last_human_text(messages: list[Json]) -> str:
    content = next((each.get("content") for each in reversed(messages) if each["role"] == "user"), "")
    blocks = [_part(block) for block in (content if isinstance(content, list) else [content])]
    return "".join(str(block.get("text", "")) for block in blocks if isinstance(block, dict))


def message_id(reply_id: str, number: int) -> str:
    """`number` counts the turn's earlier messages but for results, so it is known before a reply is complete."""
    return f"{reply_id}:{number}"


def rendered(messages: Iterable[Message], request_id: str, reply_id: str) -> Iterator[Json]:
    """One turn's messages. Their ids are the same while it runs as once it is saved."""
    number, names = 0, dict[str | None, str]()
    for message in messages:
        if message.role == "tool":
            yield {
                "type": "tool",
                "id": message.id or f"{message_id(reply_id, number - 1)}:{message.tool_call_id}",
                "content": message.text,
                "tool_call_id": message.tool_call_id,
                "name": names.get(message.tool_call_id),
                "status": "error" if message.is_error else "success",
            }
            continue
        names |= {call.id: call.name for call in message.tool_calls}
        calls = [tool_call(call) for call in message.tool_calls] if message.role == "assistant" else None
        yield {
            "type": LANGCHAIN_TYPES[message.role],
            "id": message.id or (message_id(reply_id, number) if number else request_id),
            # An assistant's own blocks belong to its provider.
            "content": message.text if message.role == "assistant" else message.content,
        } | present(tool_calls=calls)
        number += 1


def tool_call(call: ToolCall) -> Json:
    args = call.args if isinstance(call.args, dict) else {}
    return {"type": "tool_call", "id": call.id, "name": call.name, "args": args}
