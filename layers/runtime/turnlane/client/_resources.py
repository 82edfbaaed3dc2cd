"""Runs, conversations, approvals, timers, dead letters and keys. A list with pages is a lazy iterator."""

import builtins
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Self

from turnlane.client._api import Api, segment
from turnlane.client._documents import (
    Action,
    Conversation,
    DeadLetter,
    Delivery,
    Identity,
    Json,
    Key,
    Message,
    Run,
    Timer,
    present,
)
from turnlane.client._errors import BadInput
from turnlane.client._turn import Turn

PAGE = 100
ADMIN = "admin"


class Resource:
    def __init__(self, api: Api, identity: Callable[[], Identity]) -> None:
        self._api = api
        self._identity = identity

    def _route(self, own: str, anyones: str) -> str:
        return anyones if self._identity().role == ADMIN else own


class Runs(Resource):
    def list(self) -> Iterator[Run]:
        """Yours, newest first."""
        return map(Run, self._api.pages("/api/runs", "runs", limit=PAGE))

    def active(self) -> Iterator[Run]:
        """Everyone's that are running or paused. For admins."""
        return self.find(status=["running", "requires_action"])

    def find(
        self,
        *,
        status: Iterable[str] = (),
        agent: str | None = None,
        tenant: str | None = None,
        user: str | None = None,
        since: datetime | None = None,
        before: datetime | None = None,
    ) -> Iterator[Run]:
        """Everyone's that match, newest first. For admins. A time with no zone is local."""
        times = {name: moment.astimezone().isoformat() for name, moment in (("from", since), ("to", before)) if moment}
        statuses = [status] if isinstance(status, str) else [*status]
        query = {"status": statuses, "agentId": agent, "tenantId": tenant, "userId": user} | times
        return map(Run, self._api.pages("/api/admin/runs", "runs", limit=PAGE, **query))

    def inspect(self, run_id: str) -> Run:
        """A run with its `spans` in `raw`. One who may inspect runs can name anyone's, and gets its content too."""
        return Run(self._api.get(f"/api/runs/{segment(run_id)}/timeline"))

    def get(self, run_id: str) -> Run:
        return Run(self._api.get(f"/api/runs/{segment(run_id)}"))

    def timeline(self, run_id: str) -> builtins.list[Json]:
        """Where its time went: spans of `{kind, label, start, end?, status?}`, in Unix milliseconds."""
        return list(self.inspect(run_id).raw["spans"])

    def model_calls(self, run_id: str, *, first: int = 0) -> Iterator[Json]:
        """Each call's `request`, `response` and whether it is `exact`. For those who may inspect runs.

        A call that a graph of your own made has None for its `request`.
        """
        return self._api.pages(f"/api/runs/{segment(run_id)}/model-calls", "calls", cursor=first)

    def replay(
        self,
        run_id: str,
        call: int,
        *,
        provider: str | None = None,
        model: str | None = None,
        instructions: str | None = None,
    ) -> Turn:
        """Make one of a run's model calls again, as a run of yours that calls no tool."""
        body = {"call": call, "provider": provider, "model": model, "instructions": instructions}
        run = self._api.post(f"/api/runs/{segment(run_id)}/replays", body, repeatable=False)
        return Turn(self._api, run["id"], run["conversationId"], run["createdAt"])

    def watch(self, run_id: str) -> Turn:
        """Follow any run of yours from its first frame, whatever started it."""
        run = self.get(run_id)
        return Turn(self._api, run.id, run.conversation_id, run.raw["createdAt"])

    def abort(self, run_id: str) -> Run:
        """An admin can abort anyone's."""
        runs = self._route("/api/runs", "/api/admin/runs")
        return Run(self._api.post(f"{runs}/{segment(run_id)}/abort", repeatable=True))


class Conversations(Resource):
    def list(self) -> Iterator[Conversation]:
        """Most recently used first."""
        return map(Conversation, self._api.pages("/api/convos", "conversations", limit=PAGE))

    def messages(self, conversation_id: str) -> Iterator[Message]:
        """Oldest first, from every branch."""
        return map(Message, self._api.linked_pages(f"/api/messages/{segment(conversation_id)}"))


@dataclass(frozen=True)
class Decision:
    """What is to become of one paused tool call."""

    raw: Json

    @classmethod
    def approve(cls) -> Self:
        return cls({"decision": "approve"})

    @classmethod
    def reject(cls, reason: str | None = None) -> Self:
        return cls(present(decision="reject", reason=reason))

    @classmethod
    def edit(cls, arguments: Json) -> Self:
        """Make the call with other arguments."""
        return cls({"decision": "edit", "editedArguments": arguments})

    @classmethod
    def respond(cls, text: str) -> Self:
        """Give the model this result, and make no call."""
        return cls({"decision": "respond", "responseText": text})


class Approvals(Resource):
    """An action takes one answer. Any other is a `Conflict`."""

    def list(self) -> builtins.list[Action]:
        """All that wait for you, from every page: your own runs', then those that go to your role."""
        return [Action(action) for action in self._api.pages("/api/approvals", "approvals", limit=PAGE)]

    def approve(self, action: Action) -> None:
        self.decide(action, {call.id: Decision.approve() for call in action.calls})

    def reject(self, action: Action, reason: str | None = None) -> None:
        self.decide(action, {call.id: Decision.reject(reason) for call in action.calls})

    def decide(self, action: Action, decisions: Mapping[str, Decision]) -> None:
        """A decision for each of `action.calls`, by the call's id."""
        if action.type != "tool_approval":
            raise BadInput(f"This action is of type {action.type}, so it takes `answer`, not a decision.")
        self._resume(action, decisions=[{"tool_call_id": call} | made.raw for call, made in decisions.items()])

    def answer(self, action: Action, answer: Any) -> None:
        """Text for one question, a dict by question id for several, or any JSON value for a graph's interrupt."""
        if action.type == "tool_approval":
            raise BadInput("This action is an approval, so it takes `approve`, `reject` or `decide`.")
        name = "value" if action.type == "interrupt" else "answer" if isinstance(answer, str) else "answers"
        self._resume(action, **{name: answer})

    def _resume(self, action: Action, **answer: Any) -> None:
        self._api.post(f"/api/approvals/{segment(action.id)}", answer, repeatable=False)


class Timers(Resource):
    """The timers that agents have set, soonest first."""

    def list(self, conversation: str | None = None) -> Iterator[Timer]:
        """Yours, or those of one conversation or actor's thread."""
        return map(Timer, self._api.pages("/api/timers", "timers", limit=PAGE, conversationId=conversation))

    def everyones(self) -> Iterator[Timer]:
        """For admins."""
        return map(Timer, self._api.pages("/api/admin/timers", "timers", limit=PAGE))

    def cancel(self, timer_id: str) -> None:
        """Raises `NotFound` once its turn has started. An admin can cancel anyone's."""
        self._api.delete(f"{self._route('/api/timers', '/api/admin/timers')}/{segment(timer_id)}")


class DeadLetters(Resource):
    """For admins."""

    def list(self) -> Iterator[DeadLetter]:
        """Newest first."""
        return map(DeadLetter, self._api.pages("/api/admin/dead-letters", "deadLetters", limit=PAGE))

    def requeue(self, letter_id: str) -> Delivery:
        return Delivery(self._api.post(f"/api/admin/dead-letters/{segment(letter_id)}/requeue", repeatable=False))

    def delete(self, letter_id: str) -> None:
        self._api.delete(f"/api/admin/dead-letters/{segment(letter_id)}")

    def redrive(self) -> tuple[int, int]:
        """Take in the messages that SQS gave up on. Returns how many were taken, and how many were tried and left."""
        taken = 0
        while True:
            batch = self._api.post("/api/admin/trigger-queue/redrive", repeatable=True)
            taken += batch["taken"]
            if not (batch["more"] and batch["taken"]):
                return taken, batch["left"]


class Keys(Resource):
    """Your own keys. An admin can name a `user`, and rotate or revoke anyone's."""

    def list(self, *, user: str | None = None, tenant: str | None = None) -> builtins.list[Key]:
        route, whose = _holder(user, tenantId=tenant)
        return [Key(key) for key in self._api.get(route, **whose)["keys"]]

    def create(
        self,
        name: str,
        *,
        expires_at: datetime | None = None,
        user: str | None = None,
        tenant: str | None = None,
        role: str | None = None,
        roles: Sequence[str] = (),
        claims: Json | None = None,
    ) -> Key:
        route, whose = _holder(user, tenantId=tenant, role=role, roles=[*roles] or None, claims=claims)
        terms = present(name=name, expiresAt=expires_at and expires_at.astimezone().isoformat())
        return Key(self._api.post(route, terms | whose, repeatable=False))

    def rotate(self, key_id: str, *, grace_seconds: int = 0) -> Key:
        """A new secret under the same id. The old one works for `grace_seconds` more."""
        return Key(self._api.post(f"{self._path(key_id)}/rotate", {"graceSeconds": grace_seconds}, repeatable=False))

    def revoke(self, key_id: str) -> None:
        self._api.delete(self._path(key_id))

    def _path(self, key_id: str) -> str:
        return f"{self._route('/api/api-keys', '/api/admin/keys')}/{segment(key_id)}"


def _holder(user: str | None, **grant: object) -> tuple[str, Json]:
    if user is not None:
        return "/api/admin/keys", present(userId=user, **grant)
    if present(**grant):
        raise BadInput("A tenant, a role or a claim goes with a user. Name the user too.")
    return "/api/api-keys", {}
