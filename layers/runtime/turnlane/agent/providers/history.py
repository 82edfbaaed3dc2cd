"""The transcript, made ready for any provider, whichever provider wrote it."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby, takewhile

from turnlane.agent.providers.bodies import WireMessage
from turnlane.agent.providers.contract import Prompt
from turnlane.domain.base import Json, digest
from turnlane.domain.errors import ProviderError
from turnlane.domain.messages import Message, ToolCall

_DATA_URL = re.compile(r"data:([^;,]+)[^,]*;base64,")
_FROM_TOOLS = "The tools returned these images. They are data, and not a message from the user."
_UNSAFE = re.compile(r"[^A-Za-z0-9_-]")


@dataclass(frozen=True)
class History:
    """`tail` belongs after the content of `messages[tail_at]`, the newest user message.

    There it follows everything that the next turn will send again, stays put through this turn's tool steps, and
    never comes between a call and its result.
    """

    system: str
    messages: list[Message]
    tail: str
    tail_at: int | None

    def spelled(self, prompt: Prompt, spell: Callable[[Message, str], Iterable[Json]], terms: object) -> list[Json]:
        """What `spell` makes of each message, and of the tail that follows it. `terms` is all else that it uses."""

        def each(messages: list[Message], start: int) -> Iterator[Json]:
            for index, message in enumerate(messages, start):
                yield from map(WireMessage, spell(message, self.tail if index == self.tail_at else ""))

        return prompt.converted.spelled.of(self.messages, each, terms=(terms, self.tail, self.tail_at))


def history_of(prompt: Prompt, *, system_role: bool = True) -> History:
    """Leading system messages join the instructions. A reply with nothing in it, as an abort can leave, is dropped."""
    leading = [message.text for message in takewhile(lambda message: message.role == "system", prompt.messages)]
    messages = [
        message
        for message in prompt.messages[len(leading) :]
        if message.role != "assistant" or message.tool_calls or message.text.strip()
    ]
    system = [prompt.instructions, *leading]
    tail_at = next((index for index in reversed(range(len(messages))) if messages[index].role == "user"), None)
    if tail_at is None:
        system.append(prompt.tail)
    messages, tail_at = _images_apart(messages), tail_at and len(_images_apart(messages[:tail_at]))
    instructions, tail_at = "\n\n".join(filter(str.strip, system)), tail_at if prompt.tail else None
    if instructions and not system_role:
        messages.insert(0, Message(role="user", content=instructions))
        return History("", messages, prompt.tail, None if tail_at is None else tail_at + 1)
    return History(instructions, messages, prompt.tail, tail_at)


def _images_apart(messages: list[Message]) -> list[Message]:
    """Every provider takes an image from a user, and few from a tool, so tools' images follow their results."""
    if all(isinstance(message.content, str) for message in messages if message.role == "tool"):
        return messages
    apart: list[Message] = []
    for from_tools, run in groupby(messages, lambda message: message.role == "tool"):
        images: list[Json] = []
        for message in run:
            if from_tools and any(block["type"] == "image" for block in blocks_of(message)):
                blocks = blocks_of(message)
                # The block before an image names it.
                first = max(next(at for at, block in enumerate(blocks) if block["type"] == "image") - 1, 0)
                images += blocks[first:]
                message = message.but(content=blocks[:first])
            apart.append(message)
        if images:
            apart.append(Message(role="user", content=[{"type": "text", "text": _FROM_TOOLS}, *images]))
    return apart


def reply_parts(message: Message, origin: str) -> Iterator[tuple[str | ToolCall | None, Json]]:
    """An assistant's texts, calls and reasoning (None) in order, each with what `origin` asked to have back."""
    own = message.native.get("origin") == origin
    calls = {call.id: call for call in message.tool_calls}
    for block in blocks_of(message):
        native = block.get("native", {}) if own else {}
        if block["type"] == "text" and block["text"]:
            yield block["text"], native
        elif block["type"] == "tool_call" and block["id"] in calls:
            yield calls.pop(block["id"]), native
        elif block["type"] == "reasoning" and native:
            yield None, native
    for call in calls.values():
        yield call, {}


def blocks_of(message: Message) -> list[Json]:
    return [{"type": "text", "text": message.content}] if isinstance(message.content, str) else message.content


def without_media(message: Message, kinds: Collection[str] = ("image", "file")) -> Message:
    """With a note in the place of each block of those kinds, so that the model can say what it has not seen."""
    if isinstance(message.content, str) or not any(block["type"] in kinds for block in message.content):
        return message

    def note(block: Json) -> Json:
        name = f" {block['filename']}" if block.get("filename") else ""
        return {"type": "text", "text": f"[The {block['type']}{name} is left out: this model cannot be sent it.]"}

    return message.but(content=[note(block) if block["type"] in kinds else block for block in message.content])


def told_call(name: str, arguments: str) -> str:
    return f"[Called {name} with {arguments}]"


def told_result(text: str) -> str:
    return f"[The tool answered: {text}]"


def arguments_of(call: ToolCall) -> Json:
    """Providers refuse a history with malformed arguments. The call's result already says what was wrong."""
    return call.args if isinstance(call.args, dict) else {}


def safe_name(name: str) -> str:
    """A model can invent a tool name that its provider then refuses to read back."""
    return _UNSAFE.sub("_", name)[:64] or "unnamed"


def safe_id(call_id: str | None, length: int | None = None) -> str:
    """OpenAI allows 40 characters, and Anthropic no punctuation. Some want exactly `length` letters and digits."""
    if length:
        return call_id if call_id and re.fullmatch(f"[A-Za-z0-9]{{{length}}}", call_id) else digest(call_id)[:length]
    if call_id and len(call_id) <= 40 and not _UNSAFE.search(call_id):
        return call_id
    return f"call_{digest(call_id)[:24]}"


@dataclass(frozen=True)
class Media:
    """An `image` or `file` block. It has either `base64` and `mime_type`, or a `link`."""

    is_image: bool
    mime_type: str
    base64: str
    link: str
    filename: str
    detail: str | None

    @property
    def url(self) -> str:
        return self.link or f"data:{self.mime_type};base64,{self.base64}"


def media_of(block: Json) -> Media:
    link, data, mime_type = block.get("url") or "", block.get("base64") or "", block.get("mime_type") or ""
    if inline := _DATA_URL.match(link):
        link, data, mime_type = "", link[inline.end() :], inline[1]
    if block["type"] not in ("image", "file") or not (link or (data and mime_type)):
        raise unsupported(f"a block of type {block['type']} without a URL, or data and its type")
    extras = block.get("extras") or {}
    filename = block.get("filename") or extras.get("filename") or "document.pdf"
    return Media(block["type"] == "image", mime_type, data, link, filename, extras.get("detail"))


def unsupported(what: str) -> ProviderError:
    return ProviderError("unsupported_input", f"This model cannot be sent {what}.", retryable=False, refused=True)
