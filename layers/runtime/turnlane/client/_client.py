"""The client."""

from __future__ import annotations

import os
import uuid
from collections.abc import Iterator, Sequence
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Self

from turnlane.client._accounts import Exports, Tenants
from turnlane.client._api import Api
from turnlane.client._documents import Agent, Identity, Json, Usage, present
from turnlane.client._errors import BadInput
from turnlane.client._events import Events
from turnlane.client._resources import Approvals, Conversations, DeadLetters, Keys, Runs, Timers
from turnlane.client._turn import Turn

if TYPE_CHECKING:
    import httpx2

USAGE_GROUP = ("date", "tenantId", "userId", "agentId")


class Client:
    """One caller's connection to one stack. Threads can share it.

    `url` and `key` default to TURNLANE_URL and TURNLANE_KEY. `timeout` is for each request, which is tried `retries`
    more times when that is safe. A stream or a wait sits out an outage of up to `patience` seconds.
    """

    def __init__(
        self,
        url: str | None = None,
        key: str | None = None,
        *,
        timeout: float = 35,
        retries: int = 3,
        patience: float = 60,
        transport: httpx2.BaseTransport | None = None,
    ) -> None:
        url, key = _setting(url, "URL"), _setting(key, "KEY")
        self._api = Api(url, key, timeout=timeout, retries=retries, patience=patience, transport=transport)
        self._identity: Identity | None = None
        self.url = self._api.url
        self.events = Events(self._api)
        self.runs = Runs(self._api, self.identity)
        self.conversations = Conversations(self._api, self.identity)
        self.approvals = Approvals(self._api, self.identity)
        self.timers = Timers(self._api, self.identity)
        self.dead_letters = DeadLetters(self._api, self.identity)
        self.keys = Keys(self._api, self.identity)
        self.tenants = Tenants(self._api, self.identity)
        self.exports = Exports(self._api, self.identity)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._api.close()

    def chat(
        self,
        text: str,
        *,
        agent: str | None = None,
        conversation: str | None = None,
        parent: str | None = None,
        on_busy: Literal["refuse", "queue", "replace"] = "refuse",
        files: Sequence[str | os.PathLike[str]] = (),
        graph_input: Json | None = None,
        variables: Json | None = None,
        request_id: str | None = None,
    ) -> Turn:
        """Start a turn with an `agent`, or the next one in a `conversation`. It runs whether or not you read it.

        `parent` branches from an earlier message. Your own `request_id` makes a repeat safe across your restarts too.
        Each of `files` is a `Path` to upload, or the id that `upload` gave.
        """
        request = present(
            text=text,
            agent_id=agent,
            conversationId=conversation,
            parentMessageId=parent,
            onBusy=on_busy,
            files=[{"file_id": file if isinstance(file, str) else self.upload(file)} for file in files],
            graphInput=graph_input,
            variables=variables,
            clientRequestId=request_id or uuid.uuid4().hex,
        )
        started = self._api.post("/api/agents/chat", request, repeatable=True)
        if started["status"] in ("settled", "replaced"):  # A replay, which says nothing of its own run's generation.
            return self.runs.watch(started["runId"])
        return Turn(self._api, started["runId"], started["conversationId"], started["generationCreatedAt"])

    def upload(self, path: str | os.PathLike[str], content: bytes | None = None) -> str:
        """Store a file, and give its id. With `content`, `path` is only its name."""
        try:
            content = Path(path).read_bytes() if content is None else content
        except OSError as error:
            raise BadInput(f"{path} cannot be read: {error.strerror}.") from error
        if not content:
            raise BadInput(f"{path} is empty.")
        # A form that is never used leaves nothing behind, so asking twice does no harm.
        offer = self._api.post("/api/files", {"filename": Path(path).name, "bytes": len(content)}, repeatable=True)
        self._api.post_form(offer["upload"]["url"], offer["upload"]["fields"], content)
        return str(self._api.post(f"/api/files/{offer['file_id']}/complete", repeatable=True)["file_id"])

    def identity(self) -> Identity:
        """Whose key this is."""
        self._identity = self._identity or Identity(self._api.get("/api/user"))
        return self._identity

    def agents(self) -> Iterator[Agent]:
        """Those that you may use."""
        return map(Agent, self._api.pages("/api/agents", "data", "after"))

    def usage(
        self, since: date | None = None, until: date | None = None, *, everyone: bool = False, tenant: str | None = None
    ) -> list[Usage]:
        """Finished runs by UTC day, user and agent, by default for 30 days. `everyone` and `tenant` are for admins."""
        path = "/api/admin/usage" if everyone or tenant is not None else "/api/usage/daily"
        period = {"from": since and f"{since:%Y-%m-%d}", "to": until and f"{until:%Y-%m-%d}"}
        days: dict[tuple[str, ...], Json] = {}
        for row in self._api.pages(path, "usage", tenantId=tenant, **period):
            day = days.setdefault(tuple(row[name] for name in USAGE_GROUP), {})
            day |= {name: v if name in USAGE_GROUP else round(day.get(name, 0) + v, 6) for name, v in row.items()}
        return [Usage(days[group]) for group in sorted(days)]


def _setting(given: str | None, name: str) -> str:
    value = os.environ.get(f"TURNLANE_{name}") if given is None else given
    if value is None:
        raise BadInput(f"Give the stack's {name.lower()}, or set TURNLANE_{name}.")
    return value
