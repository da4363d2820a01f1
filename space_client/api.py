"""Calls to the REST API. One is repeated only where that can't do its work twice."""

import json
import random
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterator, Mapping
from contextlib import aclosing, asynccontextmanager, suppress
from typing import Any
from urllib.parse import urlencode, urlsplit
from uuid import uuid4

import httpx2

from space_client.errors import ApiError, ClientError, Unreachable
from space_client.links import Link
from space_client.settings import Settings

Json = dict[str, Any]
# Bytes, or what gives them anew for each attempt.
Content = bytes | Callable[[], Iterator[bytes]] | None

_NEVER_SENT = (httpx2.ConnectError, httpx2.ConnectTimeout)
_PROXY_FAILURES = (502, 503, 504)
_LONGEST_WAIT = 61


def given(**fields: Any) -> Json:
    return {name: value for name, value in fields.items() if value is not None}


class Api:
    def __init__(self, settings: Settings, link: Link, retries: int) -> None:
        self.settings, self.link, self.retries = settings, link, retries

    async def call(self, method: str, path: str, body: Any = None, **options: Any) -> Any:
        """The reply's JSON, or None if it has none."""
        async with self.open(method, path, body, **options) as chunks:
            content = b"".join([chunk async for chunk in chunks])
        try:
            return json.loads(content) if content else None
        except ValueError:
            raise ClientError(f"{self.settings.url} did not answer in JSON. Is that the portal?") from None

    async def create(self, path: str, body: Json) -> Any:
        return await self.call("POST", path, body, headers={"Idempotency-Key": str(uuid4())})

    async def call_off(self, path: str, cause: BaseException, body: Json | None = None) -> None:
        """Ends work whose caller has given up. After a pause or a lost connection, the work goes on."""
        if not isinstance(cause, ClientError | GeneratorExit):
            with suppress(ClientError):
                await self.call("POST", path, body)

    async def pages(self, path: str, /, **query: Any) -> AsyncGenerator[Json, None]:
        rest = _encoded({"limit": 200, **query})
        while rest:
            page = await self.call("GET", f"{path}?{rest}")
            for item in page["results"]:
                yield item
            rest = urlsplit(page["next"] or "").query  # The key goes to no other address.

    async def lines(
        self, method: str, path: str, body: Any = None, **options: Any
    ) -> AsyncGenerator[bytes, None]:
        line = bytearray()
        async with self.open(method, path, body, **options) as chunks:
            async for chunk in chunks:
                *ends, rest = chunk.split(b"\n")
                for end in ends:
                    yield bytes(line + end)
                    line.clear()
                line += rest

    async def events(
        self, method: str, path: str, body: Any = None, **options: Any
    ) -> AsyncGenerator[Json, None]:
        """Its reader stops at the last event, so an end before that is a failure."""
        async with aclosing(self.lines(method, path, body, **options)) as lines:
            async for line in lines:
                if (event := json.loads(line))["type"] == "error":
                    raise ApiError(event)
                yield event
        raise Unreachable("The portal's reply broke off.")

    @asynccontextmanager
    async def open(
        self,
        method: str,
        path: str,
        body: Any = None,
        *,
        query: Mapping[str, Any] | None = None,
        content: Content = None,
        headers: Mapping[str, str] | None = None,
    ) -> AsyncIterator[AsyncIterator[bytes]]:
        url = f"{path}?{_encoded(query)}" if query else path
        payload = content if body is None else json.dumps(body, default=_as_text).encode()
        try:
            response = await self._accepted(method, url, payload, headers or {})
            try:
                yield self.link.chunks(response)
            finally:
                await self.link.release(response)
        except httpx2.RequestError as error:
            raise Unreachable(f"Can't reach {self.settings.url}: {error or type(error).__name__}") from None

    async def _accepted(
        self, method: str, url: str, content: Content, headers: Mapping[str, str]
    ) -> httpx2.Response:
        repeatable = method in ("GET", "PUT", "DELETE") or "Idempotency-Key" in headers
        attempt = 0
        while True:
            last, wait = attempt == self.retries, self.backoff(attempt)
            try:
                response = await self.link.send(
                    method, url, content() if callable(content) else content, headers=headers
                )
            except httpx2.TransportError as error:
                if last or not (repeatable or isinstance(error, _NEVER_SENT)):
                    raise
            else:
                if response.is_success or (attempt and (method, response.status_code) == ("DELETE", 404)):
                    return response
                refusal, asked = await self._refusal(response), response.headers.get("Retry-After", "")
                if isinstance(refusal, ApiError):  # With this header, the portal has done nothing.
                    wait = int(asked) if asked.isdecimal() else _LONGEST_WAIT + 1
                elif not (repeatable and response.status_code in _PROXY_FAILURES):
                    raise refusal
                if last or wait > _LONGEST_WAIT:
                    raise refusal
            await self.link.sleep(wait)
            attempt += 1

    def backoff(self, attempt: int) -> float:
        return min(0.25 * 2.0**attempt, 10) * random.uniform(0.75, 1.25)

    async def _refusal(self, response: httpx2.Response) -> ClientError:
        try:
            with suppress(ValueError, LookupError, TypeError):
                content = b"".join([chunk async for chunk in self.link.chunks(response)])
                return ApiError(json.loads(content)["error"], response.status_code)
        finally:
            await self.link.release(response)
        kind = Unreachable if response.status_code in _PROXY_FAILURES else ClientError
        return kind(f"{self.settings.url} answered with status {response.status_code}. Is that the portal?")


def _encoded(query: Mapping[str, Any]) -> str:
    """A file name's bytes need not be UTF-8."""
    return urlencode(given(**query), doseq=True, errors="surrogateescape")


def _as_text(value: object) -> str:
    if hasattr(value, "__fspath__"):
        return str(value)
    raise TypeError(f"A {type(value).__name__} can't be sent as JSON.")
