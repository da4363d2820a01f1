"""The two ways of waiting for a portal: by blocking, and on asyncio."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any, TypeVar

import httpx2

from space_client.settings import Settings

T = TypeVar("T")

# A stream says something every few seconds, but a fork of a large session is silent for long.
_TIMEOUT = httpx2.Timeout(1800, connect=15)


def _options(settings: Settings) -> dict[str, Any]:
    return {
        "base_url": f"{settings.url}/api/v1",
        "headers": {"Authorization": settings.authorization},
        "timeout": _TIMEOUT,
        "limits": httpx2.Limits(max_connections=None, max_keepalive_connections=20),
        "trust_env": not settings.is_local,
    }


class BlockingLink:
    def __init__(self, settings: Settings) -> None:
        self._http = httpx2.Client(**_options(settings))

    async def send(self, method: str, url: str, content: Any, **options: Any) -> httpx2.Response:
        return self._http.send(self._http.build_request(method, url, content=content, **options), stream=True)

    async def chunks(self, response: httpx2.Response) -> AsyncIterator[bytes]:
        for chunk in response.iter_bytes():
            yield chunk

    async def release(self, response: httpx2.Response) -> None:
        response.close()

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    async def offload(self, work: Callable[[], T]) -> T:
        return work()

    async def close(self) -> None:
        self._http.close()


class AwaitingLink:
    def __init__(self, settings: Settings) -> None:
        self._http = httpx2.AsyncClient(**_options(settings))

    async def send(self, method: str, url: str, content: Any, **options: Any) -> httpx2.Response:
        body = self._read(content) if isinstance(content, Iterator) else content
        return await self._http.send(
            self._http.build_request(method, url, content=body, **options), stream=True
        )

    async def _read(self, pieces: Iterator[bytes]) -> AsyncIterator[bytes]:
        while piece := await self.offload(lambda: next(pieces, b"")):
            yield piece

    def chunks(self, response: httpx2.Response) -> AsyncIterator[bytes]:
        return response.aiter_bytes()

    async def release(self, response: httpx2.Response) -> None:
        await response.aclose()

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def offload(self, work: Callable[[], T]) -> T:
        return await asyncio.to_thread(work)

    async def close(self) -> None:
        await self._http.aclose()


Link = BlockingLink | AwaitingLink
