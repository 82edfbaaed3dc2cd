"""Bedrock's ConverseStream.

botocore builds and signs the request, and decodes the frames. It does not send it: a thread blocked in botocore
cannot be interrupted, and an abort has to close the stream at once.
"""

import base64
import json
import re
from collections.abc import AsyncGenerator, Iterator
from functools import partial
from typing import Any, NoReturn

from botocore.eventstream import EventStreamBuffer, ParserError
from botocore.exceptions import BotoCoreError, ClientError, ParamValidationError
from botocore.serialize import create_serializer

from turnlane.agent.outbound import in_thread
from turnlane.agent.providers.call import Call, Draft
from turnlane.agent.providers.contract import Completion, believed, count
from turnlane.agent.providers.failures import Reported, reported_by
from turnlane.agent.providers.history import (
    Media,
    arguments_of,
    history_of,
    safe_name,
    told_call,
    told_result,
    unsupported,
)
from turnlane.agent.providers.turns import Turns, fit_thinking, schema_of, stop_sequences, with_json_reminder
from turnlane.domain.base import Json, present
from turnlane.domain.errors import ConfigError
from turnlane.domain.families import Traits
from turnlane.domain.messages import Tokens, ToolCall

_CACHE = {"cachePoint": {"type": "default"}}
_REQUEST_FIELDS = ("guardrailConfig", "performanceConfig", "serviceTier", "requestMetadata", "projectIdentifier")
_FORMATS = {"image/png", "image/jpeg", "image/gif", "image/webp", "application/pdf"}


async def complete(call: Call) -> Completion:
    fields, prefix = _fields(call)
    call.sending(_in_body(fields))
    draft = call.draft()
    await call.read(_events(call, fields), draft, partial(_read, draft))
    return draft.completion(call.origin, prefix=prefix)


def request(call: Call) -> Json:
    return _in_body(_fields(call)[0])


def _in_body(fields: Json) -> Json:
    """The model is named in the URL."""
    return {name: value for name, value in fields.items() if name != "modelId"}


async def _events(call: Call, fields: Json) -> AsyncGenerator[Json, None]:
    signed = await in_thread(_sign, call, fields)
    headers = {name: value.decode() if isinstance(value, bytes) else value for name, value in signed.headers.items()}
    async with call.outbound.http.stream("POST", signed.url, headers=headers, content=signed.body) as response:
        if not response.is_success:
            await response.aread()
            raise reported_by(response)
        buffer = EventStreamBuffer()
        async for data in response.aiter_bytes():
            buffer.add_data(data)
            for event in _decoded(buffer):
                yield event


class _Signed(Exception):
    """Carries the request out of botocore just before it would be sent."""


def _intercept(request: Any, **_: Any) -> NoReturn:
    raise _Signed(request)


def _set_earlier_aside(params: Json, context: Json, **_: Any) -> None:
    context["earlier"] = params.pop("earlier")


def _put_earlier_back(params: Json, context: Json, **_: Any) -> None:
    head, rest = _split_at_messages(params["body"])
    params["body"] = b"".join([head, *context["earlier"], rest])


_HOOKS = {"provide-client-params": _set_earlier_aside, "before-call": _put_earlier_back, "before-send": _intercept}


def _sign(call: Call, fields: Json) -> Any:
    """botocore is slow to check and serialise a turn, so the call has only the last. The rest join it as kept bytes."""
    *earlier, last = fields["messages"]
    project = call.outbound.runtime.project
    endpoint = call.provider.base_url and project.reveal(call.provider.base_url)
    try:
        client = call.outbound.aws("bedrock-runtime", call.provider.region, endpoint)
        for event, hook in _HOOKS.items():
            client.meta.events.register(f"{event}.bedrock-runtime.ConverseStream", hook, unique_id=__name__ + event)
        kept = call.prompt.converted.serialised.of(earlier, lambda new, _: [_serialised(client, new)] if new else [])
        client.converse_stream(**fields | {"messages": [_with_bytes(last)]}, earlier=kept)
    except _Signed as signed:
        return signed.args[0]
    except (ParamValidationError, ValueError) as error:
        # Its message quotes the values, which may be the conversation.
        where = ", ".join(re.findall(r"parameter (?:in )?([\w.\[\]]+)", str(error))) or "the request"
        raise unsupported(f"this value of {where}") from None
    except (BotoCoreError, ClientError) as error:
        raise ConfigError(f"AWS credentials or a region are missing ({type(error).__name__}).") from None


def _serialised(client: Any, turns: list[Json]) -> bytes:
    """As they stand in a request's list of messages, with the comma that follows."""
    operation = client.meta.service_model.operation_model("ConverseStream")
    fields = {"modelId": "any", "messages": list(map(_with_bytes, turns))}
    body = create_serializer("rest-json").serialize_to_request(fields, operation)["body"]
    return _split_at_messages(body)[1].removesuffix(b"]}") + b", "


def _split_at_messages(body: bytes) -> tuple[bytes, bytes]:
    """Just inside the list. No string can look like its opening, since a string's quotes are escaped."""
    head, opening, rest = re.split(rb'("messages": ?\[)', body, maxsplit=1)
    return head + opening, rest


def _with_bytes(turn: Json) -> Json:
    """Binary fields are Base64 in storage and on the wire, but botocore wants to encode them itself."""

    def decoded(block: Json) -> Json:
        [(kind, value)] = block.items()
        if kind in ("image", "document"):
            return {kind: value | {"source": {"bytes": base64.b64decode(value["source"]["bytes"])}}}
        if kind == "reasoningContent" and "redactedContent" in value:
            return {kind: {"redactedContent": base64.b64decode(value["redactedContent"])}}
        return block

    return turn | {"content": list(map(decoded, turn["content"]))}


class _Blocks:
    """Bedrock refuses tool blocks unless tools are on offer, so without any, past calls are told as text."""

    def __init__(self, traits: Traits, has_tools: bool) -> None:
        self._traits = traits
        self._has_tools = has_tools
        self._documents = 0

    def text(self, text: str) -> Json:
        return {"text": text}

    def media(self, media: Media) -> Json:
        if media.link or media.mime_type not in _FORMATS:
            raise unsupported("a file by its URL" if media.link else f"a file of type {media.mime_type}")
        content = {"format": media.mime_type.partition("/")[2], "source": {"bytes": media.base64}}
        if media.mime_type.startswith("image/"):
            return {"image": content}
        # A document's name must be unique in the request, and has a narrow alphabet.
        self._documents += 1
        words = re.findall(r"[A-Za-z0-9-]+", media.filename[:100])
        return {"document": content | {"name": " ".join([*words, f"({self._documents})"])}}

    def call(self, call_id: str, call: ToolCall) -> Json:
        if not self._has_tools:
            return self.text(told_call(call.name, json.dumps(call.args, ensure_ascii=False)))
        return {"toolUse": {"toolUseId": call_id, "name": safe_name(call.name), "input": arguments_of(call)}}

    def result(self, call_id: str, text: str, failed: bool) -> Json:
        if not self._has_tools:
            return self.text(told_result(text))
        status = "error" if failed and self._traits.tool_result_status else None
        return {"toolResult": present(toolUseId=call_id, content=[self.text(text)], status=status)}

    def mark_for_cache(self, blocks: list[Json]) -> None:
        if "text" in blocks[-1] or self._traits.cache_points != "after_text":
            blocks.append(_CACHE)

    def turn(self, role: str, blocks: list[Json]) -> Json:
        bare = any("document" in block for block in blocks) and not any("text" in block for block in blocks)
        return {"role": role, "content": [*blocks, self.text("See the attached document.")] if bare else blocks}


def _fields(call: Call) -> tuple[Json, str]:
    """The request, and the digest of its prefix."""
    prompt = call.prompt
    history = history_of(prompt, system_role=call.traits.system_role)
    system = with_json_reminder(history.system, prompt.response_format)
    tools = _tool_config(call)
    wanted = call.provider.prompt_caching
    cache = call.traits.cache_points != "nowhere" if wanted is None else wanted
    blocks, preamble = _Blocks(call.traits, bool(tools)), [system, tools and tools["tools"]]
    empty = Turns(blocks, call.origin, preamble, cache=cache, results_apart=call.traits.alternate_roles)
    turns = empty.filled(prompt, history, call.traits)

    rest, limit = call.parameters()
    fit_thinking(rest, turns)
    if rest.pop("parallel_tool_calls", True) is False and tools:
        raise unsupported("parallel_tool_calls: false")
    inference = present(
        maxTokens=limit,
        temperature=rest.pop("temperature", None),
        topP=rest.pop("top_p", None),
        stopSequences=stop_sequences(rest.pop("stop", None)),
    )
    schema = schema_of(prompt.response_format)
    structure = {"jsonSchema": {"name": "reply", "schema": json.dumps(schema)}}
    output = present(
        effort=rest.pop("reasoning_effort", None), textFormat=schema and {"type": "json_schema", "structure": structure}
    )
    fields = {name: rest.pop(name) for name in _REQUEST_FIELDS if name in rest} | present(
        modelId=call.model,
        messages=turns.messages,
        system=_system(prompt.split_for_cache(system), cache=cache) if system else None,
        toolConfig=tools,
        inferenceConfig=inference or None,
        outputConfig=output or None,
        additionalModelRequestFields=rest or None,
    )
    return fields, turns.prefix


def _system(texts: list[str], *, cache: bool) -> list[Json]:
    shared, *rest = ({"text": text} for text in texts)
    return [shared, *([_CACHE] if cache else []), *rest]


def _tool_config(call: Call) -> Json | None:
    """There is no `none` among Bedrock's choices, so then no tools are offered."""
    choice = call.prompt.tool_choice
    if not call.prompt.tools or choice == "none":
        return None
    specs = [
        present(
            name=tool.name,
            description=tool.description or None,
            inputSchema={"json": tool.parameters},
            strict=tool.strict or None,
        )
        for tool in call.prompt.tools
    ]
    config: Json = {"tools": [{"toolSpec": spec} for spec in specs]}
    if isinstance(choice, dict):
        config["toolChoice"] = {"tool": {"name": choice["function"]["name"]}}
    elif choice == "required":
        config["toolChoice"] = {"any": {}}
    return config


def _decoded(buffer: Any) -> Iterator[Json]:
    try:
        for frame in buffer:
            payload = json.loads(frame.payload or b"{}")
            if frame.headers[":message-type"] != "event":
                kind = frame.headers.get(":exception-type") or frame.headers.get(":error-code")
                raise Reported(payload | {"type": kind})
            yield payload | {"type": frame.headers[":event-type"]}
    except ParserError as error:
        raise ValueError("a frame is corrupt") from error


def _read(draft: Draft, event: Json) -> None:
    match event["type"]:
        case "contentBlockDelta":
            _read_delta(draft, event["contentBlockIndex"], event["delta"])
        case "contentBlockStart" if use := event["start"].get("toolUse"):
            block = draft.block(event["contentBlockIndex"], "tool_call")
            block.id, block.name = use["toolUseId"], use["name"]
        case "messageStop":
            draft.end(event["stopReason"])
        case "metadata":
            draft.tokens = believed(_tokens, event.get("usage"))


def _tokens(usage: Json) -> Tokens:
    return Tokens(
        input=count(usage["inputTokens"]),
        output=count(usage["outputTokens"]),
        cache_read=count(usage.get("cacheReadInputTokens") or 0),
        cache_write=count(usage.get("cacheWriteInputTokens") or 0),
    )


def _read_delta(draft: Draft, index: int, delta: Json) -> None:
    if "text" in delta:
        draft.write_tagged(index, delta["text"])
    elif cited := delta.get("citation"):
        url = cited.get("location", {}).get("web", {}).get("url") or cited.get("source")
        draft.cite([{"url": url, "title": cited.get("title")}])
    elif "toolUse" in delta:
        draft.add_arguments(draft.block(index, "tool_call"), delta["toolUse"]["input"])
    elif reasoning := delta.get("reasoningContent"):
        draft.write(index, "reasoning", reasoning.get("text", ""))
        block = draft.block(index, "reasoning")
        if signature := reasoning.get("signature"):
            block.native = {"reasoningContent": {"reasoningText": {"text": block.text, "signature": signature}}}
        elif "redactedContent" in reasoning:
            block.native = {"reasoningContent": {"redactedContent": reasoning["redactedContent"]}}
