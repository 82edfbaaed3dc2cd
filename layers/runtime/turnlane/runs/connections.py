"""A user's own changes to their connections: signing in to an MCP server, and ending the connection.

The MCP SDK is imported only once there is a connection, since a stack without MCP servers does not have it.
"""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TYPE_CHECKING, TypeVar

from turnlane.domain.config import OAuth
from turnlane.domain.errors import BadGateway, Invalid, NotFound
from turnlane.domain.identity import Principal
from turnlane.domain.sign_ins import redirect_uri
from turnlane.runs.sign_ins import resume_waiting
from turnlane.store.kinds.connections import McpConnection, SealedValue
from turnlane.store.rows import Delete
from turnlane.store.table import contended
from turnlane.wiring import Runtime

if TYPE_CHECKING:
    from mcp.client.oauth import UserAuth

T = TypeVar("T")


def sign_in_settings(runtime: Runtime, server: str) -> OAuth:
    if not (oauth := runtime.config.sign_ins().get(server)):
        raise _no_such_connection()
    return oauth


def begin(runtime: Runtime, principal: Principal, server: str) -> str:
    """The authorization server's page. A repeat begins another sign-in, and either can be finished."""
    connection = _connection(runtime, principal, server)

    async def start(auth: UserAuth) -> str:
        from mcp.client.oauth import Challenge

        asked = connection.challenge
        challenge = None if asked is None else Challenge(server_url=auth.server_url, params=asked)
        return (await auth.start_authorization(challenge, session_id=principal.owner)).url

    return _with_auth(runtime, principal, connection, start)


def finish(runtime: Runtime, principal: Principal, server: str, callback: str) -> McpConnection:
    """Exchange the code, and let the runs that wait go on. A repeat exchanges nothing, and does what was left undone.

    A sign-in is kept among its own user's rows, so the callback of anyone else's is unknown here.
    """
    connection = _connection(runtime, principal, server)
    url = redirect_uri(connection.base_url, server, callback)
    _with_auth(runtime, principal, connection, lambda auth: auth.finish_authorization(url, session_id=principal.owner))
    try:
        connection = _note_sign_in(runtime, principal, server)
    except NotFound:  # The user ended the connection while the code was being exchanged.
        _delete_tokens(runtime, principal, connection)
        raise
    resume_waiting(runtime, principal.owner, server)
    return connection


def end(runtime: Runtime, principal: Principal, server: str) -> bool:
    """Delete the tokens, and say whether their issuer revoked them too. A repeat finds no such connection."""
    revocations = []

    @contended
    def delete() -> None:
        """A sign-in that finishes meanwhile changes the connection, so its tokens are deleted by the next try."""
        connection = _connection(runtime, principal, server)
        revocations.append(_delete_tokens(runtime, principal, connection))
        runtime.commit(Delete(connection))

    delete()
    resume_waiting(runtime, principal.owner, server)
    return any(revocations)


def _delete_tokens(runtime: Runtime, principal: Principal, connection: McpConnection) -> bool:
    revoked = False
    with suppress(BadGateway, NotFound):
        revoked = _with_auth(runtime, principal, connection, lambda auth: auth.delete_tokens())
    for key in SealedValue.keys_of(runtime.table, principal.owner, connection.server):
        runtime.commit(Delete(key))
    return revoked


@contended
def _note_sign_in(runtime: Runtime, principal: Principal, server: str) -> McpConnection:
    old = _connection(runtime, principal, server)
    new = old.but(needs_sign_in=False, challenge=None, sign_ins=old.sign_ins + 1, connected_at=runtime.clock.now())
    runtime.commit(new)
    return new


def _with_auth(
    runtime: Runtime, principal: Principal, connection: McpConnection, use: Callable[[UserAuth], Awaitable[T]]
) -> T:
    sign_in_settings(runtime, connection.server)
    from mcp.client.oauth import AuthorizationFailedError, OAuthError

    from turnlane.access.mcp_oauth import user_auth

    async def run() -> T:
        return await use(await user_auth(runtime, connection.server, principal, connection.base_url))

    try:
        return asyncio.run(run())
    except OAuthError as error:
        message = runtime.project.redact(f"The sign-in to {connection.server} failed. {str(error).rstrip('.')}.")
        if isinstance(error, AuthorizationFailedError):
            raise Invalid("SIGN_IN_FAILED", message) from None
        raise BadGateway("SIGN_IN_UNAVAILABLE", message) from None


def _connection(runtime: Runtime, principal: Principal, server: str) -> McpConnection:
    if not (connection := McpConnection.find(runtime.table, principal.owner, server)):
        raise _no_such_connection()
    return connection


def _no_such_connection() -> NotFound:
    return NotFound("CONNECTION_NOT_FOUND", "No run of yours has asked for a sign-in to this MCP server.")
