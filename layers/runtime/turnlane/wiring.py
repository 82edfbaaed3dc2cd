"""The one place where settings, clients and the clock meet. Each function holds one `Runtime`."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path
from threading import Lock
from typing import Any

import botocore.session
from botocore.config import Config as ClientConfig

from turnlane.aws.direct import DirectClient
from turnlane.aws.sessions import new_session
from turnlane.aws.transport import Post, direct_post
from turnlane.clock import Clock
from turnlane.configuration import Project, load_project
from turnlane.domain.base import SECOND
from turnlane.domain.config import Config
from turnlane.store.kinds.accounts import StaleBody
from turnlane.store.objects import Objects
from turnlane.store.rows import Change
from turnlane.store.table import Table

_CLIENTS = ClientConfig(
    connect_timeout=2,
    read_timeout=8,
    retries={"mode": "standard", "max_attempts": 3},
    max_pool_connections=32,
    parameter_validation=False,
    tcp_keepalive=True,
)


class Runtime:
    """Everything is made on first use, so importing a handler does no I/O.

    A host that runs the handlers outside Lambda replaces `env`, `session`, `transport` and `clock` before any call.
    """

    def __init__(self, wait_for_worker: Callable[[], None] = lambda: None) -> None:
        self.wait_for_worker = wait_for_worker
        """Returns once any worker that this function is warming up can take a run."""
        self.env: Mapping[str, str] = os.environ
        self.clock = Clock()
        self.transport: Callable[[botocore.session.Session, Any], Post | None] = direct_post
        self.warm: dict[object, Any] = {}
        """What a module keeps from one invocation to the next, under a key of its own."""
        self._clients: dict[str, Any] = {}
        self._direct: dict[str, DirectClient] = {}
        self._lock = Lock()

    @cached_property
    def session(self) -> botocore.session.Session:
        return new_session()

    def setting(self, name: str) -> str:
        return self.env[f"TURNLANE_{name}"]

    def client(self, service: str) -> Any:
        """A shared client for one of the stack's own services."""
        with self._lock:
            if service not in self._clients:
                endpoint = self.setting("SOCKET_ENDPOINT") if service == "apigatewaymanagementapi" else None
                config = _CLIENTS.merge(self._s3_config()) if service == "s3" else _CLIENTS
                self._clients[service] = self.session.create_client(service, endpoint_url=endpoint, config=config)
            return self._clients[service]

    def direct(self, service: str) -> DirectClient:
        """A quicker way to the same service, for the calls that every turn makes."""
        client = self.client(service)
        with self._lock:
            if service not in self._direct:
                post = self.transport(self.session, client)
                self._direct[service] = DirectClient(client, self.session.get_credentials(), post)
            return self._direct[service]

    def _s3_config(self) -> ClientConfig:
        """Left alone, botocore presigns for S3's global host. That redirects for a new bucket, which fails a browser.

        An emulator has no host for each bucket.
        """
        style: Any = "path" if self.env.get("AWS_ENDPOINT_URL") else "virtual"
        return ClientConfig(
            signature_version="s3v4", s3={"addressing_style": style, "us_east_1_regional_endpoint": "regional"}
        )

    @cached_property
    def project(self) -> Project:
        return load_project(Path(self.setting("CONFIG")), self.env, self.client)

    @property
    def config(self) -> Config:
        return self.project.config

    @cached_property
    def objects(self) -> Objects:
        return Objects(lambda: self.client("s3"), self.setting("BUCKET"))

    @cached_property
    def table(self) -> Table:
        return Table(self.direct("dynamodb"), self.setting("TABLE"), self.objects)

    def commit(self, *changes: Change) -> None:
        """Make all the writes or none, and then run the effects. Raises `Raced` if another writer came first."""
        self.table.commit(*changes, *StaleBody.left_by(changes, self.clock.now()))

    def recheck_at(self) -> int:
        """When the sweeper should look at work that is being started now."""
        return self.clock.now() + int(self.setting("RECHECK_SECONDS")) * SECOND
