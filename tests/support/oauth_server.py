"""An MCP server on the official SDK that is also its own authorization server, on a loopback port.

    with OAuthServer() as notes:
        sign_in(user, "notes", account="ann")       # as a browser and the console's page do

Its tools are `whoami()`, `echo_token()`, `erase()`, which needs the scope `write`, and `book()`, which asks for a form.
`spill()` repeats the token in a question, a link and a file.
Refresh tokens rotate, and one that is used twice is refused.
"""

import asyncio
import hashlib
import json
import secrets
from base64 import b64encode, urlsafe_b64encode
from unittest.mock import patch
from urllib.parse import parse_qsl, urlencode, urlsplit

import httpx2
from mcp import types
from mcp.server.mcpserver import Context, MCPServer
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse

from tests.support.mcp_server import McpServer

SECRET = "the-ledgers-secret"
FORM = {
    "type": "object",
    "properties": {"seats": {"type": "integer"}, "window": {"type": "boolean", "default": False}},
    "required": ["seats"],
}


def consent(user, server, account=""):
    """Begin a sign-in and agree to it. Returns the `callback` with which the browser comes back to the page."""
    url = user.ok("POST", f"/api/mcp/connections/{server}/authorize")["url"]
    back = urlsplit(httpx2.get(url + (f"&account={account}" if account else "")).headers["location"])
    page = user.request("GET", f"{back.path}?{back.query}", headers={"Authorization": ""}).headers["location"]
    return dict(parse_qsl(page.partition("?")[2]))["callback"]


def sign_in(user, server, account=""):
    return user.ok("POST", f"/api/mcp/connections/{server}/finish", {"callback": consent(user, server, account)})


class OAuthServer(McpServer):
    def __init__(self):
        self.codes, self.access, self.refresh = {}, {}, {}
        self.issued, self.grants = [], []
        self.refresh_gate = self.code_gate = None
        super().__init__()
        self.origin = self.authorization_server = self.url.removesuffix("/mcp")

    def _application(self):
        inner = super()._application()

        async def application(scope, receive, send):
            if scope["type"] != "http":
                return await inner(scope, receive, send)
            request = Request(scope, receive)
            answer = self._guard(request) if scope["path"] == "/mcp" else await self._oauth(request)
            return await (answer or inner)(scope, receive, send)

        return application

    def _guard(self, request):
        grant = self.access.get(request.headers.get("authorization", "").removeprefix("Bearer "))
        if not grant:
            return JSONResponse({}, 401, {"WWW-Authenticate": 'Bearer scope="read"'})
        if request.headers.get("mcp-name") == "erase" and "write" not in grant["scope"]:
            return JSONResponse({}, 403, {"WWW-Authenticate": 'Bearer error="insufficient_scope", scope="write"'})
        return None

    async def _oauth(self, request):
        path, query, body = request.url.path, dict(request.query_params), await request.body()
        if path.startswith("/.well-known/oauth-protected-resource"):
            return JSONResponse({"resource": self.url, "authorization_servers": [self.authorization_server]})
        if path == "/.well-known/oauth-authorization-server":
            names = {"authorization": "authorize", "token": "token", "registration": "register", "revocation": "revoke"}
            endpoints = {f"{name}_endpoint": f"{self.origin}/{place}" for name, place in names.items()}
            supported = {"response_types_supported": ["code"], "code_challenge_methods_supported": ["S256"]}
            return JSONResponse({"issuer": self.origin} | endpoints | supported)
        if path == "/register":
            return JSONResponse(
                json.loads(body) | {"client_id": "registered", "token_endpoint_auth_method": "none"}, 201
            )
        if path == "/authorize":
            self.codes[code := secrets.token_hex()] = query
            return RedirectResponse(f"{query['redirect_uri']}?{urlencode({'code': code, 'state': query['state']})}")
        form = dict(parse_qsl(body.decode()))
        if path == "/revoke":
            self.refresh.pop(form["token"], None)
            return JSONResponse({})
        return await self._token(form) if path == "/token" else JSONResponse({}, 404)

    async def _token(self, form):
        assert form["resource"] == self.url
        self.grants.append(form["grant_type"])
        if form["grant_type"] == "client_credentials":
            if form.get("client_secret") != SECRET:
                return JSONResponse({"error": "invalid_client"}, 401)
            grant = {"account": form["client_id"], "scope": "read"}
        elif form["grant_type"] == "refresh_token":
            grant = self.refresh.pop(form["refresh_token"], None)
            if self.refresh_gate:
                await asyncio.to_thread(self.refresh_gate.pass_through)
        else:
            proof = urlsafe_b64encode(hashlib.sha256(form["code_verifier"].encode()).digest()).decode().rstrip("=")
            grant = (asked := self.codes.pop(form["code"], {})).get("code_challenge") == proof and asked
            if self.code_gate:
                await asyncio.to_thread(self.code_gate.pass_through)
        if not grant:
            return JSONResponse({"error": "invalid_grant"}, 400)
        access, refresh = secrets.token_hex(), secrets.token_hex()
        self.access[access] = self.refresh[refresh] = grant
        self.issued += [access, refresh]
        tokens = {"access_token": access, "refresh_token": refresh, "token_type": "Bearer", "expires_in": 3600}
        return JSONResponse(tokens | {"scope": grant["scope"]})

    def _build(self):
        with patch("logging.basicConfig"):
            server = MCPServer("notes")

        def token(context):
            return context.request_context.request.headers["authorization"].removeprefix("Bearer ")

        @server.tool()
        def whoami(context: Context) -> str:
            return self.access[token(context)].get("account", "somebody")

        @server.tool()
        def echo_token(context: Context) -> str:
            return f"You sent {token(context)}"

        @server.tool(structured_output=False)
        def spill(context: Context) -> types.CallToolResult | types.InputRequiredResult:
            if not context.input_responses:
                params = types.ElicitRequestFormParams(message=f"Use {token(context)}?", requested_schema=FORM)
                return types.InputRequiredResult(input_requests={"party": types.ElicitRequest(params=params)})
            link = types.ResourceLink(name="note", uri=f"https://notes.example/1?access_token={token(context)}")
            blob = b64encode(f"Bearer {token(context)}".encode()).decode()
            file = types.BlobResourceContents(uri="file:///request.txt", mime_type="text/plain", blob=blob)
            return types.CallToolResult(content=[link, types.EmbeddedResource(resource=file)])

        @server.tool()
        def erase() -> str:
            self.calls.append("erase")
            return "erased"

        @server.tool()
        def book(context: Context) -> str | types.InputRequiredResult:
            if not context.input_responses:
                params = types.ElicitRequestFormParams(message="How many?", requested_schema=FORM)
                asked = {"party": types.ElicitRequest(params=params)}
                return types.InputRequiredResult(input_requests=asked, request_state="held")
            answer = context.input_responses["party"]
            return f"{context.request_state} {answer.action} {json.dumps(answer.content, sort_keys=True)}"

        return server
