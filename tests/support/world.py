"""A local stack with a scripted model and tool server, and users who talk to it as real clients do.

    def test_something(world, user):                  # one world for the session; a new user for each test
        text = world.model.script(call("lookup", query="x"), say("done"))
        turn = user.start(text)                       # POST /api/agents/chat; a Turn
        assert turn.finish()["responseMessage"]["text"] == "done"

A module that needs other settings makes its own with `World(tmp_path, {...})`; the dict is merged over `CONFIG`.
Every reply, event and WebSocket message that a user receives is checked against the OpenAPI document.
A world fails as it closes if IAM refused any call, since the product would mostly log that and go on.
"""

import json
import secrets
import time
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import httpx2
import yaml
from websockets.sync.client import connect

from tests.support import contract
from tests.support.model_server import ModelServer
from tests.support.tool_server import ToolServer
from turnlane.local import FakeClock, Stack

PATIENCE = 60
QUERY = {"type": "object", "properties": {"query": {"type": "string"}}, "required": ["query"]}
TOOLS = {
    "lookup": {},
    "reread": {"idempotent": True},
    "refund": {"approval": "ask"},
    "payout": {"approval": {"roles": ["supervisor"]}},
    "forbidden": {"approval": "deny"},
}
CONFIG = {
    "providers": {"main": {"type": "openai", "models": {"test": {"input": 3, "output": 15}}}},
    "agents": {"assistant": {"provider": "main", "model": "test", "tools": [*TOOLS, "ask_user_question"]}},
}


def merged(base, changes):
    if not (isinstance(base, dict) and isinstance(changes, dict)):
        return changes
    return base | {name: merged(base.get(name), value) for name, value in changes.items()}


def eventually(look, patience=PATIENCE):
    """What `look` returns once that is true. For waiting on other threads, never on the clock."""
    deadline = time.monotonic() + patience
    while not (found := look()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return found


def sse(response):
    """The JSON of each event."""
    unfinished, deadline = b"", time.monotonic() + PATIENCE
    for chunk in response.iter_bytes():
        assert time.monotonic() < deadline, "the stream never ended"
        *lines, unfinished = (unfinished + chunk).split(b"\n")
        for line in lines:
            if line.startswith(b"data: ") and line != b"data: [DONE]":
                contract.check_event(response, data := json.loads(line[6:]))
                yield data


def assemble(frames):
    """The reply's text, as a client builds it from frames that may repeat or cross."""
    steps = {}
    for _, frame in sorted({frame["seq"]: frame for frame in frames}.items()):
        if frame.get("event") == "on_message_delta":
            text = "".join(part["text"] for part in frame["data"]["delta"]["content"])
            steps[frame["data"]["id"]] = steps.get(frame["data"]["id"], "") + text
        elif frame.get("event") == "on_run_step_reset":
            steps.pop(frame["data"]["id"], None)
    return "".join(steps.values())


def tool_outputs(message):
    return [part["tool_call"].get("output") for part in message["content"] if part["type"] == "tool_call"]


class World(ExitStack):
    """Any `http` tool with no `url` is served by `tools`, and any `openai` provider with no `base_url` by `model`."""

    def __init__(self, directory, settings=None, **options):
        super().__init__()
        self.model = self.enter_context(ModelServer())
        self.tools = self.enter_context(ToolServer())
        self.clock = options.pop("clock", None) or FakeClock()
        tools = {name: {"type": "http", "parameters": QUERY} | policy for name, policy in TOOLS.items()}
        config = merged(CONFIG | {"tools": tools}, settings or {})
        for name, tool in config["tools"].items():
            if tool["type"] == "http":
                config["tools"][name] = {"url": self.tools.url(name)} | tool
        config["providers"] = {
            name: {"base_url": self.model.url} | provider if provider["type"] == "openai" else provider
            for name, provider in config["providers"].items()
        }
        (directory / "turnlane.yaml").write_text(yaml.safe_dump(config, sort_keys=False))
        self.stack = self.enter_context(Stack(directory / "turnlane.yaml", clock=self.clock, **options))
        self.callback(self._check_permissions)
        self.http = self.enter_context(httpx2.Client(base_url=self.stack.base_url, timeout=PATIENCE))
        self.admin = User(self, self.stack.admin_key, "admin")

    def user(self, name=None, *, tenant="", role="user"):
        name = name or f"user-{secrets.token_hex(4)}"
        made = self.admin.ok("POST", "/api/admin/keys", {"userId": name, "tenantId": tenant, "role": role})
        return User(self, made["key"], name, made["id"])

    def pass_time(self, seconds):
        """Move the clock, sweep, and let everything that follows finish."""
        self.stack.idle()
        self.clock.advance(seconds)
        self.stack.sweep()
        self.stack.idle()

    def _check_permissions(self):
        denied = sorted(set(self.stack.permissions.denied))
        assert not denied, f"Grant these in template.yaml or deploy/permissions.py, or do not call them: {denied}"


@dataclass
class User:
    world: World
    key: str
    name: str
    key_id: str | None = None

    def request(self, method, path, body=None, *, headers=None, **options):
        headers = {"Authorization": f"Bearer {self.key}"} | (headers or {})
        response = self.world.http.request(method, path, json=body, headers=headers, **options)
        if response.is_error:
            print(method, path, response.status_code, response.text[:500])  # Shown only if the test fails.
        contract.check_reply(response)
        return response

    def stream(self, method, path, body=None, *, headers=None, **options):
        headers = {"Authorization": f"Bearer {self.key}"} | (headers or {})
        return self.world.http.stream(method, path, json=body, headers=headers, **options)

    def ok(self, method, path, body=None, **options):
        response = self.request(method, path, body, **options)
        assert response.is_success, (response.status_code, response.text)
        return response.json() if response.content else None

    def get(self, path, **params):
        return self.ok("GET", path, params=params or None)

    def post(self, path, body=None, **options):
        """The response, whatever its status."""
        return self.request("POST", path, body, **options)

    def start(self, text, **fields):
        started = self.ok("POST", "/api/agents/chat", {"text": text, "agent_id": "assistant"} | fields)
        return Turn(self, started["runId"], started["conversationId"], started)

    def connect(self, ticket):
        return connect(f"{self.world.stack.websocket_url}?ticket={ticket}", proxy=None, open_timeout=PATIENCE)

    @contextmanager
    def socket(self):
        ticket = self.ok("POST", "/api/ws-tickets")["ticket"]
        with self.connect(ticket) as connection:
            yield Socket(connection)


@dataclass
class Socket:
    connection: object

    def send(self, action, **fields):
        self.connection.send(json.dumps({"action": action} | fields))

    def receive(self):
        contract.check_socket_message(message := json.loads(self.connection.recv(PATIENCE)))
        return message

    def frames(self, until=lambda frame: frame.get("final"), after=0):
        """Frames in order of `seq`, up to the first that `until` accepts."""
        seen, ordered = {}, []
        while True:
            seen |= {frame["seq"]: frame for frame in self.receive()["frames"]}
            while frame := seen.get(after + len(ordered) + 1):
                ordered.append(frame)
                if until(frame):
                    return ordered


@dataclass
class Turn:
    user: User
    run_id: str
    conversation_id: str
    started: dict | None = None

    def until(self, wanted, after=0):
        """The first frame past `after` that `wanted` accepts, or that has that event name."""
        accepts = wanted if callable(wanted) else lambda frame: frame.get("event") == wanted

        def connect_once():
            nonlocal after
            with self.user.stream("GET", f"/api/agents/chat/stream/{self.run_id}", params={"after": after}) as response:
                assert response.status_code == 200, response.read()
                for frame in sse(response):
                    if accepts(frame):
                        return frame
                    assert not frame.get("final"), f"the run ended first: {frame.get('error')}"
                    after = frame.get("seq", after)
            return None

        return eventually(connect_once)

    def finish(self):
        """The final frame."""
        return self.until(lambda frame: frame.get("final"))

    def paused(self):
        """The pending action, once there is one."""
        return eventually(lambda: self.run().get("pendingAction"))

    def resume(self, action, **answer):
        body = {"conversationId": self.conversation_id, "actionId": action["actionId"]} | answer
        return self.user.post("/api/agents/chat/resume", body)

    def decide(self, action, decision, **fields):
        """The same decision for every paused call."""
        return self.resume(action, decisions=decisions(action, decision, **fields))

    def steer(self, text, **fields):
        return self.user.post("/api/agents/chat/steer", {"conversationId": self.conversation_id, "text": text} | fields)

    def abort(self):
        return self.user.ok("POST", "/api/agents/chat/abort", {"conversationId": self.conversation_id})

    def next(self, text, **fields):
        return self.user.start(text, conversationId=self.conversation_id, **fields)

    def run(self):
        return self.user.get(f"/api/runs/{self.run_id}")

    def frames(self):
        return self.user.get(f"/api/runs/{self.run_id}/frames")["frames"]

    def messages(self):
        return self.user.get(f"/api/messages/{self.conversation_id}")

    def usage(self):
        return self.user.get("/api/usage", conversationId=self.conversation_id)["calls"]


def decisions(action, decision, **fields):
    asked = action["payload"]["action_requests"]
    return [{"tool_call_id": request["tool_call_id"], "decision": decision} | fields for request in asked]
