"""Assistants: the agents that a caller may use, and the configurations of them that the caller has saved."""

from typing import Any, Literal, cast

from fastapi import Response

from turnlane.access import assistants
from turnlane.access.agents import select_agent
from turnlane.access.callers import Caller
from turnlane.api.http.dependencies import PathId, Wired
from turnlane.api.http.routing import Router
from turnlane.api.langgraph.requests import RunConfig
from turnlane.api.langgraph.wire import (
    PREFIX,
    TAG,
    Authenticated,
    Body,
    IfExists,
    Name,
    NewId,
    Paged,
    SortOrder,
    id_to_create,
    selected,
    unsupported,
)
from turnlane.conversations.metadata import contains
from turnlane.domain.base import Json, iso, present
from turnlane.runs import graph_descriptions
from turnlane.schemas.langgraph import AssistantView, Count, GraphDrawing, GraphSchemas, Subgraphs
from turnlane.store.kinds.assistants import Assistant, AssistantVersion
from turnlane.wiring import Runtime

router = Router(prefix=f"{PREFIX}/assistants", tags=[TAG])

SortBy = Literal["assistant_id", "graph_id", "name", "created_at", "updated_at"]


class AssistantChanges(Body):
    graph_id: Name | None = None
    name: Name | None = None
    description: str | None = None
    config: RunConfig | None = None
    context: Json | None = None
    metadata: Json = {}

    def applied(self, version: AssistantVersion) -> AssistantVersion:
        """The metadata is merged, and anything else that is given is replaced."""
        config = self.config and self.config.model_dump(exclude_defaults=True)
        named = present(agent_id=self.graph_id, name=self.name, description=self.description, context=self.context)
        return version.but(**named, **present(config=config), metadata=version.metadata | self.metadata)


class NewAssistant(AssistantChanges):
    graph_id: Name
    assistant_id: NewId | None = None
    if_exists: IfExists = "raise"


class AssistantFilter(Body):
    """`name` matches any part of a name, in any case."""

    graph_id: Name | None = None
    name: str = ""
    metadata: Json = {}

    def matching(self, runtime: Runtime, caller: Caller) -> list[AssistantView]:
        return [
            _describe(each, each.current)
            for each in assistants.assistants_of(runtime, caller.principal)
            if self.graph_id in (None, each.current.agent_id)
            and self.name.casefold() in each.current.name.casefold()
            and contains(each.current.metadata, self.metadata)
        ]


class AssistantSearch(AssistantFilter, Paged):
    sort_by: SortBy = "created_at"
    sort_order: SortOrder = "desc"
    select: list[SortBy | Literal["description", "config", "context", "metadata", "version"]] | None = None


class VersionSearch(Paged):
    metadata: Json = {}


class VersionChoice(Body):
    version: int


@router.post("")
def create_assistant(runtime: Wired, caller: Authenticated, body: NewAssistant) -> AssistantView:
    """It is its maker's alone."""
    version = body.applied(AssistantVersion(agent_id=body.graph_id, name="Untitled"))
    named, may_exist = id_to_create(body.assistant_id, body.if_exists)
    return _current(assistants.create(runtime, caller.principal, named, version, may_exist=may_exist))


@router.post("/search")
def search_assistants(
    runtime: Wired, caller: Authenticated, body: AssistantSearch, response: Response
) -> list[AssistantView]:
    found = sorted(
        body.matching(runtime, caller), key=lambda each: each[body.sort_by], reverse=body.sort_order == "desc"
    )
    if (end := body.offset + body.limit) < len(found):
        response.headers["X-Pagination-Next"] = str(end)
    return [selected(each, body.select) for each in body.page(found)]


@router.post("/count")
def count_assistants(runtime: Wired, caller: Authenticated, body: AssistantFilter) -> Count:
    return len(body.matching(runtime, caller))


@router.get("/{assistant}")
def get_assistant(runtime: Wired, caller: Authenticated, assistant: PathId) -> AssistantView:
    return _current(assistants.get_assistant(runtime, caller.principal, assistant))


@router.patch("/{assistant}")
def update_assistant(runtime: Wired, caller: Authenticated, assistant: PathId, body: AssistantChanges) -> AssistantView:
    return _current(assistants.revise(runtime, caller.principal, assistant, body.applied))


@router.delete("/{assistant}", status_code=204)
def delete_assistant(runtime: Wired, caller: Authenticated, assistant: PathId, *, delete_threads: bool = False) -> None:
    if delete_threads:
        raise unsupported("`delete_threads`", "Search the threads by `assistant_id`, and delete each.")
    assistants.delete(runtime, caller.principal, assistant)


@router.post("/{assistant}/versions")
def list_assistant_versions(
    runtime: Wired, caller: Authenticated, assistant: PathId, body: VersionSearch
) -> list[AssistantView]:
    """Newest first."""
    found = assistants.get_assistant(runtime, caller.principal, assistant)
    wanted = (version for version in reversed(found.versions) if contains(version.metadata, body.metadata))
    return [_describe(found, version) | {"created_at": iso(version.created_at)} for version in body.page(wanted)]


@router.post("/{assistant}/latest")
def use_assistant_version(
    runtime: Wired, caller: Authenticated, assistant: PathId, body: VersionChoice
) -> AssistantView:
    return _current(assistants.use_version(runtime, caller.principal, assistant, body.version))


@router.get("/{assistant}/schemas")
def get_schemas(runtime: Wired, caller: Authenticated, assistant: PathId) -> GraphSchemas:
    agent_id, description = _description(runtime, caller, assistant)
    return cast(GraphSchemas, {"graph_id": agent_id} | description["schemas"])


@router.get("/{assistant}/graph")
def get_graph(runtime: Wired, caller: Authenticated, assistant: PathId, xray: bool | int = False) -> GraphDrawing:
    """With any `xray`, subgraphs are drawn at every depth."""
    return cast(GraphDrawing, _description(runtime, caller, assistant)[1]["xray" if xray else "graph"])


@router.get("/{assistant}/subgraphs")
def get_subgraphs(runtime: Wired, caller: Authenticated, assistant: PathId, *, recurse: bool = False) -> Subgraphs:
    agent_id, description = _description(runtime, caller, assistant)
    every: dict[str, Any] = description["subgraphs"]
    return {name: {"graph_id": agent_id} | every[name] for name in every if recurse or "|" not in name}


@router.get("/{assistant}/subgraphs/{namespace}")
def get_subgraphs_in(
    runtime: Wired, caller: Authenticated, assistant: PathId, namespace: PathId, *, recurse: bool = False
) -> Subgraphs:
    every = get_subgraphs(runtime, caller, assistant, recurse=True)
    return {name: every[name] for name in every if name == namespace or (recurse and name.startswith(f"{namespace}|"))}


def _description(runtime: Runtime, caller: Caller, assistant_id: str) -> tuple[str, Json]:
    agent_id = assistants.get_assistant(runtime, caller.principal, assistant_id).current.agent_id
    selection = select_agent(runtime, caller.principal, agent_id)
    return agent_id, graph_descriptions.describe(runtime, caller.principal, selection)


def _current(assistant: Assistant) -> AssistantView:
    return _describe(assistant, assistant.current)


def _describe(assistant: Assistant, version: AssistantVersion) -> AssistantView:
    return {
        "assistant_id": assistant.id,
        "graph_id": version.agent_id,
        "name": version.name,
        "description": version.description,
        "config": version.config,
        "context": version.context,
        "metadata": version.metadata,
        "version": version.number,
        "created_at": iso(assistant.created_at),
        "updated_at": iso(assistant.updated_at),
    }
