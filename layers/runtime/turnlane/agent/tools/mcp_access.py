"""How one MCP session proves who it is for, when its server has `oauth`."""

import asyncio
from base64 import b64decode, b64encode
from typing import TypeVar

import httpx2
from mcp.client.oauth import AuthorizationRequiredError
from pydantic import BaseModel

from turnlane.agent.tools.contract import SignInNeeded
from turnlane.configuration.redaction import REDACTED
from turnlane.domain.base import Json, map_strings
from turnlane.domain.errors import RunFailure
from turnlane.domain.identity import Principal
from turnlane.domain.messages import ToolResult
from turnlane.store.kinds.connections import McpConnection
from turnlane.wiring import Runtime

M = TypeVar("M", bound=BaseModel)


class Access:
    def __init__(self, runtime: Runtime, server: str, principal: Principal, base_url: str | None) -> None:
        self._runtime = runtime
        self._server = server
        self._principal = principal
        self._base_url = base_url
        self._sign_ins: int | None = None
        self._tokens: set[str] = set()

    async def authorize(self, http: httpx2.AsyncClient) -> None:
        runtime, server = self._runtime, self._server
        if not runtime.config.mcp_servers[server].oauth:
            return
        from turnlane.access.mcp_oauth import stack_auth, user_auth

        http.event_hooks["request"].append(self._note_token)
        if server not in runtime.config.sign_ins():
            http.auth = await stack_auth(runtime, server)
            return
        if self._base_url is None:
            raise RunFailure("mcp_unavailable", "this run began before the deployment that added sign-ins.")
        connection = await asyncio.to_thread(McpConnection.find, runtime.table, self._principal.owner, server)
        self._sign_ins = connection.sign_ins if connection else 0
        http.auth = await user_auth(runtime, server, self._principal, self._base_url)

    def sign_in_for(self, error: BaseException) -> SignInNeeded | None:
        """None unless the user could mend the error by signing in."""
        if not isinstance(error, AuthorizationRequiredError) or self._sign_ins is None:
            return None
        challenge = self._redacted(dict(error.challenge.params)) if error.challenge else None
        return SignInNeeded(self._server, challenge, self._sign_ins)

    def without_tokens(self, said: M) -> M:
        """A server may repeat the token that it was sent, anywhere. What holds none is returned as it is."""
        if not self._tokens:
            return said
        if isinstance(said, ToolResult) and said.attachments:
            said = said.but(attachments=[self._redacted_file(each) for each in said.attachments])
        document = said.model_dump(by_alias=True)
        redacted = self._redacted(document)
        return said if redacted == document else said.model_validate(redacted)

    def text_without_tokens(self, text: str) -> str:
        for token in self._tokens:
            text = text.replace(token, REDACTED)
        return text

    def _redacted(self, document: Json) -> Json:
        redacted: Json = map_strings(document, self.text_without_tokens, keys=True)
        return redacted

    def _redacted_file(self, attachment: Json) -> Json:
        if "data" not in attachment:
            return attachment
        data = b64decode(attachment["data"])
        for token in self._tokens:
            data = data.replace(token.encode(), REDACTED.encode())
        return attachment | {"data": b64encode(data).decode()}

    async def _note_token(self, request: httpx2.Request) -> None:
        if token := request.headers.get("Authorization", "").removeprefix("Bearer "):
            self._tokens.add(token)
