"""The bytes of a file, as chunks and holes under a tree of chunk lists.

Holes and cuts depend on the bytes alone, so equal files get equal addresses however they lay on disk.
"""

import itertools
import os
import struct
from collections.abc import Iterable, Iterator

from pyfastcdc import FastCDC

from space_runtime import sparse
from space_runtime.store.errors import CorruptData
from space_runtime.store.sealing import Kind, Sink, Source

# Bytes, or the length of a run of zeros.
Piece = bytes | int

# Memory changes in scattered pages, where small chunks pay. For files, a smaller index pays more.
MEMORY_CHUNK = 16 * 1024
FILE_CHUNK = 64 * 1024
# Up to this size, a layer's file is one chunk.
SMALL_FILE = FILE_CHUNK // 4

_PAGE = 4096
_SMALLEST_HOLE = 16 * _PAGE
_BLOCK = 2**20
_ZERO_PAGE = bytes(_PAGE)
_HOLE = bytes(32)
_ROW = struct.Struct(">Q32s")
_FINE_ROWS, _AVERAGE_ROWS, _MOST_ROWS = 8, 64, 512


def file_pieces(handle: int) -> Iterator[Piece]:
    """A regular file from its start, up to the size that it has now. Holes are not read."""
    return sparse.pieces(handle, os.fstat(handle).st_size, _BLOCK, _SMALLEST_HOLE)


def fine_bytes_of(image_bytes: int) -> int:
    """How much of a memory image is cut into chunks of about a page.

    Interpreters, whose every step writes here and there, lie at its start; bulk data comes later.
    In a small image, so many chunks would slow each restore by more than they save.
    """
    return 64 * 2**20 if image_bytes > 32 * 2**20 else 0


def store(
    put: Sink, pieces: Iterable[Piece], *, average: int, seed: int, fine_bytes: int = 0
) -> tuple[bytes, int]:
    """Returns the address and the size. Every piece but the last must be whole pages."""
    lists = _ListBuilder(put)
    chunker: FastCDC | None = None
    rest = b""
    for piece in itertools.chain(_find_holes(pieces), [0]):
        more_follows = isinstance(piece, bytes)
        if isinstance(piece, bytes):
            rest += piece
            if len(rest) < _BLOCK:
                continue
        chunks = _cut_finely(rest, fine_bytes, seed) if fine_bytes > 0 else []
        rest = rest[sum(map(len, chunks)) :]
        if len(rest) > average // 4:
            chunker = chunker or FastCDC(average, seed=seed)
            chunks += (bytes(chunk.data) for chunk in chunker.cut_buf(rest))
        elif rest:
            chunks.append(rest)
        rest = chunks.pop() if more_follows else b""
        for chunk in chunks:
            lists.average_rows = _FINE_ROWS if fine_bytes > 0 else _AVERAGE_ROWS
            lists.add(0, len(chunk), put(Kind.CHUNK, chunk))
            fine_bytes -= len(chunk)
        if isinstance(piece, int) and piece:
            lists.add(0, piece, _HOLE)
    return lists.finish()


def _cut_finely(data: bytes, most: int, seed: int) -> list[bytes]:
    chunker = FastCDC(_PAGE, min_size=_PAGE // 2, max_size=4 * _PAGE, normalized_chunking=2, seed=seed)
    return [bytes(chunk.data) for chunk in chunker.cut_buf(data) if chunk.offset < most]


def _find_holes(pieces: Iterable[Piece]) -> Iterator[Piece]:
    zeros = 0
    for piece in pieces:
        for run in _zero_runs(piece) if isinstance(piece, bytes) else [piece]:
            if isinstance(run, int):
                zeros += run
                continue
            if zeros:
                yield zeros if zeros >= _SMALLEST_HOLE else bytes(zeros)
                zeros = 0
            yield run
    if zeros:
        yield zeros if zeros >= _SMALLEST_HOLE else bytes(zeros)


def _zero_runs(data: bytes, first_page: int = _PAGE) -> Iterator[Piece]:
    """Split into runs of pages that are all zeros and runs of pages that aren't."""
    edges = [0, *range(first_page, len(data), _PAGE), len(data)] if data else []
    start, zeros = 0, False
    for low, high in itertools.pairwise(edges):
        if data.startswith(_ZERO_PAGE[: high - low], low) != zeros:
            if low > start:
                yield low - start if zeros else data[start:low]
            start, zeros = low, not zeros
    if data:
        yield len(data) - start if zeros else data[start:]


class _ListBuilder:
    def __init__(self, put: Sink) -> None:
        self._put = put
        self.average_rows = _AVERAGE_ROWS
        self._levels: list[list[tuple[int, bytes]]] = [[]]

    def add(self, level: int, size: int, address: bytes) -> None:
        if level == len(self._levels):
            self._levels.append([])
        rows = self._levels[level]
        rows.append((size, address))
        at_cut = address[0] % self.average_rows == 0 and address != _HOLE and len(rows) > 1
        if at_cut or len(rows) == _MOST_ROWS:
            self._close(level)

    def finish(self) -> tuple[bytes, int]:
        for level, rows in enumerate(self._levels):
            if rows is self._levels[-1] and len(rows) == 1 and rows[0][1] != _HOLE:
                return rows[0][1], rows[0][0]
            if rows:
                self._close(level)
        return self._put(Kind.CHUNK, b""), 0

    def _close(self, level: int) -> None:
        rows = self._levels[level]
        size = sum(length for length, _ in rows)
        address = self._put(Kind.CHUNK_LIST, b"".join(_ROW.pack(*row) for row in rows))
        rows.clear()
        self.add(level + 1, size, address)


def rows(chunk_list: bytes) -> list[tuple[int, bytes | None]]:
    """The size and address of each child. A hole has no address."""
    if len(chunk_list) % _ROW.size or len(chunk_list) > _MOST_ROWS * _ROW.size:
        raise CorruptData("A stored list of chunks is malformed.")
    return [(size, None if child == _HOLE else child) for size, child in _ROW.iter_unpack(chunk_list) if size]


def listed(chunk_list: bytes) -> list[bytes]:
    return [address for _, address in rows(chunk_list) if address]


def read_pieces(source: Source, address: bytes, offset: int = 0) -> Iterator[Piece]:
    kind, data = source.load(address, Kind.CHUNK, Kind.CHUNK_LIST)
    if kind == Kind.CHUNK:
        if offset < len(data):
            yield data[offset:]
        return
    for size, child in rows(data):
        if offset < size:
            yield from read_pieces(source, child, offset) if child else [size - offset]
        offset = max(0, offset - size)


def filled(pieces: Iterable[Piece]) -> Iterator[bytes]:
    for piece in pieces:
        if isinstance(piece, bytes):
            yield piece
        else:
            yield from (bytes(min(_BLOCK, piece - done)) for done in range(0, piece, _BLOCK))


def write_sparsely(pieces: Iterable[Piece], handle: int) -> int:
    """Replace a regular file's content, leaving a hole for each page of zeros. Returns the size."""
    if os.fstat(handle).st_size:  # Truncating an empty file would make ext4 flush it on close.
        os.ftruncate(handle, 0)
    offset = end_of_data = 0
    for piece in pieces:
        for run in _zero_runs(piece, _PAGE - offset % _PAGE) if isinstance(piece, bytes) else [piece]:
            if isinstance(run, int):
                offset += run
                continue
            view = memoryview(run)
            while view:
                written = os.pwrite(handle, view, offset)
                view, offset = view[written:], offset + written
            end_of_data = offset
    if offset > end_of_data:
        os.ftruncate(handle, offset)
    return offset
