"""Anthropic's Messages API."""

from turnlane.agent.providers.call import Call, Draft
from turnlane.agent.providers.contract import Completion, Prompt, believed, count
from turnlane.agent.providers.endpoint import Endpoint
from turnlane.agent.providers.history import Media, arguments_of, history_of, safe_name
from turnlane.agent.providers.turns import Turns, fit_thinking, schema_of, stop_sequences, with_json_reminder
from turnlane.domain.base import Json, present
from turnlane.domain.messages import Tokens, ToolCall
from turnlane.domain.parameters import ANTHROPIC_OUTPUT

ANTHROPIC = Endpoint("https://api.anthropic.com", {"Anthropic-Version": "2026-10-21"})

_CACHE = {"cache_control": {"type": "ephemeral"}}


async def complete(call: Call) -> Completion:
    body, prefix = _body(call)
    draft = call.draft()
    await call.read(ANTHROPIC.events(call, "/v1/messages", call.sending(body)), draft, _Reader(draft).read)
    return draft.completion(call.origin, prefix=prefix)


def request(call: Call) -> Json:
    return _body(call)[0]


class _Blocks:
    def text(self, text: str) -> Json:
        return {"type": "text", "text": text}

    def media(self, media: Media) -> Json:
        inline = {"type": "base64", "media_type": media.mime_type, "data": media.base64}
        source = {"type": "url", "url": media.link} if media.link else inline
        if media.is_image:
            return {"type": "image", "source": source}
        return {"type": "document", "source": source, "title": media.filename}

    def call(self, call_id: str, call: ToolCall) -> Json:
        return {"type": "tool_use", "id": call_id, "name": safe_name(call.name), "input": arguments_of(call)}

    def result(self, call_id: str, text: str, failed: bool) -> Json:
        return {"type": "tool_result", "tool_use_id": call_id, "content": text, "is_error": failed}

    def mark_for_cache(self, blocks: list[Json]) -> None:
        blocks[-1] = blocks[-1] | _CACHE

    def turn(self, role: str, blocks: list[Json]) -> Json:
        return {"role": role, "content": blocks}


def _body(call: Call) -> tuple[Json, str]:
    """The request, and the digest of its prefix."""
    prompt = call.prompt
    history = history_of(prompt)
    system = with_json_reminder(history.system, prompt.response_format)
    tools = [
        present(name=tool.name, description=tool.description, input_schema=tool.parameters, strict=tool.strict)
        for tool in prompt.tools
    ]
    cache = call.provider.prompt_caching is not False
    turns = Turns(_Blocks(), call.origin, [system, tools], cache=cache).filled(prompt, history)

    body, limit = call.parameters()
    fit_thinking(body, turns)
    schema = schema_of(prompt.response_format)
    effort = body.pop("reasoning_effort", None)
    output = present(effort=effort, format=schema and {"type": "json_schema", "schema": schema})
    choice = _tool_choice(prompt, body.pop("parallel_tool_calls", True))
    user = body.pop("user", None)
    body |= present(
        system=_system(prompt, system, cache=cache) if system else None,
        tools=tools or None,
        tool_choice=choice if tools else None,
        stop_sequences=stop_sequences(body.pop("stop", None)),
        output_config=(body.get("output_config", {}) | output) or None,
        metadata=user and {"user_id": user},
        max_tokens=limit or ANTHROPIC_OUTPUT,
    )
    return body | {"model": call.model, "messages": turns.messages, "stream": True}, turns.prefix


def _system(prompt: Prompt, system: str, *, cache: bool) -> list[Json]:
    shared, *rest = ({"type": "text", "text": text} for text in prompt.split_for_cache(system))
    return [shared | _CACHE if cache else shared, *rest]


def _tool_choice(prompt: Prompt, parallel: bool) -> Json:
    choice = prompt.tool_choice or "auto"
    if choice == "none":
        return {"type": "none"}
    serial = {} if parallel else {"disable_parallel_tool_use": True}
    if isinstance(choice, str):
        return {"type": "any" if choice == "required" else "auto", **serial}
    return {"type": "tool", "name": choice["function"]["name"], **serial}


class _Reader:
    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self._usage: Json = {}

    def read(self, event: Json) -> None:
        draft = self._draft
        match event["type"]:
            case "content_block_delta":
                self._read_delta(event["index"], event["delta"])
            case "content_block_start":
                self._start(event["index"], event["content_block"])
            case "message_start":
                believed(self._count, event["message"].get("usage"))
            case "message_delta":
                draft.tokens = believed(self._count, event.get("usage"))
                if reason := event["delta"].get("stop_reason"):
                    draft.end(reason)

    def _start(self, index: int, start: Json) -> None:
        if start["type"] == "tool_use":
            block = self._draft.block(index, "tool_call")
            block.id, block.name = start["id"], start["name"]
        elif start["type"] == "redacted_thinking" or start.get("signature"):
            self._draft.block(index, "reasoning").native = start

    def _read_delta(self, index: int, delta: Json) -> None:
        draft = self._draft
        match delta["type"]:
            case "text_delta":
                draft.write(index, "text", delta["text"])
            case "citations_delta":
                cited = delta["citation"]
                draft.cite([{"url": cited.get("url") or cited.get("source"), "title": cited.get("title")}])
            case "thinking_delta":
                draft.write(index, "reasoning", delta["thinking"])
            case "signature_delta":
                block = draft.block(index, "reasoning")
                block.native = {"type": "thinking", "thinking": block.text, "signature": delta["signature"]}
            case "input_json_delta" if index in draft.blocks:
                draft.add_arguments(draft.blocks[index], delta["partial_json"])

    def _count(self, usage: Json) -> Tokens:
        """Later counts replace earlier ones. `input_tokens` already leaves out the cached tokens."""
        self._usage |= present(**usage)
        counts = self._usage
        return Tokens(
            input=count(counts["input_tokens"]),
            output=count(usage["output_tokens"]),
            cache_read=count(counts.get("cache_read_input_tokens", 0)),
            cache_write=count(counts.get("cache_creation_input_tokens", 0)),
            reasoning=count(counts.get("output_tokens_details", {}).get("thinking_tokens") or 0),
        )
