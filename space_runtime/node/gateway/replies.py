"""Carries a server's reply to the sandbox, with the secrets taken out."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterator

import h11

from space_runtime.node.gateway import limits
from space_runtime.node.gateway.allowance import Allowance, Held
from space_runtime.node.gateway.codings import Packer, Unpacker, coding_of
from space_runtime.node.gateway.masking import Masker, Secrets
from space_runtime.node.gateway.peers import Peer
from space_runtime.node.gateway.ranges import Slice
from space_runtime.node.gateway.records import Record
from space_runtime.node.gateway.refusals import Headers, unmaskable
from space_runtime.node.gateway.requests import FRAMING, end_to_end, value_of, with_header

_DIGESTS = (b"content-md5", b"digest", b"content-digest", b"repr-digest", b"x-amz-checksum-", b"x-goog-hash")
# A compressed reply of unknown length that takes longer than this is a stream.
_GATHER_SECONDS = 1.0
_PIECE_BYTES = 256 * 1024


class Reply:
    def __init__(
        self, client: Peer, server: Peer, head: h11.Response, secrets: Secrets, record: Record
    ) -> None:
        self._client, self._server, self._secrets, self._record = client, server, secrets, record
        self._status, self._reason = head.status_code, secrets.mask(head.reason)
        self.headers = end_to_end(head.headers.raw_items())
        if value_of(self.headers, b"transfer-encoding"):
            self.headers = with_header(self.headers, b"Content-Length", None)
        self._masker = Masker(secrets)
        self._trailers: Headers | None = None  # Until the body has ended.

    async def relay(self, method: str, part: Slice | None, allowance: Allowance) -> None:
        has_body = method != "HEAD" and self._status not in (204, 304)
        coding = coding_of(self.headers) if self._secrets and has_body else None
        if self._status != 206:
            part = None
        elif coding:
            raise unmaskable("it is a part of something compressed")
        if part:
            self._status, self.headers = part.narrow(_without_digests(self.headers))
            self._reason = self._reason if self._status == 206 else b"Range Not Satisfiable"
        await (self._compressed(coding, allowance) if coding else self._plain(part))
        can_trail = self._client.http.their_http_version != b"1.0" and not value_of(
            self.headers, b"content-length"
        )
        trailers = self._secrets.mask_headers(self._trailers or []) if can_trail else []
        await self._client.send(h11.EndOfMessage(headers=trailers))

    async def _plain(self, part: Slice | None) -> None:
        self._begin()
        while self._trailers is None:
            data = self._masker.feed(await self._next() or b"")
            if self._trailers is not None:
                data += self._masker.finish()
            self._queue(part.trim(data) if part else data)

    async def _compressed(self, coding: bytes, allowance: Allowance) -> None:
        """As it came if it is small, prompt and clean. Otherwise unpacked, masked and packed again."""
        unpacker, packer = Unpacker(coding), Packer(coding)
        with allowance.holding() as held:
            await self._gather(held)
            if self._trailers is not None and await self._is_clean(coding, held):
                self._begin()
                for piece in _pieces(held):
                    await self._client.flush()
                    self._queue(piece)
                return
            self.headers = with_header(_without_digests(self.headers), b"Content-Length", None)
            self._begin()
            for piece in _pieces(held):
                await self._repack(piece, unpacker, packer)
        while self._trailers is None:
            await self._repack(await self._next() or b"", unpacker, packer)
        unpacker.finish()
        self._queue(packer.feed(self._masker.finish()) + packer.finish())

    async def _gather(self, held: Held) -> None:
        length = value_of(self.headers, b"content-length")
        kind = (value_of(self.headers, b"content-type") or b"").lower()
        if kind.startswith(b"text/event-stream") or int(length or 0) > limits.MAX_HELD_BODY_BYTES:
            return
        deadline = time.monotonic() + _GATHER_SECONDS
        while self._trailers is None and (length or time.monotonic() < deadline):
            data = await self._next(None if length else limits.QUIET_SECONDS)
            if data is None or not held.add(data):
                return

    async def _is_clean(self, coding: bytes, held: Held) -> bool:
        unpacker, inside, outside = Unpacker(coding), Masker(self._secrets), Masker(self._secrets)
        for piece in _pieces(held):
            outside.feed(piece)  # gzip has room for a name and a comment.
            async for unpacked in _by_turns(unpacker, piece):
                inside.feed(unpacked)
        unpacker.finish()
        inside.finish()
        outside.finish()
        return not (inside.found or outside.found)

    async def _repack(self, data: bytes, unpacker: Unpacker, packer: Packer) -> None:
        async for unpacked in _by_turns(unpacker, data):
            self._queue(packer.feed(self._masker.feed(unpacked)))
            await self._client.flush()

    async def _next(self, patience: float | None = None) -> bytes | None:
        event = await self._server.receive(self._client.flush, patience)
        if isinstance(event, h11.Data):
            self._record.received += len(event.data)
            return event.data
        if isinstance(event, h11.EndOfMessage):
            self._trailers = [each for each in event.headers.raw_items() if each[0].lower() not in FRAMING]
            return b""
        return None

    def _begin(self) -> None:
        self._record.fields["status"] = self._status
        headers = self._secrets.mask_headers(self.headers)
        self._client.queue(h11.Response(status_code=self._status, reason=self._reason, headers=headers))

    def _queue(self, data: bytes) -> None:
        if data:
            self._client.queue(h11.Data(data))


async def _by_turns(unpacker: Unpacker, data: bytes) -> AsyncIterator[bytes]:
    for piece in unpacker.feed(data):
        yield piece
        await asyncio.sleep(0)


def _pieces(held: Held) -> Iterator[bytes]:
    return (bytes(held.data[at : at + _PIECE_BYTES]) for at in range(0, len(held.data), _PIECE_BYTES))


def _without_digests(headers: Headers) -> Headers:
    return [header for header in headers if not header[0].lower().startswith(_DIGESTS)]
