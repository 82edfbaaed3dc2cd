"""Turnlane's own template on the host, with keys to call it with."""

import json
import threading
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from turnlane.access.keys import issue_key
from turnlane.assets import assets_root
from turnlane.clock import Clock
from turnlane.configuration import load_project
from turnlane.deploy import Account, grants
from turnlane.deploy.snippets import subscriptions
from turnlane.domain.errors import ConfigError
from turnlane.domain.identity import Principal
from turnlane.events.intake import register_producer
from turnlane.local.aws.backends import StockServices
from turnlane.local.aws.queues import SENDER_ROLE_ID
from turnlane.local.calls import Request, Response
from turnlane.local.errors import FunctionError, NotInvoked, StartupError
from turnlane.local.host import Host
from turnlane.local.lambda_tools import invoke_locally, invoked_function
from turnlane.local.template import ACCOUNT, REGION, arn
from turnlane.wiring import Runtime

_SWEEP_SECONDS = 1


class Stack(Host):
    """Turnlane, serving the agents in `config`. With `sweep`, the sweeper runs at the start and then each second.

    `secrets` gives values to the config's references, as in `{"ssm:/shop/key": "..."}`. A config that is wrong
    is a `StartupError`, which lists its problems.
    """

    def __init__(
        self,
        config: Path,
        *,
        data: Path | None = None,
        port: int = 0,
        clock: Clock | None = None,
        sweep: bool = False,
        parameters: Mapping[str, Any] | None = None,
        env: Mapping[str, str] | None = None,
        secrets: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(assets_root(), data=data, port=port, clock=clock, parameters=parameters, env=env)
        self.config = Path(config).resolve()
        self._sweeping = sweep
        self._secrets = secrets or {}

    def environment(self, function: str) -> dict[str, str]:
        return super().environment(function) | {"TURNLANE_CONFIG": str(self.config)}

    def keep_sweeping(self) -> None:
        """Sweep now and then each second, in the background, until the stack closes."""
        closed = threading.Event()
        self._cleanup.callback(closed.set)

        def sweep() -> None:
            while not closed.is_set():
                with suppress(FunctionError):  # It has been logged, and the next sweep tries again.
                    self.sweep()
                closed.wait(_SWEEP_SECONDS)

        threading.Thread(target=sweep, name="schedule", daemon=True).start()

    def _start(self) -> None:
        super()._start()
        self.trigger_queue_url: str = self.template.ref("TriggerQueue")
        self.runtime = Runtime()
        """For tests to read and write rows with. Its calls pass no permission check and no interceptor."""
        self._wire("ApiFunction", self.runtime)
        self.runtime.session = self.session()
        try:
            _ = self.runtime.project
        except ConfigError as error:
            raise StartupError(error.message) from error
        for reference, value in self._secrets.items():
            self._store_secret(reference, value)
        keys = self._journal.restore("keys") or self._seed()
        self.api_key: str = keys["user"]
        self.admin_key: str = keys["admin"]
        self.source_queue_urls = self._subscribe()
        if self._data:
            self._queues.keep_in(self._journal)
        if self._sweeping:
            self.keep_sweeping()

    def _wire(self, function: str, runtime: Any) -> None:
        """Also give the function what a deployment would for this config: its secrets, tools and models."""
        super()._wire(function, runtime)
        with suppress(ConfigError):  # The start reports it or, after a later edit, the function does.
            config = load_project(self.config, runtime.env, runtime.client).config
            self.permissions.grant(
                function, grants(config, Account("aws", REGION, ACCOUNT, token_key="*")).get(function, [])
            )

    def _serve_lambda(self, stock: StockServices, request: Request) -> Response:
        if not (function := invoked_function(request)):
            return super()._serve_lambda(stock, request)
        if function in self.functions.properties:
            return self._invoke_own(function, request)
        project = load_project(self.config, self.runtime.env, self.runtime.client)
        return invoke_locally(project, function, request, self.clock)

    def _invoke_own(self, function: str, request: Request) -> Response:
        try:
            return Response(body=json.dumps(self.invoke(function, json.loads(request.body))).encode())
        except NotInvoked as refusal:
            status = 429 if refusal.error_type == "TooManyRequestsException" else 502
            return Response.error("lambda", refusal.error_type, refusal.message, status)
        except FunctionError as error:
            return Response.function_error(error.error_type, error.message)

    def _subscribe(self) -> dict[str, str]:
        """Make a queue here in place of each source's, and return their addresses."""
        config = self.runtime.config
        names = {name: source.queue.rpartition(":")[2] for name, source in config.sources.items()}
        for queue in names.values():
            fifo: dict[str, Any] = {"FifoQueue": True, "ContentBasedDeduplication": True}
            self._queues.create_queue(queue, **(fifo if queue.endswith(".fifo") else {}))
            hasten = {"Effect": "Allow", "Action": "sqs:ChangeMessageVisibility", "Resource": arn("sqs", queue)}
            self.permissions.grant("SourcesFunction", [hasten])
        for mapping in (each["Properties"] for each in subscriptions(config).values()):
            self.pollers.subscribe(mapping["FunctionName"]["Ref"], mapping | {"Queue": mapping["EventSourceArn"]})
        return {name: self.template.queue_url(queue) for name, queue in names.items()}

    def _store_secret(self, reference: str, value: str) -> None:
        service, _, name = reference.partition(":")
        if service == "ssm" and name and value:
            self.runtime.client(service).put_parameter(Name=name, Value=value, Type="SecureString")
        elif service == "secretsmanager" and name and value:
            self.runtime.client(service).create_secret(Name=name, SecretString=value)
        else:
            raise StartupError(
                f"The secret {reference} needs a value, and a name like ssm:/path or secretsmanager:name."
            )

    def _seed(self) -> dict[str, str]:
        key, user = issue_key(self.runtime, Principal(user_id="dev", role="user"), "local")
        register_producer(self.runtime, sender_id=SENDER_ROLE_ID, principal=key.principal, key_id=key.id)
        _, admin = issue_key(self.runtime, Principal(user_id="admin", role="admin"), "local")
        keys = {"user": user, "admin": admin}
        self._journal.write(("keys", role, secret) for role, secret in keys.items())
        return keys
