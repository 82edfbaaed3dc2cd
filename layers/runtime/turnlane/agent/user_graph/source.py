"""Finding the graph that `graph:` names, and giving it the run's facts in the shape that it asks for."""

import dataclasses
import inspect
import warnings
from collections.abc import AsyncIterator, Sequence
from contextlib import AbstractAsyncContextManager, AbstractContextManager, AsyncExitStack, asynccontextmanager
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.constants import TAG_HIDDEN, TAG_NOSTREAM
from langgraph.graph import StateGraph
from langgraph.pregel import Pregel
from pydantic import BaseModel

from turnlane.agent.tools.contract import RunFacts
from turnlane.domain.base import Json
from turnlane.domain.errors import RunFailure
from turnlane.domain.run.graph_request import GraphRequest
from turnlane.wiring import Runtime

Graph = Pregel[Any, Any, Any, Any]

_RESERVED = ("__", "checkpoint_", "langgraph_", "ls_", "turnlane_")


@asynccontextmanager
async def open_graph(runtime: Runtime, ref: str, config: RunnableConfig) -> AsyncIterator[Graph]:
    """A builder is compiled once. A factory is called for each round and worker, with the config if it takes one."""
    found = runtime.project.load(ref)
    _hide_facts_from_warnings()
    if isinstance(found, StateGraph):
        compiled: dict[str, Graph] = runtime.warm.setdefault(StateGraph, {})
        found = compiled.get(ref) or compiled.setdefault(ref, found.compile())
    elif callable(found) and not isinstance(found, AbstractContextManager | AbstractAsyncContextManager):
        parameters = inspect.signature(found).parameters.values()
        wants_config = any(each.name == "config" or each.default is each.empty for each in parameters)
        found = found(config) if wants_config else found()
        found = await found if inspect.isawaitable(found) else found
    async with AsyncExitStack() as stack:
        if isinstance(found, AbstractAsyncContextManager):
            found = await stack.enter_async_context(found)
        elif isinstance(found, AbstractContextManager):
            found = stack.enter_context(found)
        graph = found.compile() if isinstance(found, StateGraph) else found
        if not isinstance(graph, Pregel):
            raise RunFailure("graph_invalid", f"{ref} gave a {type(graph).__name__}. It must give a LangGraph graph.")
        yield graph


async def load_graph(runtime: Runtime, ref: str, config: RunnableConfig) -> Graph:
    """To inspect, since whatever its factory opened is closed again."""
    async with open_graph(runtime, ref, config) as graph:
        return graph


def config_for(facts: RunFacts, agent_id: str, thread: str, request: GraphRequest, marks: Json) -> RunnableConfig:
    """Without `run_id`: LangGraph takes a second input under the same one, such as a steer, for a resumption."""
    named = {name: value for name, value in _named(facts).items() if name != "run_id"}
    ids = {"graph_id": agent_id, "assistant_id": request.assistant_id or agent_id}
    return {
        "configurable": _callers(facts, request.context | request.configurable) | named | ids | {"thread_id": thread},
        "metadata": _callers(facts, request.metadata) | ids | marks,
        "tags": [tag for tag in request.tags if tag not in (TAG_HIDDEN, TAG_NOSTREAM)],
    }


def _callers(facts: RunFacts, given: Json) -> Json:
    """What a caller sent, less the names by which Turnlane, LangGraph and LangChain say who and where a run is."""
    reserved = {*_named(facts), "thread_id", "graph_id", "assistant_id"}
    return {name: value for name, value in given.items() if name not in reserved and not name.startswith(_RESERVED)}


def breakpoints_for(graph: Graph, request: GraphRequest) -> Json:
    """A caller adds to the graph's own breakpoints, and cannot take one away."""

    def joined(own: Sequence[str], asked: Sequence[str] | None) -> Sequence[str]:
        return "*" if "*" in (own, asked) else [*own, *(asked or ())]

    return {
        "interrupt_before_nodes": joined(graph.interrupt_before_nodes, request.interrupt_before),
        "interrupt_after_nodes": joined(graph.interrupt_after_nodes, request.interrupt_after),
    }


def _named(facts: RunFacts) -> Json:
    return vars(facts) | {"user_id": facts.principal.user_id, "tenant_id": facts.principal.tenant_id}


def context_for(graph: Graph, facts: RunFacts, request: GraphRequest) -> Any:
    """The facts themselves or, for a graph with a `context_schema`, those of them that it has fields for.

    A caller's context is put under them, in a dict if there is no schema.
    """
    schema = graph.context_schema
    named = _callers(facts, request.configurable | request.context) | _named(facts)
    if schema is None and request.context:
        return named
    if schema is None or schema is RunFacts:
        return facts
    if dataclasses.is_dataclass(schema):
        fields = {field.name for field in dataclasses.fields(schema)}
    else:
        fields = set(schema.model_fields if issubclass(schema, BaseModel) else schema.__annotations__)
    return {name: value for name, value in named.items() if name in fields}


def input_keys(graph: Graph) -> set[str] | None:
    """None for a graph that takes any input, as a functional one does."""
    builder: StateGraph[Any] | None = getattr(graph, "builder", None)
    return set(builder.schemas[builder.input_schema]) if builder else None


def withheld_keys(graph: Graph) -> set[str]:
    """Input that a token may not give. A graph with no input schema takes all of its state, the private part too."""
    builder: StateGraph[Any] | None = getattr(graph, "builder", None)
    if builder is None or builder.input_schema is not builder.state_schema:
        return set()
    return builder.schemas[builder.state_schema].keys() - {*output_keys(graph), "messages"}


def output_keys(graph: Graph) -> list[str]:
    return [] if isinstance(graph.output_channels, str) else list(graph.output_channels)


def _hide_facts_from_warnings() -> None:
    """A tool's bare `ToolRuntime` says that there is no context, so LangChain would log the run's facts at each call.

    Once is not enough: a `catch_warnings` on another thread puts back the filters that it found.
    """
    warnings.filterwarnings("ignore", r"(?s)Pydantic serializer warnings.*input_type=RunFacts", UserWarning)
