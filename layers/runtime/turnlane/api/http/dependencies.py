"""What routes ask FastAPI for, the fields that several areas share, and the refusal of what a route does not take."""

import json
from collections.abc import Iterator
from typing import Annotated, Any, get_args, get_origin

from fastapi import Depends, Header, Path, Query, Request, Response
from fastapi.dependencies.models import Dependant
from fastapi.routing import APIRoute
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from pydantic import ConfigDict, Field

from turnlane.access.callers import Caller, authenticate
from turnlane.domain.base import Incoming, Json
from turnlane.domain.documents import describe_problems
from turnlane.domain.errors import Forbidden, Invalid
from turnlane.domain.identity import ADMIN
from turnlane.domain.spelling import UnreadField
from turnlane.wiring import Runtime

Id = Annotated[str, Field(min_length=1, max_length=256)]
PathId = Annotated[str, Path(max_length=256)]
KEY_HEADER = "Idempotency-Key"
# LibreChat's clients send this anywhere, in the query or in the body. Only its version 2 is spoken here.
PROTOCOL_MARKER = "generationProtocolVersion"
# OpenAI's and Azure's clients add these to a query. None of them changes what an answer says.
FROM_OPENAI_CLIENTS = frozenset({"api-version", "include", "include[]", "include_obfuscation"})


class Body(Incoming):
    """A request's body. FastAPI needs its schema at once."""

    model_config = ConfigDict(defer_build=False)
    passed_over = frozenset({PROTOCOL_MARKER})


Limit = Annotated[int, Query(ge=1, le=100, description="The most that a page holds.")]
QueryTenant = Annotated[str | None, Query(alias="tenantId")]


async def _runtime(request: Request) -> Runtime:
    runtime: Runtime = request.app.state.runtime
    return runtime


Wired = Annotated[Runtime, Depends(_runtime)]

Bearer = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]


def _caller(runtime: Wired, bearer: Bearer, request: Request) -> Caller:
    return caller_with(runtime, bearer.credentials if bearer else "", request)


def caller_with(runtime: Runtime, credential: str, request: Request) -> Caller:
    """The routes that need no caller are those whose URLs others add to, so only these refuse what is undeclared."""
    secret = credential.strip()
    caller = authenticate(runtime, secret, request.state.notes.append)
    _refuse_undeclared(request)
    request.state.reauthenticate = lambda: authenticate(runtime, secret)
    return caller


Authenticated = Annotated[Caller, Depends(_caller)]


async def _admin(caller: Authenticated) -> Caller:
    if caller.principal.role != ADMIN:
        raise Forbidden("FORBIDDEN", "This route needs the admin role.")
    return caller


Admin = Annotated[Caller, Depends(_admin)]


async def announce_protocol(response: Response) -> None:
    response.headers["x-librechat-generation-protocol"] = "2"


def request_context(request: Request) -> Json:
    """What the gateway says of the request, through Mangum or Lambda Web Adapter."""
    event = request.scope.get("aws.event")
    context: Json = (
        event["requestContext"] if event else json.loads(request.headers.get("x-amzn-request-context", "{}"))
    )
    return context


def public_url(request: Request, path: str) -> str:
    """The address of one of our paths as the client must call it, which includes the gateway's stage."""
    context = request_context(request)
    stage = f"/{context.get('stage')}"
    prefix = stage if context.get("path", "").startswith(f"{stage}/") else ""
    scheme = request.headers.get("x-forwarded-proto", request.url.scheme)
    return f"{scheme}://{context.get('domainName') or request.headers['host']}{prefix}{path}"


async def _idempotency_key(
    keys: Annotated[list[Id] | None, Header(alias=KEY_HEADER, description="Makes retries safe.")] = None,
) -> str | None:
    if keys and len(set(keys)) > 1:
        raise Invalid("INVALID_REQUEST", f"Send one `{KEY_HEADER}`, not several.")
    return keys[0] if keys else None


IdempotencyKey = Annotated[str | None, Depends(_idempotency_key)]


def require_same_id(name: str, in_body: object, in_header: str | None) -> None:
    """A request's id may come in the field `name`, in the header, or in both. With two, a retry could match either."""
    if None not in (in_body, in_header) and in_body != in_header:
        raise Invalid("INVALID_REQUEST", f"`{name}` and `{KEY_HEADER}` differ. Send one, or the same value in both.")


def required_id(name: str, in_body: str | None, in_header: str | None) -> str:
    if found := in_body or in_header:
        return found
    raise Invalid("INVALID_REQUEST", f"Send `{name}` or an `{KEY_HEADER}`, so that a retry does nothing twice.")


def _refuse_undeclared(request: Request) -> None:
    """A body's own model checks its fields. This covers the rest of a request."""
    route: APIRoute = request.scope["route"]
    unread = [*_in_query(request, route), *(() if route.body_field else _in_body(request.state.document))]
    if unread:
        problems = [{"loc": field.place, "msg": field.advice} for field in unread]
        raise Invalid("INVALID_REQUEST", describe_problems(problems))


def _in_query(request: Request, route: APIRoute) -> Iterator[UnreadField]:
    declared = dict(_query_parameters(route.dependant))
    for name in request.query_params:
        if name not in declared:
            if name != PROTOCOL_MARKER and not ("openai" in route.tags and name in FROM_OPENAI_CLIENTS):
                yield UnreadField.unknown(("query",), name, declared)
        elif not _is_list(declared[name]) and len(set(request.query_params.getlist(name))) > 1:
            yield UnreadField(("query", name), "It takes one value, and was given several.")


def _in_body(document: Any) -> Iterator[UnreadField]:
    if isinstance(document, dict):
        yield from (UnreadField.unknown((), name, ()) for name in document if name != PROTOCOL_MARKER)
    elif document:
        yield UnreadField((), "This route takes none.")


def _query_parameters(dependant: Dependant) -> Iterator[tuple[str, Any]]:
    """The name and the type of each, its dependencies' included."""
    yield from ((field.alias, field.field_info.annotation) for field in dependant.query_params)
    for dependency in dependant.dependencies:
        yield from _query_parameters(dependency)


def _is_list(annotation: Any) -> bool:
    return any(get_origin(choice) is list for choice in (annotation, *get_args(annotation)))
