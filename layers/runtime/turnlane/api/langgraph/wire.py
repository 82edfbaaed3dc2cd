"""What these routes share: their prefix, a key in `x-api-key`, and bodies whose fields are in snake case.

Errors have Turnlane's usual bodies, which both of LangGraph's clients read.
"""

import uuid
from collections.abc import Collection, Iterable
from itertools import islice
from typing import Annotated, Any, ClassVar, Literal, TypeVar, cast

from fastapi import Depends, Request
from fastapi.security import APIKeyHeader
from pydantic import ConfigDict, Field, model_validator

from turnlane.access.callers import Caller
from turnlane.api.http import dependencies
from turnlane.api.http.dependencies import Bearer, Wired, caller_with
from turnlane.domain.errors import Invalid
from turnlane.schemas import Shape
from turnlane.wiring import Runtime

PREFIX = "/api/langgraph"
TAG = "langgraph"


class Body(dependencies.Body):
    """A request's body, with its fields spelt as they are declared.

    `refused` names the fields that LangGraph's server has and this one lacks, each with what to use instead.
    """

    model_config = ConfigDict(alias_generator=str)
    passed_over = frozenset()
    refused: ClassVar[dict[str, str]] = {}

    @model_validator(mode="before")
    @classmethod
    def _without_refused(cls, fields: Any) -> Any:
        if not isinstance(fields, dict):
            return fields
        for name, instead in cls.refused.items():
            if fields.get(name):
                raise unsupported(f"`{name}`", instead)
        return {name: value for name, value in fields.items() if name not in cls.refused}


def _caller(
    runtime: Wired,
    bearer: Bearer,
    key: Annotated[str | None, Depends(APIKeyHeader(name="x-api-key", auto_error=False))],
    request: Request,
) -> Caller:
    """`Authorization` wins, since the clients fill `x-api-key` with any LangSmith key in their environment."""
    return caller_with(runtime, bearer.credentials if bearer else key or "", request)


Authenticated = Annotated[Caller, Depends(_caller)]

Name = Annotated[str, Field(min_length=1, max_length=256)]
# An id that a client chooses goes into paths and headers.
NewId = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.:@-]{0,127}$")]
IfExists = Literal["raise", "do_nothing"]
SortOrder = Literal["asc", "desc"]
Item = TypeVar("Item")


class Paged(Body):
    limit: int = Field(10, ge=1, le=1000)
    offset: int = Field(0, ge=0, le=20_000)

    def page(self, items: Iterable[Item]) -> list[Item]:
        return list(islice(items, self.offset, self.offset + self.limit))


def id_to_create(chosen: str | None, if_exists: IfExists) -> tuple[str, bool]:
    """The id, and whether it may exist. If one that the server chose does, the commit's reply was lost."""
    return chosen or str(uuid.uuid4()), if_exists == "do_nothing" or not chosen


def selected(shape: Shape, names: Collection[str] | None) -> Shape:
    """With only the keys that a request's `select` names, if it names any."""
    return cast(Shape, {name: value for name, value in shape.items() if not names or name in names})


def unsupported(what: str, instead: str) -> Invalid:
    return Invalid("UNSUPPORTED", f"{what} is not supported. {instead}")


def is_graph(runtime: Runtime, agent_id: str) -> bool:
    return bool((agent := runtime.config.agents.get(agent_id)) and agent.graph)
