"""A user's message with its files, on the way from a page and on the way back."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from turnlane.api.front_ends.legs import Chat
from turnlane.api.http.dependencies import public_url
from turnlane.api.openai.content import Part, message_of, url_of
from turnlane.conversations.files import ready_files
from turnlane.domain.errors import Invalid
from turnlane.domain.messages import Message

UPLOAD = re.compile(r"(?:https?://[^?#]*)?/api/files/(?P<id>[\w.-]{1,256})(?:/download)?")


@dataclass(frozen=True)
class Attached:
    """`url` is a data URL, a web address, or the path of one of the user's uploads."""

    url: str
    media_type: str
    filename: str | None = None


def user_message(chat: Chat, text: str, files: list[Attached]) -> Message:
    if len(files) > (limit := chat.runtime.config.limits.files_per_turn):
        raise Invalid("TOO_MANY_FILES", f"A message can have {limit} files.")
    if not (text.strip() or files):
        raise Invalid("EMPTY_TEXT", "The message has no text and no file.")
    return message_of("user", [*([Part(type="text", text=text)] if text else []), *map(_part, files)])


def _part(file: Attached) -> Part:
    if not file.url:
        raise Invalid("INVALID_REQUEST", "A file needs a `url`.")
    if upload := UPLOAD.fullmatch(file.url):
        return Part(type="file", file_id=upload["id"])
    if file.media_type.lower().startswith("image/"):
        return Part(type="image_url", image_url=file.url)
    if file.media_type.lower().startswith(("audio/", "video/")):
        raise Invalid(
            "UNSUPPORTED_FILE", f"{file.filename or 'The file'} is {file.media_type[:80]}, which no agent reads."
        )
    return Part(type="file", file_url=file.url, filename=file.filename)


def files_of(chat: Chat, messages: Iterable[Message]) -> Iterator[list[Attached]]:
    """Each message's files. An upload that has been deleted is left out."""
    messages = list(messages)
    named = {file_id for message in messages for file_id in message.file_ids}
    uploads = ready_files(chat.runtime, chat.caller.principal.owner, named) if named else {}
    for message in messages:
        blocks = [] if isinstance(message.content, str) else message.content
        inline = [
            Attached(
                url_of(block),
                block.get("mime_type") or ("image/*" if block["type"] == "image" else "application/pdf"),
                block.get("filename"),
            )
            for block in blocks
            if "url" in block or "base64" in block
        ]
        stored = [uploads[file_id] for file_id in message.file_ids if file_id in uploads]
        urls = [public_url(chat.request, file.reference()["filepath"]) for file in stored]
        yield [*inline, *(Attached(url, file.type, file.filename) for url, file in zip(urls, stored, strict=True))]
