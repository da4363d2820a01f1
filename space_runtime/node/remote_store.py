"""The store as a node that has joined sees it: only what the portal lets it have, and with no way to delete.

Bytes go straight to and from a bucket, by signed URLs, or else over the link.
"""

import asyncio
import ssl
import threading
import time
from collections.abc import Awaitable, Callable
from typing import Any, NoReturn, TypeVar

import requests

from space_runtime.node.link import PortalLink
from space_runtime.store import StoreError
from space_runtime.store.blobs import UNLIMITED, byte_range
from space_runtime.store.pack_cache import PackCache
from space_runtime.wire import Message, Stream, WireError

T = TypeVar("T")

# Enough for the link to be made anew after a portal has stopped.
_ATTEMPTS = 3
_PASSING = ("interrupted", "unavailable")
_TIMEOUTS = (3, 20)
_UPLOAD_SECONDS = 600
_UPLOADS_AT_ONCE = 8
_MOST_URLS = 4096


class RemoteBlobs:
    """Call it from any thread but the link's."""

    distant = True

    def __init__(self, link: PortalLink) -> None:
        self.direct = False
        self._link = link
        self._packs = PackCache(self._fetch)
        self._urls: dict[str, tuple[float, str]] = {}
        self._threads = threading.local()
        self._uploads = threading.Semaphore(_UPLOADS_AT_ONCE)

    def get(self, name: str, offset: int = 0, length: int | None = None) -> bytes | None:
        return self._packs.get(name, offset, length)

    def put(self, name: str, *parts: bytes, replace: bool = True) -> None:
        """The portal decides what may be replaced."""
        data = b"".join(parts)

        async def upload(stream: Stream) -> None:
            await stream.send(data)
            stream.end()
            await stream.reply()

        if not self.direct or "/packs/" not in name:
            with self._uploads:
                return self._talk("store.put", upload, _UPLOAD_SECONDS, name=name)
        url = self._ask("store.sign", name=name, add=len(data))["url"]
        # A 412 means that an attempt whose answer was lost has arrived.
        self._request("PUT", url, (200, 412), data=data, headers={"If-None-Match": "*"})

    def names(self, folder: str) -> list[str]:
        return (self._talk("store.names", _download, folder=folder) or b"").decode().split()

    def free_bytes(self) -> int:
        return UNLIMITED if self.direct else int(self._ask("store.room")["bytes"])

    def _forbidden(self, *_: Any) -> NoReturn:
        raise StoreError("A node may only read the store and add to it.")

    age = total_bytes = adopt = delete = delete_folder = tidy = exclusive = _forbidden

    def _fetch(self, name: str, offset: int, length: int | None) -> bytes | None:
        if not self.direct:
            return self._talk("store.get", _download, name=name, offset=offset, length=length)
        headers = {"Range": wanted} if (wanted := byte_range(offset, length)) else {}
        reply = self._request("GET", self._url(name), (206 if wanted else 200, 404, 416), headers=headers)
        return {404: None, 416: b""}.get(reply.status_code, reply.content)

    def _url(self, name: str) -> str:
        until, url = self._urls.get(name, (0, ""))
        if time.monotonic() >= until:
            signed = self._ask("store.sign", name=name)
            if len(self._urls) >= _MOST_URLS:
                self._urls = {}
            _, url = self._urls[name] = time.monotonic() + signed["seconds"] / 2, signed["url"]
        return url

    def _request(self, method: str, url: str, fine: tuple[int, ...], **options: Any) -> requests.Response:
        """A signed URL is a secret, and the library's own messages would repeat it."""
        client = vars(self._threads).setdefault("client", requests.Session())
        for _ in range(2):
            try:
                reply: requests.Response = client.request(
                    method, url, timeout=_TIMEOUTS, allow_redirects=False, verify=_trusted(), **options
                )
            except requests.RequestException as error:
                failure = f"The store could not be reached ({type(error).__name__})."
                continue
            if reply.status_code in fine:
                return reply
            failure = f"The store answered {reply.status_code}."
        self._urls = {}
        raise StoreError(failure)

    def _ask(self, op: str, **args: Any) -> Message:
        return self._talk(op, Stream.reply, **args)

    def _talk(self, op: str, talk: Callable[[Stream], Awaitable[T]], seconds: float = 60, **args: Any) -> T:
        async def once() -> T:
            async with self._link.open(op, args, seconds) as stream:
                return await talk(stream)

        for _ in range(_ATTEMPTS):
            try:
                return asyncio.run_coroutine_threadsafe(once(), self._link.loop).result()
            except WireError as error:
                failure = error
                if error.code not in _PASSING:
                    break
        raise StoreError(failure.message)


async def _download(stream: Stream) -> bytes | None:
    if not (await stream.reply())["found"]:
        return None
    return b"".join([item async for item in stream if isinstance(item, bytes)])


def _trusted() -> str | bool:
    """What the link to the portal trusts."""
    return ssl.get_default_verify_paths().cafile or True
