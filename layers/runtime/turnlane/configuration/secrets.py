"""The settings that hold credentials, and `ssm:/path` and `secretsmanager:name`, which are read when needed."""

import json
import os
from collections.abc import Callable, Iterable, Iterator
from threading import Lock
from typing import Any

from turnlane.configuration.redaction import credentials_in, parts_of
from turnlane.domain.config import SECRET_PREFIXES, Config
from turnlane.domain.errors import ConfigError, Unavailable

CACHE_SECONDS = 300
_PERMANENT = ("ParameterNotFound", "ResourceNotFound", "AccessDenied", "Validation", "Invalid", "DecryptionFailure")
_ROLE_CREDENTIALS = ("AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")


def is_secret(value: str) -> bool:
    return value.startswith(SECRET_PREFIXES)


def after_scheme(header: str) -> str:
    """The part of a header's value that may be a secret, as in `Bearer ssm:/token`."""
    return header.rpartition(" ")[2]


class Secrets:
    def __init__(self, client: Callable[[str], Any]) -> None:
        self._client = client
        self._stores: dict[str, Any] = {}
        self._lock = Lock()
        self.revealed: frozenset[str] = frozenset()

    def reveal(self, value: str) -> str:
        """Without the white space around it, such as the line end of the file that a secret was stored from."""
        return self.reveal_exactly(value).strip()

    def reveal_header(self, value: str) -> str:
        return (value.removesuffix(named := after_scheme(value)) + self.reveal(named)).strip()

    def reveal_exactly(self, value: str) -> str:
        """The secret that `value` names, or else `value`. A `#field` after the name picks from a JSON secret."""
        if not is_secret(value):
            return value
        service, _, name = value.partition(":")
        name, _, field = name.partition("#")
        secret = self._fetch(service, name)
        try:
            secret = str(json.loads(secret)[field]) if field else secret
        except (ValueError, LookupError, TypeError):
            raise ConfigError(f"{service}:{name} is not a JSON object with the field {field}.") from None
        with self._lock:
            self.revealed |= {secret}
        return secret

    def _fetch(self, service: str, name: str) -> str:
        from aws_lambda_powertools.utilities.parameters import GetParameterError, SecretsProvider, SSMProvider

        with self._lock:
            if service not in self._stores:
                store = SSMProvider if service == "ssm" else SecretsProvider
                self._stores[service] = store(boto3_client=self._client(service))
            options = {"decrypt": True} if service == "ssm" else {}
            try:
                secret = self._stores[service].get(name, max_age=CACHE_SECONDS, **options)
            except GetParameterError as error:
                code = (getattr(error.__context__, "response", None) or {}).get("Error", {}).get("Code", "")
                if code.startswith(_PERMANENT):
                    fix = "Create it, and let the function read it."
                    raise ConfigError(f"{service}:{name} cannot be read ({code}). {fix}") from None
                raise Unavailable("secret_unavailable", f"{service}:{name} could not be read just now.") from error
        return secret.decode() if isinstance(secret, bytes) else str(secret)


def secret_settings(config: Config) -> Iterator[tuple[str, str]]:
    """Each one's key and value. A header's value comes without its scheme, such as `Bearer`."""
    for section in ("providers", "tools", "mcp_servers", "webhooks"):
        for name, entry in getattr(config, section).items():
            for field in ("api_key", "base_url", "url", "secret"):
                if value := getattr(entry, field, None):
                    yield f"{section}.{name}.{field}", value
            for header, value in getattr(entry, "headers", {}).items():
                yield f"{section}.{name}.headers.{header}", after_scheme(value)
    for name, server in config.mcp_servers.items():
        for field in ("client_secret", "private_key"):
            if value := getattr(server.oauth, field, None):
                yield f"mcp_servers.{name}.oauth.{field}", value
    if config.telemetry:
        yield "telemetry.otlp_endpoint", config.telemetry.otlp_endpoint
        for header, value in config.telemetry.headers.items():
            yield f"telemetry.headers.{header}", after_scheme(value)
    for name, value in config.env.items():
        yield f"env.{name}", value


def secret_references(config: Config) -> dict[str, str]:
    """Every `ssm:` and `secretsmanager:` reference, by its key."""
    return {key: value for key, value in secret_settings(config) if is_secret(value)}


def role_credentials() -> tuple[tuple[str, str], ...]:
    return tuple((name, os.environ.get(name, "")) for name in _ROLE_CREDENTIALS)


def credentials(config: Config, revealed: Iterable[str]) -> frozenset[str]:
    """All that an error must not show. An address that is written in the file is no secret, though a part may be."""
    found = {each for value in revealed for each in credentials_in(value.strip(), secret=True)}
    for key, value in (*secret_settings(config), *role_credentials()):
        if not is_secret(value):
            is_address = key.endswith((".url", ".base_url")) and not key.startswith("env.")
            found.update((parts_of if is_address else credentials_in)(value.strip(), secret=False))
    for section in (config.providers, config.tools, config.mcp_servers):
        headers = (value for entry in section.values() for value in entry.headers.values())
        written = (value for value in headers if not is_secret(after_scheme(value)))
        found.update(part for value in written for part in parts_of(value, secret=False))
    return frozenset(found)
