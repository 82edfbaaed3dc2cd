"""What models and tools share in reaching the outside: clients that never retry, secrets, and threads."""

import asyncio
import contextvars
import logging
import ssl
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from functools import cache, cached_property
from http.cookiejar import CookieJar, DefaultCookiePolicy
from typing import Any, TypeVar

import httpx2
from botocore.config import Config as ClientConfig

from turnlane.configuration.secrets import after_scheme, is_secret
from turnlane.domain.config import LONGEST_STEP_SECONDS
from turnlane.domain.documents import mended
from turnlane.wiring import Runtime

T = TypeVar("T")

# Common servers close an idle connection after 5 s, and a call that meets the close has no known outcome.
KEEP_ALIVE_SECONDS = 2
CONNECT_SECONDS = 10

NEVER_SENT = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError)

# It logs each request's URL, which may be a secret.
logging.getLogger("httpx2").setLevel(logging.WARNING)

_AWS = ClientConfig(
    connect_timeout=CONNECT_SECONDS,
    read_timeout=LONGEST_STEP_SECONDS,
    retries={"mode": "standard", "total_max_attempts": 1},
    max_pool_connections=32,
    tcp_keepalive=True,
)

# A botocore session is not thread-safe, and every instance in a process uses the same one.
_session_lock = threading.Lock()


class Outbound:
    """Clients are made on first use and kept. They belong to one event loop."""

    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime
        self._aws: dict[tuple[str, str | None, str | None], Any] = {}

    @cached_property
    def http(self) -> httpx2.AsyncClient:
        return http_client()

    @cached_property
    def unpooled_http(self) -> httpx2.AsyncClient:
        """For calls that cannot be made again. A kept connection may have been dropped while the worker was frozen."""
        return http_client(kept_connections=0)

    def aws(self, service: str, region: str | None = None, endpoint: str | None = None) -> Any:
        """A client for paid or side-effecting calls, where botocore's own retry would repeat one."""
        key = service, region, endpoint
        with _session_lock:
            if key not in self._aws:
                self._aws[key] = self.runtime.session.create_client(
                    service, region_name=region, endpoint_url=endpoint, config=_AWS
                )
            return self._aws[key]

    async def reveal(self, value: str) -> str:
        return await in_thread(self.runtime.project.reveal, value) if is_secret(value) else value.strip()

    async def headers(self, configured: Mapping[str, str]) -> dict[str, str]:
        """A copy with its secrets revealed."""
        reveal = self.runtime.project.reveal_header
        return {
            name: await in_thread(reveal, value) if is_secret(after_scheme(value)) else value.strip()
            for name, value in configured.items()
        }


def http_client(headers: Mapping[str, str] | None = None, *, kept_connections: int = 20) -> httpx2.AsyncClient:
    """Follows no redirect, and keeps no cookie, which would pass from one user's call to the next user's."""
    return httpx2.AsyncClient(
        headers=headers,
        verify=_tls(),
        cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[])),
        timeout=httpx2.Timeout(None, connect=CONNECT_SECONDS),
        limits=httpx2.Limits(
            max_connections=None, max_keepalive_connections=kept_connections, keepalive_expiry=KEEP_ALIVE_SECONDS
        ),
    )


@cache
def _tls() -> ssl.SSLContext:
    return httpx2.create_ssl_context()


async def in_thread(function: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
    """Like `asyncio.to_thread`, but on a thread of its own: a call that hangs starves no pool and delays no exit."""
    outcome: Future[T] = Future()

    def run() -> None:
        if outcome.set_running_or_notify_cancel():
            try:
                outcome.set_result(function(*args, **kwargs))
            except StopIteration as error:  # An asyncio future cannot carry one, and would never finish.
                outcome.set_exception(RuntimeError(repr(error)))
            except BaseException as error:
                outcome.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=(run,), daemon=True).start()
    return await asyncio.wrap_future(outcome)


def storable(text: str) -> str:
    """Text without lone surrogates, which UTF-8 cannot hold, or NULs, which many stores refuse."""
    return mended(text).replace("\0", "\ufffd")
