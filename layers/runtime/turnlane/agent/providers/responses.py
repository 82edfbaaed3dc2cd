"""OpenAI's Responses API, used without its storage: reasoning comes back encrypted and is sent again."""

from collections import Counter
from collections.abc import Iterator
from functools import partial

from turnlane.agent.providers.call import Call, Draft
from turnlane.agent.providers.chat_completions import OPENAI, call_of, function_of, tokens_of
from turnlane.agent.providers.contract import Completion
from turnlane.agent.providers.failures import Reported
from turnlane.agent.providers.history import blocks_of, history_of, media_of, reply_parts, safe_id
from turnlane.domain.base import Json, present
from turnlane.domain.messages import Message, ToolCall

_LEAST_OUTPUT_TOKENS = 16


async def complete(call: Call) -> Completion:
    draft = call.draft()
    await call.read(
        OPENAI.events(call, "/responses", call.sending(request(call))), draft, partial(_read, draft, Counter())
    )
    return draft.completion(call.origin)


def request(call: Call) -> Json:
    prompt = call.prompt
    body, limit = call.parameters()
    if limit:
        body["max_output_tokens"] = max(limit, _LEAST_OUTPUT_TOKENS)
    if effort := body.pop("reasoning_effort", None):
        body["reasoning"] = {**body.get("reasoning", {}), "effort": effort}
    if (summary := body.pop("reasoning_summary", None)) and call.traits.encrypted_reasoning:
        body["reasoning"] = {**body.get("reasoning", {}), "summary": summary}
    if text := present(verbosity=body.pop("verbosity", None), format=_flat(prompt.response_format, "json_schema")):
        body["text"] = {**body.get("text", {}), **text}
    if "schema" in text.get("format", ()):
        text["format"].setdefault("name", "reply")
    if prompt.tools:
        body["tools"] = [{"type": "function", "strict": False, **function_of(tool)} for tool in prompt.tools]
        choice = prompt.tool_choice
        body |= present(tool_choice=choice if isinstance(choice, str) else _flat(choice, "function"))
    if call.traits.encrypted_reasoning:
        body["include"] = [*body.get("include", ()), "reasoning.encrypted_content"]

    history = history_of(prompt)
    items: list[Json] = [{"role": "system", "content": history.system}] if history.system else []
    items += history.spelled(prompt, lambda message, tail: _items(message, call.origin, tail), call.origin)
    return {"store": False, **body, "model": call.model, "input": items, "stream": True}


def _flat(value: Json | None, inner: str) -> Json | None:
    """Chat Completions nests under the type's name what Responses puts beside the type."""
    return value and {"type": value["type"], **value.get(inner, {})}


def _items(message: Message, origin: str, tail: str) -> Iterator[Json]:
    if message.role == "tool":
        yield {"type": "function_call_output", "call_id": safe_id(message.tool_call_id), "output": message.text}
    elif message.role != "assistant":
        blocks = [*blocks_of(message), *([{"type": "text", "text": tail}] if tail else [])]
        yield {"role": message.role, "content": [_part(block) for block in blocks]}
    else:
        items = [_reply_item(part, native) for part, native in reply_parts(message, origin)]
        # Reasoning is refused unless the item that it led to follows.
        while items and items[-1].get("type") == "reasoning":
            items.pop()
        yield from items


def _reply_item(part: str | ToolCall | None, native: Json) -> Json:
    if part is None:
        return native
    if isinstance(part, ToolCall):
        return {"type": "function_call", "call_id": safe_id(part.id), **call_of(part), **native}
    if "id" not in native:
        return {"role": "assistant", "content": part, **native}
    content = [{"type": "output_text", "text": part, "annotations": []}]
    return {"type": "message", "role": "assistant", "status": "completed", "content": content, **native}


def _part(block: Json) -> Json:
    if block["type"] == "text":
        return {"type": "input_text", "text": block["text"]}
    media = media_of(block)
    if media.is_image:
        return {"type": "input_image", "image_url": media.url, "detail": media.detail or "auto"}
    if media.link:
        return {"type": "input_file", "file_url": media.link}
    return {"type": "input_file", "filename": media.filename, "file_data": media.url}


def _read(draft: Draft, counted: Counter[int], event: Json) -> None:
    """A call's finished item replaces what was streamed of it. `counted` is how much of its arguments that was."""
    match event["type"]:
        case "response.output_text.delta" | "response.refusal.delta":
            draft.refused |= event["type"] == "response.refusal.delta"
            draft.write(event["output_index"], "text", event["delta"])
        case "response.function_call_arguments.delta":
            counted[event["output_index"]] += len(event["delta"])
            if begun := draft.blocks.get(event["output_index"]):
                draft.add_arguments(begun, event["delta"])
            else:
                draft.receive("unshown", event["delta"])
        case "response.output_item.added" if event["item"]["type"] == "function_call":
            block = draft.block(event["output_index"], "tool_call")
            block.id, block.name = event["item"].get("call_id") or "", event["item"].get("name") or ""
        case "response.reasoning_summary_text.delta" | "response.reasoning_text.delta":
            draft.write(event["output_index"], "reasoning", event["delta"])
        case "response.reasoning_summary_part.added" if event["summary_index"]:
            draft.write(event["output_index"], "reasoning", "\n\n")
        case "response.output_item.done":
            rest = (event["item"].get("arguments") or "")[counted[event["output_index"]] :]
            if begun := draft.blocks.get(event["output_index"]) if rest else None:
                draft.add_arguments(begun, rest)
            else:
                draft.receive("unshown", rest)
            _read_item(draft, event["output_index"], event["item"])
        case "response.completed" | "response.incomplete":
            draft.end(_reason(event))
            draft.tokens = tokens_of(event["response"].get("usage"), "input", "output")
        case "response.failed":
            raise Reported(event["response"].get("error") or "")
        case "error":
            raise Reported(event)


def _reason(event: Json) -> object:
    """Some servers end every response with `response.completed`, and give its real status inside."""
    response = event["response"]
    status = response.get("status") if event["type"] == "response.completed" else "incomplete"
    return (response.get("incomplete_details") or {}).get("reason") or status or "completed"


def _read_item(draft: Draft, index: int, item: Json) -> None:
    """Only a finished item has all of its encrypted content. Those that follow reasoning are tied to it by id."""
    reasoned = any(block.kind == "reasoning" and block.native for block in draft.blocks.values())
    native = present(id=item.get("id") if reasoned else None, phase=item.get("phase"))
    if item["type"] == "reasoning" and item.get("encrypted_content"):
        kept = {key: item[key] for key in ("type", "id", "encrypted_content")}
        draft.block(index, "reasoning").native = kept | {"summary": item.get("summary") or []}
    elif item["type"] == "message":
        draft.refused |= any(part.get("type") == "refusal" for part in item.get("content") or ())
        draft.block(index, "text").native = native
        for part in item.get("content") or ():
            draft.cite(part.get("annotations"))
    elif item["type"] == "function_call":
        block = draft.block(index, "tool_call")
        block.id, block.name, block.pieces = item.get("call_id") or "", item["name"], [item["arguments"]]
        block.native = native
