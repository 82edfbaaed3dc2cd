"""A settled run as OpenTelemetry spans, by the semantic conventions for generative AI."""

from collections.abc import Iterable, Iterator
from typing import Any

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import SpanExportResult
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import SpanContext, SpanKind, Status, StatusCode, TraceFlags

from turnlane.domain.base import Json, canonical, present
from turnlane.domain.config import Config, Telemetry
from turnlane.domain.messages import Message
from turnlane.domain.run.outputs import excerpt
from turnlane.domain.run.state import RunState
from turnlane.domain.run.timeline import SHOWN, input_of, timeline
from turnlane.domain.run.trace_context import TraceContext
from turnlane.domain.run.work import ModelCall, ToolStep
from turnlane.wiring import Runtime

TIMEOUT_SECONDS = 3
BATCH = 100
NANOSECONDS = 10**6
PROVIDER_NAMES = {"bedrock": "aws.bedrock"}
SCOPE = InstrumentationScope("turnlane")


def send(runtime: Runtime, settings: Telemetry, state: RunState) -> bool:
    """Whether the collector took all of the run's spans."""
    project, spans = runtime.project, list(_Trace(runtime.config, state, content=settings.content).spans())
    exporter = OTLPSpanExporter(
        endpoint=project.reveal(settings.otlp_endpoint).rstrip("/") + "/v1/traces",
        headers={name: project.reveal_header(value) for name, value in settings.headers.items()},
        timeout=TIMEOUT_SECONDS,
    )
    try:
        batches = (spans[start : start + BATCH] for start in range(0, len(spans), BATCH))
        return all(exporter.export(batch) is SpanExportResult.SUCCESS for batch in batches)
    finally:
        exporter.shutdown()  # type: ignore[no-untyped-call]


class _Trace:
    """A span's id comes from its step, which is empty for the run, and its key for a tool call."""

    def __init__(self, config: Config, state: RunState, *, content: bool) -> None:
        self._config, self._state, self._content = config, state, content
        self._resource = Resource.create({"service.name": "turnlane"})

    def spans(self) -> Iterator[ReadableSpan]:
        state = self._state
        yield self._run()
        for number, span in enumerate(timeline(state)):
            if span["kind"] in ("queue", "attempt", "pause"):
                facts = {"turnlane.label": span["label"], "turnlane.status": span.get("status")}
                yield self._span(
                    f"turnlane.{span['kind']}", f"wait {number}", "", span["start"], span.get("end"), facts
                )
        yield from (self._model_call(number, call) for number, call in enumerate(state.work.attempts))
        yield from map(self._tool_call, state.work.tools.values())
        leads = {call.start.scope: call for call in reversed(state.work.attempts)}
        yield from (self._subagent(state.work.tools[scope], leads.get(scope)) for scope in state.depths if scope)

    def _run(self) -> ReadableSpan:
        state, principal, agent = self._state, self._state.envelope.principal, self._state.accepted.selection
        error = state.ended and state.ended.error
        facts = {
            "gen_ai.operation.name": "invoke_agent",
            "gen_ai.agent.id": agent.agent_id,
            "gen_ai.agent.name": agent.name,
            "gen_ai.conversation.id": state.accepted.conversation_id,
            "user.id": principal.user_id,
            "turnlane.tenant.id": principal.tenant_id or None,
            "turnlane.run.id": state.id,
            "turnlane.status": state.status,
            "error.type": error.code if error else None,
        }
        if self._content:
            facts["gen_ai.input.messages"] = _messages([Message(role="user", content=input_of(state))])
            facts["gen_ai.output.messages"] = _messages([Message(role="assistant", content=state.stream.reply.text)])
            facts["turnlane.error.message"] = error.message if error else None
        return self._span(
            f"invoke_agent {agent.name}", "", None, state.accepted.created_at, state.times["Settled"], facts
        )

    def _subagent(self, tool: ToolStep, first: ModelCall | None) -> ReadableSpan:
        agent_id = first.start.agent_id if first else None
        facts = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.id": agent_id, "gen_ai.agent.name": agent_id}
        name = f"invoke_agent {agent_id or ''}".strip()
        return self._span(name, _agent_of(tool.key), tool.key, self._start_of(tool), tool.finished_at, facts)

    def _model_call(self, number: int, call: ModelCall) -> ReadableSpan:
        start, tokens, provider = call.start, call.tokens, self._config.providers.get(call.start.provider)
        kind = provider.type if provider else start.provider
        facts = {
            "gen_ai.operation.name": "chat",
            "gen_ai.provider.name": PROVIDER_NAMES.get(kind, kind) or None,
            "gen_ai.request.model": start.model,
            "gen_ai.agent.id": start.agent_id,
            "gen_ai.response.finish_reasons": [call.finish.stop] if call.finish else None,
            "gen_ai.usage.input_tokens": tokens.prompt,
            "gen_ai.usage.output_tokens": tokens.output,
            "gen_ai.usage.cache_read.input_tokens": tokens.cache_read or None,
            "gen_ai.usage.cache_creation.input_tokens": tokens.cache_write or None,
            "turnlane.usage.estimated": call.estimated,
            "turnlane.call.index": number,
            "error.type": None if call.finish else call.status,
        }
        if self._content and call.message:
            facts["gen_ai.output.messages"] = _messages([call.message], call.finish.stop if call.finish else "error")
        name, parent = f"chat {start.model}", _agent_of(start.scope)
        return self._span(name, f"call {number}", parent, call.started_at, call.closed_at, facts, SpanKind.CLIENT)

    def _tool_call(self, tool: ToolStep) -> ReadableSpan:
        result = tool.result
        facts = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": tool.call.name,
            "gen_ai.tool.call.id": tool.call.id,
            "error.type": result.status if result and result.failed else None,
        }
        if self._content:
            facts["gen_ai.tool.call.arguments"] = excerpt(canonical(tool.call.args), SHOWN)
            facts["gen_ai.tool.call.result"] = excerpt(result.output, SHOWN) if result else None
        name = f"execute_tool {tool.call.name}"
        return self._span(name, tool.key, _agent_of(tool.scope), self._start_of(tool), tool.finished_at, facts)

    def _start_of(self, tool: ToolStep) -> int:
        """A built-in tool stores no start, and begins when it is asked for."""
        asked_at = tool.author.closed_at if tool.author else None
        return tool.started_at or asked_at or tool.finished_at or self._state.times["Ended"]

    def _span(
        self,
        name: str,
        step: str,
        parent: str | None,
        start: int,
        end: int | None,
        facts: dict[str, Any],
        kind: SpanKind = SpanKind.INTERNAL,
    ) -> ReadableSpan:
        """With no `parent`, it is the child of whatever started the run."""
        run_id, cause = self._state.id, self._state.accepted.traceparent
        above = TraceContext.read(cause) if parent is None else TraceContext.of(run_id, cause, parent)
        return ReadableSpan(
            name,
            _context(TraceContext.of(run_id, cause, step), remote=False),
            _context(above, remote=parent is None) if above else None,
            self._resource,
            present(**facts),
            kind=kind,
            status=Status(StatusCode.ERROR if facts.get("error.type") else StatusCode.UNSET),
            start_time=start * NANOSECONDS,
            end_time=max(start, end or start) * NANOSECONDS,
            instrumentation_scope=SCOPE,
        )


def _agent_of(scope: str) -> str:
    return scope and f"agent {scope}"


def _context(ids: TraceContext, *, remote: bool) -> SpanContext:
    return SpanContext(int(ids.trace_id, 16), int(ids.span_id, 16), remote, TraceFlags(TraceFlags.SAMPLED))


def _messages(messages: Iterable[Message], stop: str = "stop") -> str:
    def described(message: Message) -> Json:
        text = [{"type": "text", "content": excerpt(message.text, SHOWN)}] if message.text else []
        calls = [{"type": "tool_call", "id": each.id, "name": each.name} for each in message.tool_calls]
        return present(
            role=message.role, parts=[*text, *calls], finish_reason=stop if message.role == "assistant" else None
        )

    return canonical([described(message) for message in messages])
