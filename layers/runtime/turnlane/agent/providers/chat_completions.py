"""Chat Completions, as OpenAI and the many servers that imitate it speak it.

Responses shares its endpoint, its descriptions of a function and of a call, and its token counts.
"""

import json
from functools import partial

from turnlane.agent.providers.alternation import alternating
from turnlane.agent.providers.call import Block, Call, Draft, parse_arguments
from turnlane.agent.providers.contract import Completion, believed, count
from turnlane.agent.providers.endpoint import Endpoint
from turnlane.agent.providers.failures import Reported
from turnlane.agent.providers.history import (
    arguments_of,
    history_of,
    media_of,
    reply_parts,
    safe_id,
    safe_name,
    unsupported,
)
from turnlane.domain.base import Json, present
from turnlane.domain.messages import Message, Tokens, ToolCall, ToolSpec

# Gemini refuses a call without a signature, and documents this value for calls that it did not make itself.
_UNSIGNED = {"extra_content": {"google": {"thought_signature": "skip_thought_signature_validator"}}}
# Servers' names for the cached part of the input, in the usage or in its details.
_CACHE_READS = ("cached_tokens", "prompt_cache_hit_tokens", "num_cached_tokens", "cache_read_input_tokens")
_CACHE_WRITES = ("cache_write_tokens", "cache_creation_input_tokens", "cache_creation_tokens")
OPENAI = Endpoint("https://api.openai.com/v1")


async def complete(call: Call) -> Completion:
    draft = call.draft()
    reader = _Reader(draft)
    await call.read(OPENAI.events(call, "/chat/completions", call.sending(request(call))), draft, reader.read)
    reader.keep_reasoning()
    return draft.completion(call.origin)


def request(call: Call) -> Json:
    prompt, traits = call.prompt, call.traits
    body, limit = call.parameters()
    body.pop("reasoning_summary", None)
    if "stream_options" not in traits.drop_parameters:
        body.setdefault("stream_options", {"include_usage": True})
    body |= present(**{traits.output_limit_name: limit})
    body |= present(response_format=prompt.response_format)
    if prompt.tools:
        tools = [{"type": "function", "function": function_of(tool)} for tool in prompt.tools]
        body |= present(tools=tools, tool_choice=prompt.tool_choice)
    else:
        body.pop("parallel_tool_calls", None)

    history = history_of(prompt, system_role=traits.system_role)
    messages = [{"role": "system", "content": history.system}] if history.system else []
    terms = call.origin, traits, bool(prompt.tools)
    messages += history.spelled(prompt, lambda message, tail: [_message(call, message, tail)], terms)
    if traits.alternate_roles or not traits.system_role:
        messages = alternating(messages, has_tools=bool(prompt.tools))
    return body | {"model": call.model, "messages": messages, "stream": True}


def _message(call: Call, message: Message, tail: str) -> Json:
    if message.role == "tool":
        return {
            "role": "tool",
            "tool_call_id": safe_id(message.tool_call_id, call.traits.call_id_length),
            "content": message.text,
        }
    if message.role == "assistant":
        return _reply(call, message)
    if isinstance(message.content, str):
        return {"role": message.role, "content": f"{message.content}\n\n{tail}" if tail else message.content}
    parts = [*map(_part, message.content), *([{"type": "text", "text": tail}] if tail else [])]
    if all(part["type"] == "text" for part in parts):
        return {"role": message.role, "content": "\n\n".join(part["text"] for part in parts)}
    return {"role": message.role, "content": parts}


def _reply(call: Call, message: Message) -> Json:
    reply: Json = {"role": "assistant", "content": message.text or None}
    calls: list[Json] = []
    for part, native in reply_parts(message, call.origin):
        if isinstance(part, ToolCall):
            signature = native or (_UNSIGNED if not calls and call.traits.call_signatures else {})
            calls.append(
                {
                    "id": safe_id(part.id, call.traits.call_id_length),
                    "type": "function",
                    "function": call_of(part),
                    **signature,
                }
            )
        else:
            reply |= native
    if call.traits.reasoning_content and (calls or call.prompt.tools):
        reply.setdefault("reasoning_content", "")
    return reply | {"tool_calls": calls} if calls else reply


def _part(block: Json) -> Json:
    if block["type"] == "text":
        return {"type": "text", "text": block["text"]}
    media = media_of(block)
    if media.is_image:
        return {"type": "image_url", "image_url": present(url=media.url, detail=media.detail)}
    if media.link:
        raise unsupported("a file by its URL")
    return {"type": "file", "file": {"filename": media.filename, "file_data": media.url}}


class _Reader:
    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self._calls: dict[int | None, Block] = {}
        self._wants_reasoning_back = False

    def read(self, chunk: Json) -> None:
        draft = self._draft
        choices = chunk.get("choices") or ()
        # Moonshot reports usage inside the choice, and Groq under a name of its own.
        for holder in (*choices, chunk.get("x_groq") or {}, chunk):
            if usage := holder.get("usage"):
                draft.tokens = tokens_of(usage, "prompt", "completion")
        draft.cite(chunk.get("search_results") or chunk.get("citations"))  # Perplexity's
        for choice in choices:
            self._read_delta(choice.get("delta") or {})
            if reason := choice.get("finish_reason"):
                if reason == "error":
                    raise Reported(choice.get("error") or "")
                # OpenRouter calls some failures `stop`, and gives the provider's own word beside that.
                native = str(choice.get("native_finish_reason"))
                draft.end(native if "malformed" in native.lower() else reason)

    def keep_reasoning(self) -> None:
        """Servers that send `reasoning_content` want it back with the tool calls that it led to."""
        if self._wants_reasoning_back and self._calls:
            block = self._draft.block("reasoning", "reasoning")
            block.native["reasoning_content"] = block.text

    def _read_delta(self, delta: Json) -> None:
        draft = self._draft
        if thought := delta.get("reasoning_content") or delta.get("reasoning"):
            self._wants_reasoning_back |= bool(delta.get("reasoning_content"))
            draft.write("reasoning", "reasoning", thought)
        draft.refused |= bool(delta.get("refusal"))
        if text := delta.get("content") or delta.get("refusal"):
            for part in [{"text": text}] if isinstance(text, str) else text:
                self._read_part(part)
        draft.cite([note.get("url_citation") for note in delta.get("annotations") or ()])
        for fragment in delta.get("tool_calls") or ():
            self._read_call(fragment)
        if extra := delta.get("extra_content"):
            draft.block("reasoning", "reasoning").native["extra_content"] = extra
        for detail in delta.get("reasoning_details") or ():
            _add_detail(draft.block("reasoning", "reasoning").native.setdefault("reasoning_details", []), detail)
            if not thought:
                draft.receive("unshown", detail.get("text") or detail.get("summary") or "")

    def _read_part(self, part: Json) -> None:
        if part.get("type") not in ("thinking", "reasoning"):
            self._draft.write_tagged("text", part.get("text") or "")
            return
        thought = part.get(part["type"]) or part.get("text") or ""
        text = thought if isinstance(thought, str) else "".join(piece.get("text", "") for piece in thought)
        self._draft.write("reasoning", "reasoning", text)

    def _read_call(self, fragment: Json) -> None:
        function = fragment.get("function") or {}
        name, arguments = function.get("name") or "", function.get("arguments") or ""
        call_id, index = str(fragment.get("id") or ""), fragment.get("index")
        block = self._calls.get(index)
        # Some servers give every call the same index, or none, and some repeat the name in every fragment.
        if block is None or (name and block.name and _is_another(block, call_id, name, arguments)):
            block = self._calls[index] = self._draft.block(len(self._draft.blocks), "tool_call")
        block.id, block.name = block.id or call_id, block.name or name
        self._draft.add_arguments(block, arguments if isinstance(arguments, str) else json.dumps(arguments))
        block.native |= present(extra_content=fragment.get("extra_content"))


def _is_another(block: Block, call_id: str, name: str, arguments: object) -> bool:
    if name != block.name or (call_id and call_id != block.id):
        return True
    return bool(arguments) and isinstance(parse_arguments(block.text), dict)


def _add_detail(details: list[Json], piece: Json) -> None:
    """OpenRouter streams each signed item of reasoning in pieces, and wants it back whole."""
    last = details[-1] if details else {}
    field = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(piece.get("type", ""))
    if field and (last.get("type"), last.get("index")) == (piece["type"], piece.get("index")):
        text = (last.get(field) or "") + (piece.get(field) or "")
        last |= {key: value for key, value in piece.items() if value} | {field: text}
    else:
        details.append(dict(piece))


def function_of(tool: ToolSpec) -> Json:
    return present(name=tool.name, description=tool.description, parameters=tool.parameters, strict=tool.strict)


def call_of(call: ToolCall) -> Json:
    return {"name": safe_name(call.name), "arguments": json.dumps(arguments_of(call), ensure_ascii=False)}


def tokens_of(usage: Json | None, input_name: str, output_name: str) -> Tokens | None:
    return believed(partial(_tokens, input_name, output_name), usage)


def _tokens(input_name: str, output_name: str, usage: Json) -> Tokens | None:
    """OpenAI counts cached tokens inside the input. Some servers count reasoning only in the total."""
    if not (prompt := count(usage[f"{input_name}_tokens"])):
        return None
    cache = usage.get(f"{input_name}_tokens_details") or {}
    read, written = (
        count(next(filter(None, (holder.get(name) for holder in (cache, usage) for name in names)), 0))
        for names in (_CACHE_READS, _CACHE_WRITES)
    )
    return Tokens(
        input=max(prompt - read - written, 0),
        output=max(count(usage[f"{output_name}_tokens"]), count(usage.get("total_tokens") or 0) - prompt),
        cache_read=read,
        cache_write=written,
        reasoning=count((usage.get(f"{output_name}_tokens_details") or {}).get("reasoning_tokens") or 0),
    )
