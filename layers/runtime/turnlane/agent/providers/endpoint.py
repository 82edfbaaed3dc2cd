"""Posts a request to an API that answers with server-sent events, as OpenAI's and Anthropic's do.

The vendors' SDKs would send the same request, and importing one would add a third to the worker's cold start.
"""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from dataclasses import dataclass, field
from typing import Any

import httpx2

from turnlane.agent.providers.bodies import bytes_of
from turnlane.agent.providers.call import Call
from turnlane.agent.providers.failures import Reported, reported_by
from turnlane.domain.base import Json
from turnlane.domain.errors import ConfigError

# A connection is kept only if its response is read to the end, which some servers never send.
LAST_BYTES_SECONDS = 0.1
_HEADERS = {"Accept": "application/json", "Content-Type": "application/json", "User-Agent": "turnlane"}


@dataclass(frozen=True)
class Endpoint:
    default_url: str
    headers: dict[str, str] = field(default_factory=dict)

    async def events(self, call: Call, path: str, body: Json) -> AsyncGenerator[Json, None]:
        headers, url = await self._headers(call), await self._url(call, path)
        async with call.outbound.http.stream("POST", url, content=bytes_of(body), headers=headers) as response:
            if not response.is_success:
                await response.aread()
                raise reported_by(response)
            if response.headers.get("Content-Type", "").startswith(("text/html", "application/json")):
                raise ConfigError("it did not answer with an event stream. Check its base_url.")
            response.headers["Content-Type"] = "text/event-stream"  # Some servers say `text/plain`, or nothing.
            source: Any = aiter(httpx2.EventSource(response, max_event_size=None))
            async with aclosing(source):
                async for event in source:
                    if event.data.startswith("[DONE]"):
                        break
                    if event.data and event.event != "ping":
                        if error := (data := event.json()).get("error"):
                            raise Reported(error)
                        yield data
                with suppress(TimeoutError, httpx2.HTTPError):
                    await asyncio.wait_for(anext(source, None), LAST_BYTES_SECONDS)

    async def _headers(self, call: Call) -> dict[str, str]:
        provider, outbound = call.provider, call.outbound
        key = await outbound.reveal(provider.api_key or "")
        if not (key or provider.base_url or provider.headers):
            raise ConfigError(f"it has no key. Set providers.{call.name}.api_key.")
        configured = {name.title(): value for name, value in (await outbound.headers(provider.headers)).items()}
        if not all(text.isascii() and text.isprintable() for text in (key, *configured.values())):
            raise ConfigError("its api_key or one of its headers has characters that HTTP cannot carry.")
        return _HEADERS | self.headers | ({"Authorization": f"Bearer {key}"} if key else {}) | configured

    async def _url(self, call: Call, path: str) -> httpx2.URL:
        """People paste addresses with and without /v1, and with the whole path."""
        url = httpx2.URL(await call.outbound.reveal(call.provider.base_url or self.default_url))
        root = url.path.rstrip("/").removesuffix(path).removesuffix(path.rpartition("/v1")[1])
        return url.copy_with(path=root + path)
