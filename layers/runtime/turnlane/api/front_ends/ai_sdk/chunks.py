"""A leg of a run as a UI message stream. Unless `reset-step` is asked for, it has only chunks that version 6 knows."""

from collections.abc import Iterator
from typing import Literal, cast

from fastapi import Request
from pydantic_core import to_json

from turnlane.api.front_ends.ai_sdk.messages import TYPES, attachments_of, metadata, own_asks, sources
from turnlane.api.front_ends.asks import Ask, asks_of
from turnlane.api.front_ends.exchanges import CONTINUED, Exchange, answered, chain_of, citations_of, reply_id_of
from turnlane.api.front_ends.parts import Part, Result, results_in
from turnlane.api.front_ends.rendering import Renderer
from turnlane.api.http.errors import error_body
from turnlane.api.http.output import Diverged
from turnlane.domain.errors import TurnlaneError
from turnlane.domain.run.state import Pause, RunState
from turnlane.schemas.front_ends import UIChunk

Chunks = Iterator[UIChunk]
WITHDRAWN = "The model did not finish this call, and it was not made."


class UIMessageStream(Renderer):
    """Given the reply's whole `chain` of turns, the page builds it from nothing. Otherwise it adds to what it has."""

    ending = b"data: [DONE]\n\n"

    def __init__(
        self, state: RunState, request: Request, after: Pause | None, chain: list[Exchange] | None, *, resets: bool
    ) -> None:
        super().__init__(state, after, (part for parts in answered(chain or [])[:-1] for part in parts))
        self._cited = [citation for turn in (chain or [])[:-1] for citation in turn.citations]
        self._request = request
        self._after = after
        self._adds = chain is None
        self._resets = resets
        self._step_at: int | None = None
        self._unfinished: dict[str, Part] = {}

    def opening(self) -> Chunks:
        state, reply_id = self.state, reply_id_of(self.state)
        begun = metadata(state) | {"status": "running", "pendingAction": None}
        yield UIChunk(type="start", messageId=chain_of(reply_id), messageMetadata=begun)
        if self._after:
            yield from self._settle_asks(self._after)
        elif self._adds and CONTINUED in reply_id:
            for call_id, result in results_in(state.envelope.payload.messages).items():
                yield _output(call_id, result)

    def begin(self, part: Part) -> Chunks:
        if self._step_at is None or (part.opens_step and self._step_at != len(self.shown)):
            yield from self._next_step()
        if part.kind != "call":
            yield UIChunk(type=f"{TYPES[part.kind]}-start", id=part.id)
        else:
            self._unfinished.pop(part.call_id, None)
            yield _about(part, "tool-input-start")

    def extend(self, part: Part, text: str) -> Chunks:
        if part.kind != "call":
            yield UIChunk(type=f"{TYPES[part.kind]}-delta", id=part.id, delta=text)
        elif part.open:
            yield UIChunk(type="tool-input-delta", toolCallId=part.call_id, inputTextDelta=text)

    def end(self, part: Part) -> Chunks:
        if part.kind != "call":
            yield UIChunk(type=f"{TYPES[part.kind]}-end", id=part.id)
        else:
            yield _about(part, "tool-input-available") | {"input": part.args}

    def answer(self, part: Part) -> Chunks:
        assert part.result
        yield _output(part.call_id, part.result)
        for attachment in attachments_of(self._request, part):
            yield cast(UIChunk, attachment)

    def withdraw(self, kept: int) -> Chunks:
        """Reasoning is not the answer, so it may stay, and a call that begins again replaces its part. Text cannot."""
        gone = self.shown[kept:]
        if self._resets and self._step_at is not None and self._step_at <= kept:
            yield UIChunk(type="reset-step")
            del self.shown[self._step_at :]
            return
        if any(part.kind == "text" or (part.kind == "call" and not part.open) for part in gone):
            raise Diverged(self.state.id)
        for part in gone:
            if part.kind == "call":
                self._unfinished[part.call_id] = part
            elif part.open:
                yield from self.end(part)
        del self.shown[kept:]

    def closing(self, error: TurnlaneError | None) -> Chunks:
        state = self.state
        if error:
            yield UIChunk(type="message-metadata", messageMetadata=metadata(state))
            yield UIChunk(type="error", errorText=to_json(error_body(self._request.scope["path"], error)).decode())
            return
        for part in self._unfinished.values():
            yield _output(part.call_id, Result(WITHDRAWN, "cancelled"))
        for source in sources([*self._cited, *citations_of(state)]):
            yield cast(UIChunk, source)
        yield from self._ask(own_asks(state))
        if self._step_at is not None:
            yield UIChunk(type="finish-step")
        if state.status == "aborted":
            yield UIChunk(type="message-metadata", messageMetadata=metadata(state))
            yield UIChunk(type="abort")
        else:
            yield UIChunk(type="finish", finishReason=self._finish_reason(), messageMetadata=metadata(state))

    def _next_step(self) -> Chunks:
        if self._step_at is not None:
            yield UIChunk(type="finish-step")
        self._step_at = len(self.shown)
        yield UIChunk(type="start-step")

    def _ask(self, asks: list[Ask]) -> Chunks:
        """A question is a call that the page answers. A subagent's call or a graph's interrupt gets a part for now."""
        shown = {part.call_id for part in self.shown}
        added = [ask for ask in asks if ask.call_id not in shown]
        for ask in [*(ask for ask in asks if ask.call_id in shown), *added]:
            if ask in added[:1]:
                yield from self._next_step()
            call = UIChunk(type="tool-input-available", toolCallId=ask.call_id, toolName=ask.name, input=ask.args)
            if ask.kind != "approval":
                yield call | {"providerExecuted": False}
                continue
            if ask.call_id not in shown:
                yield call | {"providerExecuted": True}
            yield UIChunk(type="tool-approval-request", approvalId=ask.id, toolCallId=ask.call_id)

    def _settle_asks(self, pause: Pause) -> Chunks:
        """The parts that `_ask` added get their verdicts, since the reply has no result for them."""
        shown = {part.call_id for part in self.shown}
        for ask in asks_of(pause.request):
            verdict = pause.resumed and pause.resumed.verdicts.get(pause.request.subjects.get(ask.subject, ""))
            if not ask.own or ask.call_id in shown:
                continue
            if not verdict or verdict.decision == "reject":
                yield _output(ask.call_id, Result("It was not answered.", "rejected" if verdict else "cancelled"))
            else:
                given = verdict.value if ask.kind == "interrupt" else verdict.text or "Approved."
                yield _output(ask.call_id, Result("")) | {"output": given}

    def _finish_reason(self) -> Literal["stop", "length", "content-filter", "tool-calls"]:
        if self.state.pause or any(part.for_page for part in self.shown):
            return "tool-calls"
        reason = self.state.finish_reason
        return "content-filter" if reason == "content_filter" else reason or "stop"


def _about(part: Part, kind: str) -> UIChunk:
    return UIChunk(type=kind, toolCallId=part.call_id, toolName=part.name, providerExecuted=not part.for_page)


def _output(call_id: str, result: Result) -> UIChunk:
    """Even a page's own result comes back as `providerExecuted`, so that the page does not send it again."""
    if result.status == "rejected":
        return UIChunk(type="tool-output-denied", toolCallId=call_id)
    chunk = UIChunk(toolCallId=call_id, providerExecuted=True)
    if result.failed:
        return chunk | {"type": "tool-output-error", "errorText": result.output}
    return {**chunk, "type": "tool-output-available", "output": result.value}
