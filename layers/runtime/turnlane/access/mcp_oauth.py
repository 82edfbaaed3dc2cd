"""An MCP server's `oauth` settings, as the official SDK's OAuth client. Only a stack with such a server imports this.

The SDK does the protocol: discovery, registration, PKCE, refresh, and the checks on addresses that metadata names.
"""

import asyncio
from dataclasses import dataclass, field

from mcp.client.auth.extensions.client_credentials import SignedJWTParameters
from mcp.client.oauth import (
    Discovery,
    InMemoryOAuthStore,
    OAuthApp,
    OAuthError,
    OAuthStore,
    RegisteredClient,
    ServerSettings,
    UserAuth,
    client_credentials,
)

from turnlane.access.token_store import TokenStore
from turnlane.domain.base import digest
from turnlane.domain.config import OAuth
from turnlane.domain.identity import Principal
from turnlane.domain.sign_ins import CLIENT_NAME, CLIENT_PATH, redirect_uri
from turnlane.store.kinds.connections import ClientIssuer
from turnlane.store.table import contended
from turnlane.wiring import Runtime

_THE_STACK = "stack"


@dataclass
class _Warm:
    """What a function keeps of a server. Tokens of the stack's own are never stored, since it can always get more."""

    discovery: Discovery | None = None
    tokens: OAuthStore = field(default_factory=InMemoryOAuthStore)


async def stack_auth(runtime: Runtime, name: str) -> UserAuth:
    """For the `client_credentials` grant, which is the same whoever the run is for."""
    url, oauth = await _settings_of(runtime, name)
    scopes = oauth.scopes if oauth.scopes is not None else (await _discover(runtime, name, url)).scopes
    settings = ServerSettings(client=await _client(runtime, name, url, oauth), grant=client_credentials, scopes=scopes)
    app = OAuthApp(CLIENT_NAME, store=_warm(runtime, name, url).tokens, server_settings={url: settings})
    return app.auth(url, user_id=_THE_STACK)


async def user_auth(runtime: Runtime, name: str, principal: Principal, base_url: str) -> UserAuth:
    """For the `authorization_code` grant. An authorization server can read our metadata document only over HTTPS."""
    url, oauth = await _settings_of(runtime, name)
    settings = ServerSettings(client=await _client(runtime, name, url, oauth), issuer=oauth.issuer, scopes=oauth.scopes)
    app = OAuthApp(
        CLIENT_NAME,
        store=TokenStore(runtime, principal, name),
        redirect_uri=redirect_uri(base_url, name, "{issuer_hash}"),
        client_metadata_url=base_url + CLIENT_PATH.format(server=name) if base_url.startswith("https:") else None,
        server_settings={url: settings},
    )
    return app.auth(url, user_id=principal.owner)


async def _settings_of(runtime: Runtime, name: str) -> tuple[str, OAuth]:
    server = runtime.config.mcp_servers[name]
    assert server.oauth
    return await _reveal(runtime, server.url), server.oauth


async def _client(runtime: Runtime, name: str, url: str, oauth: OAuth) -> RegisteredClient | None:
    """The client that was registered by hand, if there is one."""
    if not oauth.client_id:
        return None
    signer = None
    if oauth.private_key:
        signer = SignedJWTParameters(
            issuer=oauth.client_id,
            subject=oauth.client_id,
            signing_key=await _reveal(runtime, oauth.private_key),
            signing_algorithm=(oauth.signing_algorithm or "rs256").upper(),
        ).create_assertion_provider()
    return RegisteredClient(
        issuer=oauth.issuer or await _first_issuer(runtime, name, url, oauth.client_id),
        client_id=oauth.client_id,
        client_secret=await _reveal(runtime, oauth.client_secret) if oauth.client_secret else None,
        assertion_provider=signer,
    )


async def _first_issuer(runtime: Runtime, name: str, url: str, client_id: str) -> str:
    """A client belongs to one authorization server, so an MCP server cannot later send its secret to another."""
    named = (await _discover(runtime, name, url)).authorization_server.issuer
    first = await asyncio.to_thread(_bind, runtime, digest(url, client_id), named)
    if named.rstrip("/") != first.rstrip("/"):
        _warm(runtime, name, url).discovery = None
        problem = f"The MCP server now names the authorization server {named}, but its client belongs to {first}"
        raise OAuthError(f"{problem}. If it has moved, set `oauth.issuer`", reason="issuer_mismatch")
    return named


@contended
def _bind(runtime: Runtime, client: str, issuer: str) -> str:
    if bound := ClientIssuer.find(runtime.table, client):
        return bound.issuer
    runtime.commit(ClientIssuer(client=client, issuer=issuer))
    return issuer


async def _discover(runtime: Runtime, name: str, url: str) -> Discovery:
    warm = _warm(runtime, name, url)
    if warm.discovery is None:
        app = OAuthApp(CLIENT_NAME, store=InMemoryOAuthStore())
        warm.discovery = await app.auth(url, user_id=_THE_STACK).discover()
    return warm.discovery


def _warm(runtime: Runtime, name: str, url: str) -> _Warm:
    warm: _Warm = runtime.warm.setdefault((_Warm, name, url), _Warm())
    return warm


async def _reveal(runtime: Runtime, value: str) -> str:
    return await asyncio.to_thread(runtime.project.reveal, value)
