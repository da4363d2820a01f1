"""Compressed replies, unpacked in small pieces so that they can be searched."""

import zlib
from collections.abc import Iterator

from space_runtime.node.gateway import limits
from space_runtime.node.gateway.refusals import Headers, unmaskable
from space_runtime.node.gateway.requests import Request, tokens

# Not zstd or Brotli, whose decoders hold megabytes for each reply that a server keeps open.
_KNOWN = (b"gzip", b"x-gzip", b"deflate")
# Servers say all of these of a body that isn't compressed.
_PLAIN = (b"identity", b"none", b"binary", b"utf-8", b"utf8", b"aws-chunked")
_PIECE_BYTES = 256 * 1024
_GZIP = zlib.MAX_WBITS | 16


def accept_only_known(request: Request) -> None:
    offers = tokens(request.headers, b"accept-encoding")
    known = [offer for offer in offers if offer.partition(b";")[0].strip() in (*_KNOWN, b"identity")]
    if known != offers:
        request.put(b"Accept-Encoding", b", ".join(known) or b"identity")


def coding_of(headers: Headers) -> bytes | None:
    codings = [coding for coding in tokens(headers, b"content-encoding") if coding not in _PLAIN]
    if len(codings) > 1 or (codings and codings[0] not in _KNOWN):
        raise unmaskable("its Content-Encoding is neither gzip nor deflate")
    return codings[0] if codings else None


class Unpacker:
    def __init__(self, coding: bytes) -> None:
        self._coding = coding
        self._zlib: zlib._Decompress | None = None
        self._first_byte = b""
        self._allowance = limits.FREE_UNPACKED_BYTES

    def feed(self, data: bytes) -> Iterator[bytes]:
        self._allowance += len(data) * limits.MAX_UNPACKED_RATIO
        try:
            for piece in self._unpacked(data):
                self._allowance -= len(piece)
                if self._allowance < 0:
                    raise unmaskable("it unpacks to too much")
                yield piece
        except zlib.error:
            raise unmaskable("its compression is damaged") from None

    def finish(self) -> None:
        if self._zlib or self._first_byte:
            raise unmaskable("its compression is cut short")

    def _unpacked(self, data: bytes) -> Iterator[bytes]:
        data, self._first_byte, more = self._first_byte + data, b"", False
        while data or more:
            if self._zlib is None:
                if len(data) == 1:
                    self._first_byte = data
                    return
                self._zlib = zlib.decompressobj(self._format(data))
            piece = self._zlib.decompress(data, _PIECE_BYTES)
            data, more = self._zlib.unconsumed_tail, len(piece) == _PIECE_BYTES
            if self._zlib.eof:
                data, more, self._zlib = self._zlib.unused_data, False, None
            yield piece

    def _format(self, start: bytes) -> int:
        if self._coding != b"deflate":
            return _GZIP
        has_header = start[0] & 15 == 8 and int.from_bytes(start[:2]) % 31 == 0
        return zlib.MAX_WBITS if has_header else -zlib.MAX_WBITS


class Packer:
    """All that it is fed can be unpacked at once, so that events aren't delayed."""

    def __init__(self, coding: bytes) -> None:
        self._packer = zlib.compressobj(1, wbits=zlib.MAX_WBITS if coding == b"deflate" else _GZIP)

    def feed(self, data: bytes) -> bytes:
        return self._packer.compress(data) + self._packer.flush(zlib.Z_SYNC_FLUSH) if data else b""

    def finish(self) -> bytes:
        return self._packer.flush()
