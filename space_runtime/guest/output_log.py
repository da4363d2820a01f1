"""The recent output of one command, addressed by byte offset."""

from bisect import bisect_right

STDOUT, STDERR = 1, 2

_PIECE_BYTES = 64 * 1024
# Bounds the bookkeeping when stdout and stderr alternate in tiny pieces.
_MAX_PIECES = 100_000


class OutputLog:
    def __init__(self, capacity: int) -> None:
        self.end = 0
        self._capacity = capacity
        self._starts: list[int] = []
        self._pieces: list[tuple[int, bytearray]] = []

    @property
    def start(self) -> int:
        return self._starts[0] if self._starts else self.end

    def append(self, source: int, data: bytes) -> None:
        last = self._pieces[-1] if self._pieces else None
        if last and last[0] == source and len(last[1]) + len(data) <= _PIECE_BYTES:
            last[1].extend(data)
        else:
            self._starts.append(self.end)
            self._pieces.append((source, bytearray(data)))
        self.end += len(data)
        excess = bisect_right(self._starts, self.end - self._capacity) - 1
        if len(self._pieces) > _MAX_PIECES:
            excess = max(excess, _MAX_PIECES // 10)
        if excess > 0:
            del self._starts[:excess], self._pieces[:excess]

    def read(self, offset: int) -> tuple[int, bytes]:
        """The source and bytes of one piece, from an offset between `start` and `end`."""
        index = bisect_right(self._starts, offset) - 1
        source, piece = self._pieces[index]
        return source, bytes(piece[offset - self._starts[index] :])

    def tail(self, size: int, source: int | None = None) -> bytes:
        """The last `size` bytes, or those among them that came from one source."""
        parts, offset = [], max(self.start, self.end - size)
        while offset < self.end:
            origin, data = self.read(offset)
            offset += len(data)
            if source in (None, origin):
                parts.append(data)
        return b"".join(parts)
