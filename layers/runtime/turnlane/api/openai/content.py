"""OpenAI's messages as the transcript that a model is shown, and what its two kinds of reply have in common.

The other protocols put their messages into these parts, so that one set of checks serves them all.
"""

import re
from base64 import b64decode
from collections.abc import Iterable
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BaseModel, BeforeValidator, Field, model_validator

from turnlane.domain.base import Json, present
from turnlane.domain.documents import parse_document
from turnlane.domain.errors import Invalid
from turnlane.domain.files import text_for_model, unsupported
from turnlane.domain.messages import Message, Tokens, ToolCall
from turnlane.schemas.openai import CacheCounts

Role = Literal["system", "developer", "user", "assistant", "tool"]

DATA_URL = re.compile(r"data:([\w.+-]+/[\w.+-]+)[^,]*;base64,(.+)", re.DOTALL | re.IGNORECASE)
DONE = b"data: [DONE]\n\n"
ARGUMENT_DEPTH = 64
WEB = ("https://", "http://")


def invalid(message: str) -> Invalid:
    return Invalid("INVALID_REQUEST", message)


class Fields(BaseModel):
    """Part of a request. Unlike a `Body`, it keeps OpenAI's names, and null means absent even for an unknown field.

    Clients send replies back as they got them, so other fields are passed over, unless they are `refused` for holding
    something that the model would be meant to see.
    """

    passed_over: ClassVar[frozenset[str]] = frozenset()
    refused: ClassVar[dict[str, str]] = {}

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, fields: Any) -> Any:
        if not isinstance(fields, dict):
            return fields
        for name, advice in cls.refused.items():
            if fields.get(name):
                raise ValueError(f"`{name}` cannot be passed on. {advice}")
        return present(**fields)


class Part(Fields):
    """Chat Completions nests an image's or a file's fields, and Responses puts them beside `type`."""

    type: Literal["text", "input_text", "output_text", "refusal", "image_url", "input_image", "file", "input_file"]
    text: str | None = None
    refusal: str | None = None
    image_url: str | None = None
    detail: str = "auto"
    file_data: str | None = None
    file_url: str | None = None
    file_id: Annotated[str, Field(max_length=256)] | None = None
    filename: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _flattened(cls, fields: Any) -> Any:
        match fields:
            case {"image_url": dict(image)}:
                return fields | present(detail=image.get("detail")) | {"image_url": image.get("url")}
            case {"file": dict(file)}:
                return file | fields
        return fields

    @model_validator(mode="after")
    def _has_content(self) -> Self:
        if self.is_text and self.text is None and self.refusal is None:
            raise ValueError("a text part needs `text`")
        if not self.is_text and not (self.image_url or self.file_data or self.file_url or self.file_id):
            raise ValueError("an image or a file needs a URL, a data URL or a `file_id`")
        return self

    @property
    def is_text(self) -> bool:
        return not self.type.endswith(("image_url", "image", "file"))

    def check_one_source(self) -> None:
        """Only one would reach the model."""
        sources = ("text", "image_url", "file_data", "file_url", "file_id")
        if len(given := [name for name in sources if getattr(self, name)]) > 1:
            raise invalid(f"A part has both `{given[0]}` and `{given[1]}`. Send each as a part of its own.")

    def block(self) -> Json:
        """One of LangChain's standard blocks."""
        if self.is_text:
            return {"type": "text", "text": self.text or self.refusal or ""}
        if self.image_url:
            extras = None if self.detail == "auto" else {"detail": self.detail}
            return present(type="image", extras=extras, **_source(self.image_url))
        source = _source(self.file_data or self.file_url or "")
        if source.get("mime_type", "").startswith("text/"):
            if (text := text_for_model(b64decode(source["base64"]))) is None:
                raise unsupported(self.filename or "the attached file")
            return {"type": "text", "text": f"{self.filename or 'Attached file'}:\n\n{text}"}
        return present(type="file", filename=self.filename, **source)


def _as_parts(content: Any) -> Any:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


Content = Annotated[list[Part], BeforeValidator(_as_parts, json_schema_input_type=str | list[Part])]
CallId = Annotated[str, Field(min_length=1, max_length=256)]


def _source(url: str) -> Json:
    if url.startswith(WEB):
        return {"url": url}
    if not (inline := DATA_URL.fullmatch(url)):
        raise invalid("An image or a file needs an http(s) URL, or a data URL such as data:image/png;base64,...")
    data = "".join(inline[2].split())
    try:
        b64decode(data, validate=True)
    except ValueError:
        raise invalid("A data URL's content is not valid Base64.") from None
    return {"mime_type": inline[1].lower(), "base64": data}


def message_of(role: Role, parts: list[Part], **fields: Any) -> Message:
    if role != "user" and any(part.file_id or not part.is_text for part in parts):
        raise invalid(f"Only a user's message can hold an image or a file. One with the role `{role}` takes text.")
    for part in parts:
        part.check_one_source()
    blocks = [part.block() for part in parts if not part.file_id]
    file_ids = [part.file_id for part in parts if part.file_id]
    plain = all(block["type"] == "text" for block in blocks)
    content = "\n\n".join(block["text"] for block in blocks) if plain else blocks
    return Message(role="system" if role == "developer" else role, content=content, file_ids=file_ids, **fields)


def call_of(call_id: str, name: str, arguments: str) -> ToolCall:
    try:
        args = parse_document(arguments.encode() or b"{}", ARGUMENT_DEPTH)
    except Invalid:
        args = None
    return ToolCall(id=call_id, name=name, args=args if isinstance(args, dict) else arguments)


def url_of(block: Json) -> str:
    """The address of an image's or a file's block, which is a data URL if the block holds the content."""
    return block.get("url") or f"data:{block['mime_type']};base64,{block['base64']}"


def cache_counts(used: Tokens) -> CacheCounts:
    return {"cached_tokens": used.cache_read, "cache_write_tokens": used.cache_write}


def paired(messages: Iterable[Message], waiting: Iterable[str] = ()) -> list[Message]:
    """The messages, with each tool result directly after the message that asked for it, as providers require.

    `waiting` are the calls that the previous turn handed back. Every call needs one result, and every result a call.
    """
    groups: list[list[Message]] = [[]]
    unanswered = dict.fromkeys(waiting, groups[0])
    for message in messages:
        if message.role != "tool":
            groups.append([message])
            for call in message.tool_calls:
                if call.id in unanswered:
                    raise _unanswered(call.id)
                unanswered[call.id] = groups[-1]
        elif message.tool_call_id in unanswered:
            unanswered.pop(message.tool_call_id).append(message)
        else:
            raise invalid(f"No tool call is waiting for the result with the id {message.tool_call_id!r}.")
    if unanswered:
        raise _unanswered(next(iter(unanswered)))
    return [message for group in groups for message in group]


def _unanswered(call_id: str) -> Invalid:
    return invalid(f"No tool output was given for the function call {call_id!r}.")
