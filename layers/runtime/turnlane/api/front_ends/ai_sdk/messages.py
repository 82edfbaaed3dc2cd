"""Stored turns as the messages that `useChat` holds, and the parts that a stream has in common with them."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from fastapi import Request

from turnlane.api.front_ends.asks import Ask, asks_of
from turnlane.api.front_ends.content import Attached, files_of
from turnlane.api.front_ends.exchanges import Exchange, Exchanges, Shown, chain_of
from turnlane.api.front_ends.legs import Chat
from turnlane.api.front_ends.parts import Part
from turnlane.api.http.dependencies import public_url
from turnlane.api.openai.content import WEB
from turnlane.domain.money import totals
from turnlane.domain.run.state import RunState
from turnlane.schemas.front_ends import UIMessage, UIMessagePage, UIMetadata, UIPart
from turnlane.schemas.replies import Citation

TYPES = {"text": "text", "think": "reasoning"}


def history(chat: Chat, limit: int, number: int | None) -> UIMessagePage:
    page = Exchanges(chat.runtime, chat.conversation, up_to=number).page(limit)
    messages: list[UIMessage] = []
    for shown, files in zip(page, files_of(chat, (each.first.question for each in page)), strict=True):
        request = shown.first.request
        text = [UIPart(type="text", text=request["text"])] if request["text"] else []
        asked = UIMessage(id=request["messageId"], role="user", parts=[*map(_file, files), *text])
        messages += [asked, _reply(chat.request, shown)]
    return {"messages": messages, "nextCursor": str(page[0].first.parent) if page and page[0].first.parent else None}


def metadata(state: RunState) -> UIMetadata:
    """The page merges it into what it has, so `pendingAction` is null when there is none."""
    found = UIMetadata(runId=state.id, status=state.status, pendingAction=state.pending_action())
    if state.settled or state.pause:
        found["usage"] = totals(state.charges())
    if state.settled and state.ended and state.ended.error:
        found["error"] = {"code": state.ended.error.code, "message": state.ended.error.message}
    return found


def own_asks(state: RunState) -> list[Ask]:
    """Whatever else a run waits for is only in the metadata, so that the page offers no button that cannot work."""
    return [ask for ask in asks_of(state.pause.request) if ask.own] if state.pause else []


def attachment_part(request: Request, attachment: Mapping[str, Any], part_id: str) -> UIPart:
    """A stored file, a source if it has a web address, or else data for the page's own code."""
    match attachment:
        case {"filepath": str(path), "type": str(media_type), "filename": str(name)} if path.startswith("/api/files/"):
            return _file(Attached(public_url(request, path), media_type, name))
        case {"url": str(url)} if url.startswith(WEB):
            title = attachment.get("title")
            return UIPart(type="source-url", sourceId=part_id, url=url, title=title if isinstance(title, str) else url)
    return UIPart(type="data-attachment", id=part_id, data=attachment)


def attachments_of(request: Request, part: Part) -> list[UIPart]:
    attached = part.result.attachments if part.result else ()
    return [attachment_part(request, each, f"{part.id}:{number}") for number, each in enumerate(attached)]


def sources(citations: Iterable[Citation]) -> list[UIPart]:
    """A page makes a link of a `source-url`, so only a web address is one."""
    return [
        UIPart(type="source-url", sourceId=url, url=url, title=title)
        if url.startswith(WEB)
        else UIPart(type="source-document", sourceId=url, mediaType="text/plain", title=title or url)
        for url, title in {each["url"]: each["title"] for each in citations}.items()
    ]


def _file(file: Attached) -> UIPart:
    part = UIPart(type="file", url=file.url, mediaType=file.media_type)
    return part | {"filename": file.filename} if file.filename else part


def _reply(request: Request, shown: Shown) -> UIMessage:
    last = shown.turns[-1]
    asks = own_asks(last.source) if isinstance(last.source, RunState) else []
    parts = list(_parts(request, shown.parts, {ask.call_id: ask for ask in asks}))
    parts += sources(citation for turn in shown.turns for citation in turn.citations)
    return UIMessage(id=chain_of(last.reply_id), role="assistant", parts=parts, metadata=_metadata(last))


def _metadata(exchange: Exchange) -> UIMetadata:
    if isinstance(turn := exchange.source, RunState):
        return metadata(turn)
    return UIMetadata(runId=turn.run_id, status=turn.status, pendingAction=None, usage=turn.reply["metadata"]["usage"])


def _parts(request: Request, parts: list[Part], asks: dict[str, Ask]) -> Iterator[UIPart]:
    attached: list[UIPart] = []
    for part in parts:
        if part.opens_step:
            yield from [*attached, UIPart(type="step-start")]
            attached = []
        if part.kind != "call":
            yield UIPart(type=TYPES[part.kind], text=part.text, state="streaming" if part.open else "done")
        else:
            yield _asking(ask) if (ask := asks.pop(part.call_id, None)) else _call(part)
            attached += attachments_of(request, part)
    yield from attached
    if asks:
        yield from [UIPart(type="step-start"), *map(_asking, asks.values())]


def _asking(ask: Ask) -> UIPart:
    part = UIPart(type=f"tool-{ask.name}", toolCallId=ask.call_id, input=ask.args)
    if ask.kind == "approval":
        return part | {"state": "approval-requested", "providerExecuted": True, "approval": {"id": ask.id}}
    return part | {"state": "input-available", "providerExecuted": False}


def _call(part: Part) -> UIPart:
    call = UIPart(type=f"tool-{part.name}", toolCallId=part.call_id, providerExecuted=not part.for_page)
    if part.open:
        return call | {"state": "input-streaming"}
    call["input"] = part.args
    if not (result := part.result):
        return call | {"state": "input-available"}
    if result.status == "rejected":
        return call | {"state": "output-denied", "approval": {"id": part.id, "approved": False}}
    if result.failed:
        return call | {"state": "output-error", "errorText": result.output}
    return {**call, "state": "output-available", "output": result.value}
