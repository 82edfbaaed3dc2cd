"""HTTP to one stack: errors, retries, pages, event streams and polling. httpx2 is imported when a client is made."""

from __future__ import annotations

import json
import random
import re
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from itertools import count
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar
from urllib.parse import quote

from turnlane.client._documents import Json, present
from turnlane.client._errors import BadInput, ClientError, Refused, TimedOut, Unreachable, refusal
from turnlane.schemas.frames import Frame

if TYPE_CHECKING:
    import httpx2

T = TypeVar("T")

CONNECT_SECONDS = 5
# The stack sends a keep-alive after 15 s of silence.
SILENCE_SECONDS = 40
FIRST_BACKOFF, LONGEST_BACKOFF = 0.25, 4
LONGEST_RETRY_AFTER = 60
QUICKEST_POLL, SLOWEST_POLL = 0.05, 2
PASSING = (429, 500, 502, 503, 504)
LOOPBACK = ("127.0.0.1", "::1", "localhost")


class Reconnect(NamedTuple):
    """The stack is ending a stream on purpose, and says when to come back."""

    seconds: float


def segment(name: str) -> str:
    """An id as one step of a path, so that no id can lead to another route."""
    if "/" in name or not name.strip(". "):
        raise BadInput(f"{name!r} is not an id.")
    return quote(name, safe="", errors="replace")


def encode(document: object) -> bytes:
    try:
        return json.dumps(document, ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode()
    except (TypeError, ValueError) as error:
        raise BadInput(f"This cannot be sent as JSON: {error}.") from error


class Api:
    def __init__(
        self,
        url: str,
        key: str,
        *,
        timeout: float,
        retries: int,
        patience: float,
        transport: httpx2.BaseTransport | None,
    ) -> None:
        import httpx2

        try:
            base = httpx2.URL(url.strip())
        except httpx2.InvalidURL as error:
            raise BadInput(f"{url!r} is not a URL: {error}") from error
        if base.scheme not in ("http", "https") or not base.host or base.query or base.fragment or base.userinfo:
            raise BadInput("The stack's URL must be like https://HOST/STAGE, with no user, query or fragment.")
        if not re.fullmatch(r"[!-~]+", key := key.strip()):
            raise BadInput("The key is empty, or has a space or a character that no key has.")
        self.url = str(base).rstrip("/")
        self.patience = patience
        self._retries = retries
        self._http = httpx2.Client(
            base_url=self.url,
            headers={"Authorization": f"Bearer {key}", "Content-Type": "application/json"},
            timeout=httpx2.Timeout(timeout, connect=min(timeout, CONNECT_SECONDS)),
            trust_env=base.host not in LOOPBACK,
            transport=transport,
        )

    def close(self) -> None:
        self._http.close()

    def get(self, path: str, **query: Any) -> Any:
        return self._json(self._request("GET", path, repeatable=True, params=present(**query)))

    def post(self, path: str, body: Json | None = None, *, repeatable: bool, key: str | None = None) -> Any:
        """A request is `repeatable` if a second copy changes nothing and gets the first one's answer."""
        headers = {"Idempotency-Key": key} if key else None
        return self._json(self._request("POST", path, repeatable, content=encode(body or {}), headers=headers))

    def delete(self, path: str, *, repeatable: bool = False) -> Any:
        response = self._request("DELETE", path, repeatable=repeatable)
        return self._json(response) if response.content else None

    def post_form(self, url: str, fields: dict[str, str], content: bytes) -> None:
        """A signed form is its own authority, so the key is not sent with it."""
        import httpx2

        form = httpx2.Request("POST", url, data=fields, files={"file": content})
        form.extensions["timeout"] = self._http.timeout.as_dict()
        self._send(form, repeatable=True)

    def download(self, url: str) -> Iterator[bytes]:
        """A signed URL is its own authority too."""
        import httpx2

        request = httpx2.Request("GET", url, extensions={"timeout": self._http.timeout.as_dict()})
        with self._translated(), closing(self._http.send(request, stream=True)) as response:
            yield from self._check(response).iter_bytes()

    def pages(self, path: str, name: str, next_key: str = "nextCursor", /, **query: Any) -> Iterator[Json]:
        """The members of a list that goes on by a cursor. A page is fetched when it is reached."""
        while True:
            page = self.get(path, **query)
            yield from page[name]
            if not page.get(next_key):
                return
            query["cursor"] = page[next_key]

    def linked_pages(self, path: str) -> Iterator[Json]:
        """The same, by `Link` header. Only the link's query is used, so the key goes to no other address."""
        query = ""
        while True:
            response = self._request("GET", path, repeatable=True, params=query)
            yield from self._json(response)
            if not (query := response.links.get("next", {}).get("url", "").partition("?")[2]):
                return

    def frames(self, path: str, after: int) -> Generator[Frame | Reconnect, None, None]:
        """The data of each server-sent event, and any request to reconnect, for as long as one connection lasts."""
        headers = {"Accept": "text/event-stream", "Last-Event-ID": str(after)}
        timeout = (CONNECT_SECONDS, SILENCE_SECONDS, SILENCE_SECONDS, SILENCE_SECONDS)
        with self._translated(), self._http.stream("GET", path, headers=headers, timeout=timeout) as response:
            self._check(response)
            for data in _event_data(response.iter_bytes()):
                try:
                    frame = data if isinstance(data, Reconnect) else json.loads(data)
                except ValueError as error:
                    raise Unreachable(f"The stream from {self.url} was garbled.") from error
                yield frame

    def poll(self, look: Callable[[], T | None], timeout: float | None, awaited: str) -> T:
        """What `look` finds. It looks less often as time passes, and outlasts a short outage."""
        started, outage = time.monotonic(), Outage(self.patience)
        while True:
            try:
                if (found := look()) is not None:
                    return found
                outage.end()
                pause = min(max((time.monotonic() - started) / 10, QUICKEST_POLL), SLOWEST_POLL)
            except (Unreachable, Refused) as error:
                pause = outage.pause_after(error)
            left = pause if timeout is None else started + timeout - time.monotonic()
            if left <= 0:
                raise TimedOut(f"Stopped waiting for {awaited}. Nothing was cancelled.")
            time.sleep(min(pause, left))

    def _request(self, method: str, path: str, repeatable: bool, **options: Any) -> httpx2.Response:
        return self._send(self._http.build_request(method, path, **options), repeatable)

    def _send(self, request: httpx2.Request, repeatable: bool) -> httpx2.Response:
        attempts = count()
        while True:
            try:
                with self._translated():
                    return self._check(self._http.send(request))
            except (Unreachable, Refused) as error:
                attempt = next(attempts)
                if attempt >= self._retries or not _passing(error) or not (repeatable or _had_no_effect(error)):
                    raise
                time.sleep(_backoff(attempt, error))

    @contextmanager
    def _translated(self) -> Iterator[None]:
        import httpx2

        try:
            yield
        except httpx2.RequestError as error:
            reason = re.sub(r"^\[Errno -?\d+\] ", "", str(error)).rstrip(".") or type(error).__name__
            raise Unreachable(f"No answer from {self.url}: {reason}.") from error

    def _check(self, response: httpx2.Response) -> httpx2.Response:
        """Errors are nested on some routes and flat on others, and the gateway's own are neither."""
        if response.is_success:
            return response
        try:
            body = json.loads(response.read())
        except ValueError:
            body = None
        match body:
            case {"error": {"message": str(message)} as details}:
                pass
            case {"error": str(message)}:
                details = body
            case _:
                message, details = f"{self.url} answered {response.status_code} {response.reason_phrase}.", {}
                if response.status_code not in PASSING:
                    message += " Is that the stack's base URL, with its stage?"
        wait = response.headers.get("Retry-After", "")
        retry_after = float(wait) if wait.isdecimal() else None
        raise refusal(message, response.status_code, details.get("code"), details, retry_after)

    def _json(self, response: httpx2.Response) -> Any:
        try:
            return response.json()
        except ValueError as error:
            message = f"{self.url} did not answer in JSON. Is that the stack's base URL?"
            raise Refused(message, response.status_code) from error


class Outage:
    """A spell of failures, which a stream or a wait sits out for `patience` seconds."""

    def __init__(self, patience: float) -> None:
        self._patience = patience
        self.end()

    def end(self) -> None:
        self._failures = 0

    def pause_after(self, error: ClientError) -> float:
        """How long to wait before the next try. Raises `error` if there is to be none."""
        if not self._failures:
            self._deadline = time.monotonic() + self._patience
        if not _passing(error) or time.monotonic() >= self._deadline:
            raise error
        self._failures += 1
        return _backoff(self._failures - 1, error)


def _passing(error: ClientError) -> bool:
    if isinstance(error, Refused):
        return error.status in PASSING and (error.retry_after or 0) <= LONGEST_RETRY_AFTER
    return True


def _had_no_effect(error: ClientError) -> bool:
    import httpx2

    unsent = httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.PoolTimeout
    return error.status == 429 if isinstance(error, Refused) else isinstance(error.__cause__, unsent)


def _backoff(attempt: int, error: ClientError) -> float:
    asked = error.retry_after if isinstance(error, Refused) else None
    longest = min(FIRST_BACKOFF * 2.0 ** min(attempt, 10), LONGEST_BACKOFF)
    return (asked or 0) + random.uniform(longest / 2, longest)


def _event_data(chunks: Iterable[bytes]) -> Iterator[bytes | Reconnect]:
    """An event that is cut short is dropped. httpx2's own reader is no use here: it refuses a line over 1 MB."""
    pieces: list[bytes] = []
    data: list[bytes] = []
    for chunk in chunks:
        *ends, rest = chunk.split(b"\n")
        for end in ends:
            line, pieces = b"".join([*pieces, end]).removesuffix(b"\r"), []
            if line.startswith(b"data:"):
                data.append(line.removeprefix(b"data:"))
            elif retry := re.fullmatch(rb"retry: ?(\d{1,9})", line):
                yield Reconnect(int(retry[1]) / 1000)
            elif data and not line:
                yield b"\n".join(data)
                data = []
        pieces.append(rest)
