"""A run as a chat completion, whole or in chunks."""

from collections.abc import Iterator

from turnlane.api.http.errors import NESTED, nested_error
from turnlane.api.http.output import (
    Calling,
    Diverged,
    Output,
    Usage,
    Words,
    client_calls,
    cut_off,
    is_prose,
    wants_json,
    without_withdrawn,
)
from turnlane.api.http.streams import event
from turnlane.api.openai.call_ids import public_id, streamed_id
from turnlane.api.openai.content import DONE, cache_counts
from turnlane.domain.base import SECOND
from turnlane.domain.errors import BadGateway, TurnlaneError
from turnlane.domain.messages import LENGTH, Tokens, spelt
from turnlane.domain.run.state import RunState
from turnlane.schemas import compact
from turnlane.schemas.frames import Frame
from turnlane.schemas.openai import (
    CallDelta,
    ChatCompletion,
    ChatCompletionChunk,
    ChoiceEnding,
    ChunkChoice,
    CompletionCall,
    CompletionCounts,
    CompletionDelta,
    CompletionHead,
    CompletionMessage,
    CompletionUsage,
)

PREFIX = "chatcmpl-"


def completion(state: RunState) -> ChatCompletion:
    reply = state.stream.reply
    # A client parses the content, so where JSON was asked for, a remark before one of its calls is left out.
    is_remark = wants_json(state) and client_calls(state) and is_prose(reply.text)
    message = CompletionMessage(role="assistant", content=None if is_remark else reply.text or None, refusal=None)
    if reasoning := "".join(part["think"] for part in reply.content if part["type"] == "think"):
        message["reasoning"] = reasoning
    if calls := _tool_calls(state):
        message["tool_calls"] = calls
    return {
        **_head(state),
        "object": "chat.completion",
        "choices": [{"index": 0, "message": message, "finish_reason": _finish_reason(state)}],
        "usage": _usage(state),
    }


class Chunks:
    def __init__(self, state: RunState) -> None:
        self._state = state
        self._output = Output(state)
        self._begun: list[str] = []

    def open(self) -> Iterator[bytes]:
        yield self._chunk({"role": "assistant"})

    def read(self, frames: list[Frame]) -> Iterator[bytes]:
        for piece in self._output.read(without_withdrawn(frames)):
            if isinstance(piece, Words) and not piece.commentary:
                yield self._chunk({"content": piece.text} if piece.kind == "text" else {"reasoning": piece.text})
            elif isinstance(piece, Calling) and not self._is_cut(piece.call_id):
                yield self._call_chunk(piece)

    def close(self, error: TurnlaneError | None) -> Iterator[bytes]:
        """A call that was begun, and is not to be made, ends the stream with an error, or the client would make it."""
        calls = {tool.call.id: tool.call for tool in client_calls(self._state)}
        if not error and not calls.keys() >= set(self._begun):
            cut = cut_off(self._state)
            failure = cut and cut.failure("The tool call that this stream began")
            error = BadGateway(failure.code, failure.message) if failure else Diverged(self._state.id)
        if error:
            yield event(nested_error(NESTED, error))
        else:
            for call in calls.values():
                if call.id not in self._begun:
                    yield self._call_chunk(Calling(call.id, call.name, spelt(call.args), fresh=True))
            yield self._chunk({}, _finish_reason(self._state))
        yield DONE

    def _is_cut(self, call_id: str) -> bool:
        return any(call.cut and call_id in call.call_ids for call in self._state.work.calls.values())

    def _call_chunk(self, more: Calling) -> bytes:
        if more.call_id in self._begun:
            index = self._begun.index(more.call_id)
            return self._chunk({"tool_calls": [{"index": index, "function": {"arguments": more.text}}]})
        call = CallDelta(
            index=len(self._begun),
            id=streamed_id(self._state, more.call_id),
            type="function",
            function={"name": more.name, "arguments": more.text},
        )
        self._begun.append(more.call_id)
        return self._chunk({"tool_calls": [call]})

    def _chunk(self, delta: CompletionDelta, finish_reason: ChoiceEnding | None = None) -> bytes:
        choice = ChunkChoice(index=0, delta=delta, finish_reason=finish_reason)
        usage = _usage(self._state) if finish_reason else None
        chunk = ChatCompletionChunk(**_head(self._state), object="chat.completion.chunk", choices=[choice], usage=usage)
        return event(compact(chunk))


def _head(state: RunState) -> CompletionHead:
    return {"id": state.id, "created": state.accepted.created_at // SECOND, "model": state.accepted.selection.agent_id}


def _finish_reason(state: RunState) -> ChoiceEnding:
    if cut := cut_off(state):
        return "length" if cut == LENGTH else "content_filter"
    return "tool_calls" if client_calls(state) else "stop"


def _usage(state: RunState) -> CompletionUsage:
    usage = Usage.of(state)
    return {
        **_counts(usage.total),
        "prompt_tokens_details": cache_counts(usage.total),
        "completion_tokens_details": {"reasoning_tokens": usage.total.reasoning},
        "primary": _counts(usage.primary),
        "subagent": _counts(usage.subagent),
    }


def _counts(used: Tokens) -> CompletionCounts:
    return {"prompt_tokens": used.prompt, "completion_tokens": used.output, "total_tokens": used.prompt + used.output}


def _tool_calls(state: RunState) -> list[CompletionCall]:
    return [
        {
            "id": public_id(state, number),
            "type": "function",
            "function": {"name": tool.call.name, "arguments": spelt(tool.call.args)},
        }
        for number, tool in enumerate(client_calls(state))
    ]
