"""Masks secrets in the websocket messages that a server sends (RFC 6455, section 5.2)."""

from space_runtime.node.gateway.masking import Masker, Secrets
from space_runtime.node.gateway.refusals import unmaskable

_FINAL, _RESERVED, _OPCODE, _MASKED = 0x80, 0x70, 0x0F, 0x80
_LENGTH_BYTES = {126: 2, 127: 8}


class FrameMasker:
    """A message in one frame keeps that frame. One in fragments may be cut at other places."""

    def __init__(self, secrets: Secrets) -> None:
        self._whole, self._fragments = Masker(secrets), Masker(secrets)
        self._unread = b""
        self._first: int | None = None  # The first byte of the frame that is being read.
        self._left = 0
        self._next_opcode = 0

    def feed(self, data: bytes) -> bytes:
        data, at, out = self._unread + data, 0, []
        while True:
            if self._first is None:
                if len(data) - at < 2 or len(data) - at < (size := 2 + _LENGTH_BYTES.get(data[at + 1], 0)):
                    break
                out.append(self._begin(data[at : at + size]))
                at += size
            payload = data[at : at + self._left]
            at += len(payload)
            out.append(self._carry(payload))
            if self._first is not None:
                break
        self._unread = data[at:]
        return b"".join(out)

    def _begin(self, header: bytes) -> bytes:
        if header[0] & _RESERVED or header[1] & _MASKED:
            raise unmaskable("its websocket frames are compressed or scrambled")
        self._first, self._left = header[0], int.from_bytes(header[2:] or header[1:])
        if _is_whole(header[0]):
            return header
        self._next_opcode = header[0] & _OPCODE or self._next_opcode
        return b""

    def _carry(self, payload: bytes) -> bytes:
        first = self._first or 0
        self._left -= len(payload)
        if not self._left:
            self._first = None
        masker = self._whole if _is_whole(first) else self._fragments
        final = 0 if self._left else first & _FINAL
        masked = masker.feed(payload) + (masker.finish() if final else b"")
        if _is_whole(first) or not (masked or final):
            return masked
        opcode, self._next_opcode = self._next_opcode, 0
        return bytes([final | opcode]) + _length(len(masked)) + masked


def _is_whole(first: int) -> bool:
    return bool(first & _FINAL and first & _OPCODE)


def _length(size: int) -> bytes:
    if size < 126:
        return bytes([size])
    return b"\x7e" + size.to_bytes(2) if size < 65536 else b"\x7f" + size.to_bytes(8)
