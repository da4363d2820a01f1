"""Frames on a byte stream, made so that a reader can find its place again after a restore."""

import re
import struct
from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

from space_runtime.wire.errors import ProtocolError

MAX_PAYLOAD = 256 * 1024

_START = 0xB1
_FINISH = b"\xe1"
_ZEROS = re.compile(b"\0+")
_HEADER = struct.Struct(">BBII")

# A snapshot or a crash can leave a reader in the middle of a frame. These zeros complete any such
# frame with a wrong last byte, so it is dropped; those left over are skipped.
PADDING = bytes(_HEADER.size + MAX_PAYLOAD + 1)


class Kind(IntEnum):
    OPEN = 1
    DATA = 2
    MESSAGE = 3
    END = 4
    CLOSE = 5
    CREDIT = 6
    SYNC = 7


class Frame(NamedTuple):
    kind: Kind
    stream: int
    payload: bytes = b""

    def encode(self) -> bytes:
        return _HEADER.pack(_START, self.kind, self.stream, len(self.payload)) + self.payload + _FINISH


class Decoder:
    """Turns bytes, cut anywhere, into frames. Between calls it holds less than one frame."""

    def __init__(self) -> None:
        self._buffer = bytearray()

    def feed(self, data: bytes) -> Iterator[Frame]:
        self._buffer += data
        while True:
            if zeros := _ZEROS.match(self._buffer):
                del self._buffer[: zeros.end()]
            if len(self._buffer) < _HEADER.size:
                return
            start, kind, stream, length = _HEADER.unpack_from(self._buffer)
            if start != _START:
                raise ProtocolError("Bytes arrived outside a frame.")
            if length > MAX_PAYLOAD:
                raise ProtocolError(f"A frame announced {length} bytes; the limit is {MAX_PAYLOAD}.")
            end = _HEADER.size + length
            if len(self._buffer) <= end:
                return
            payload, last = bytes(self._buffer[_HEADER.size : end]), self._buffer[end]
            del self._buffer[: end + 1]
            if last == 0:
                continue
            if last != _FINISH[0] or not Kind.OPEN <= kind <= Kind.SYNC:
                raise ProtocolError("A frame is malformed.")
            yield Frame(Kind(kind), stream, payload)
