"""What holds for every tool, however it is written: checked arguments, a timeout, and a result that is safe to keep."""

import asyncio
import base64
import json
import mimetypes
from dataclasses import replace
from typing import Any

from pydantic import ValidationError
from pydantic_core import to_jsonable_python

from turnlane.agent.outbound import storable
from turnlane.agent.tools.contract import MAX_RESULT_BYTES, PENDING, Artifact, Pending, PutOff, Tool, ToolContext
from turnlane.agent.tools.loops import calls_loop, on_loop, time_limit
from turnlane.configuration import Project
from turnlane.domain.base import Json, map_strings
from turnlane.domain.citations import Source, sources_in
from turnlane.domain.documents import BrokenSchema, describe_problems, schema_problems, unstorable
from turnlane.domain.messages import ToolResult, ToolSpec
from turnlane.domain.run.callbacks import without_secrets
from turnlane.telemetry import log_failure

MAX_ATTACHMENT_DEPTH = 32
_TOO_LATE = ToolResult(status="cancelled", output="The calling tool has timed out, or its run has stopped.")


def guarded(project: Project, tool: Tool) -> Tool:
    """The tool as the engine calls it, from the run's loop. Nothing that delays that loop costs the call any time."""

    async def timed(args: Json, context: ToolContext) -> ToolResult:
        try:
            async with asyncio.timeout(tool.policy.timeout_seconds) as limit:
                time_limit.set(limit)
                return await tool.invoke(args, context)
        except TimeoutError:
            return unknown(f"The tool timed out after {tool.policy.timeout_seconds:g} s")
        except PutOff:
            raise
        except Exception as error:
            log_failure("a tool call", error)
            return unknown(f"The call failed with {type(error).__name__}")

    async def invoke(args: Json, context: ToolContext) -> ToolResult:
        runs_loop, over = asyncio.get_running_loop(), False

        async def call_tool(name: str, args: Json) -> ToolResult:
            """Code that has outlived its timeout or its run starts nothing."""

            async def call() -> ToolResult:
                return _TOO_LATE if over else await context.call_tool(name, args)

            return _TOO_LATE if over else await on_loop(runs_loop, call)

        try:
            result = await on_loop(calls_loop(), lambda: timed(args, replace(context, call_tool=call_tool)))
        finally:
            over = True
        if context.callback_url and result is PENDING:
            return PENDING
        result = checked(project, result)
        return result.but(output=without_secrets(result.output)) if context.callback_url else result

    return replace(tool, invoke=invoke)


def checked(project: Project, given: ToolResult) -> ToolResult:
    """The result as it may leave its tool: well formed, within the limit and, unless it is a success, redacted."""
    try:
        result = _well_formed(given)
    except ValidationError as error:
        return unknown(f"The tool's result was malformed ({describe_problems(error.errors())})")
    except (TypeError, ValueError, RecursionError) as error:
        return unknown(project.redact(f"The tool's result was malformed ({error})"))
    if result.status != "ok" and _size(result) <= MAX_RESULT_BYTES:
        attachments = [
            map_strings(_metadata(each), project.redact, keys=True) | ({"data": each["data"]} if "data" in each else {})
            for each in result.attachments
        ]
        result = result.but(output=project.redact(result.output), attachments=attachments)
    return result if _size(result) <= MAX_RESULT_BYTES else too_large(failed=result.status == "error")


def argument_problem(spec: ToolSpec, args: Json) -> str | None:
    """What the model has to change, or None. A `$ref` is resolved only inside the schema; nothing is fetched."""
    try:
        problems = schema_problems(spec.parameters, args, "arguments")
    except BrokenSchema as error:
        return f"{spec.name} cannot be called, because its schema is broken ({error})."
    return invalid_arguments(spec.name, problems) if problems else None


def invalid_arguments(tool: str, problems: list[str]) -> str:
    return f"Invalid arguments for {tool}. {'; '.join(problems)}. Correct them and call it again."


def result_of(value: Any, *, failed: bool = False) -> ToolResult:
    """Text stays as it is, artifacts (alone, or among a list's or tuple's items) are attached, the rest is JSON."""
    if isinstance(value, ToolResult):
        return value
    if isinstance(value, Pending):
        return PENDING
    mixed = isinstance(value, list | tuple) and any(isinstance(item, Artifact) for item in value)
    parts = list(value) if mixed else [value]
    artifacts = [part for part in parts if isinstance(part, Artifact)]
    if sum(len(artifact.data) for artifact in artifacts) > MAX_RESULT_BYTES:  # Before Base64 makes copies of them.
        return too_large(failed=failed)
    attachments = [artifact.attachment() for artifact in artifacts]
    output = storable("\n".join(map(_text, parts)))
    return ToolResult(output=output, status="error" if failed else "ok", attachments=attachments)


def failure(message: str) -> ToolResult:
    return ToolResult(output=storable(message), status="error")


def unknown(what_happened: str, detail: str = "") -> ToolResult:
    """The tool may have done its work, so the model must not be told that nothing happened."""
    return ToolResult(output=storable(f"{what_happened}. It may have taken effect. {detail}".strip()), status="unknown")


def lost(cause: BaseException) -> ToolResult:
    return unknown(f"The connection to the tool broke ({type(cause).__name__})")


def unreached(cause: BaseException) -> ToolResult:
    return failure(f"The tool could not be reached ({type(cause).__name__}), so it did not run.")


def too_large(*, failed: bool) -> ToolResult:
    discarded = f"was over {MAX_RESULT_BYTES // 2**20} MB and was discarded"
    return failure(f"The tool's error {discarded}.") if failed else unknown(f"The tool ran, but its result {discarded}")


def unnamed_file(stem: str, data: bytes, media_type: str) -> Artifact:
    return Artifact(stem + (mimetypes.guess_extension(media_type) or ""), data, media_type)


def _well_formed(given: ToolResult) -> ToolResult:
    """A copy or a constructed model has passed no validation, and its lists may have changed since."""
    result = ToolResult.model_validate({name: getattr(given, name, None) for name in ToolResult.model_fields})
    if result.status == "launched":
        raise ValueError("only the runtime launches background tasks")
    return result.but(
        output=storable(result.output), attachments=list(map(_attachment, result.attachments)), sources=_sources(result)
    )


def _sources(result: ToolResult) -> list[Source]:
    """Those that a success names, or else those that its output lists, if that is a JSON object with `sources`."""
    if result.status != "ok":
        return []
    if result.sources or '"sources"' not in result.output:
        return sources_in(result.sources)
    try:
        return sources_in(json.loads(result.output)["sources"])
    except (ValueError, TypeError, KeyError, RecursionError):
        return []


def _attachment(given: Json) -> Json:
    """One with `data` is a file to be stored. Any other, such as a reference to a stored one, is only shown."""
    if flaw := unstorable(_metadata(given), MAX_ATTACHMENT_DEPTH):
        raise ValueError(f"an attachment {flaw}")
    metadata: Json = json.loads(storable(json.dumps(_metadata(given), ensure_ascii=False)))
    if "data" not in given:
        return metadata
    data = given["data"]
    if not all(isinstance(part, str) for part in (data, metadata.get("filename"), metadata.get("type") or "")):
        raise TypeError("a file's `filename`, `type` and Base64 `data` must be text")
    base64.b64decode(data)
    return metadata | {"data": data}


def _metadata(attachment: Json) -> Json:
    return {name: value for name, value in attachment.items() if name != "data"}


def _size(result: ToolResult) -> int:
    """In bytes: its text as UTF-8, its files as they are stored, and whatever describes them."""
    described = (json.dumps(_metadata(attachment), ensure_ascii=False) for attachment in result.attachments)
    files = sum(len(attachment.get("data", "")) * 3 // 4 for attachment in result.attachments)
    return files + sum(len(text) if text.isascii() else len(text.encode()) for text in (result.output, *described))


def _text(part: Any) -> str:
    if isinstance(part, Artifact):
        return f"[The file {part.filename} is attached for the user.]"
    if isinstance(part, str):
        return part
    try:
        return json.dumps(part, ensure_ascii=False, default=lambda item: to_jsonable_python(item, fallback=str))
    except (TypeError, ValueError):
        return repr(part)
