"""The bytes of a file, as chunks and holes under a tree of chunk lists.

Holes and cuts depend on the bytes alone, so equal files get equal addresses however they lay on disk.
"""

import errno
import itertools
import os
import struct
from collections.abc import Iterable, Iterator

from pyfastcdc import FastCDC

from space_runtime.store.sealing import Kind, Sink, Source

# Bytes, or the length of a run of zeros.
Piece = bytes | int

# Memory changes in scattered pages, where small chunks pay. For files, a smaller index pays more.
MEMORY_CHUNK = 16 * 1024
FILE_CHUNK = 64 * 1024

_PAGE = 4096
_SMALLEST_HOLE = 16 * _PAGE
_BLOCK = 2**20
_ZERO_PAGE = bytes(_PAGE)
_HOLE = bytes(32)
_ROW = struct.Struct(">Q32s")
_AVERAGE_ROWS, _MOST_ROWS = 64, 512


def file_pieces(handle: int) -> Iterator[Piece]:
    """A regular file from its start, up to the size that it has now. Holes are not read."""
    size, offset = os.fstat(handle).st_size, 0
    while offset < size:
        if size - offset > _SMALLEST_HOLE and (start := _next_data(handle, offset, size)) > offset:
            yield start - offset
            offset = start
            continue
        wanted = min(_BLOCK, size - offset)
        block = os.pread(handle, wanted, offset)
        yield block
        if len(block) < wanted:
            return
        offset += wanted


def _next_data(handle: int, offset: int, size: int) -> int:
    try:
        start = os.lseek(handle, offset, os.SEEK_DATA)
    except OSError as error:
        return size if error.errno == errno.ENXIO else offset
    return min(size, start - start % _PAGE)


def store(put: Sink, pieces: Iterable[Piece], *, average: int, seed: int) -> tuple[bytes, int]:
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
        if len(rest) > average // 4:
            chunker = chunker or FastCDC(average, seed=seed)
            chunks = [bytes(chunk.data) for chunk in chunker.cut_buf(rest)]
        else:
            chunks = [rest] if rest else []
        rest = chunks.pop() if more_follows else b""
        for chunk in chunks:
            lists.add(0, len(chunk), put(Kind.CHUNK, chunk))
        if isinstance(piece, int) and piece:
            lists.add(0, piece, _HOLE)
    return lists.finish()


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
        self._levels: list[list[tuple[int, bytes]]] = [[]]

    def add(self, level: int, size: int, address: bytes) -> None:
        if level == len(self._levels):
            self._levels.append([])
        rows = self._levels[level]
        rows.append((size, address))
        at_cut = address[0] % _AVERAGE_ROWS == 0 and address != _HOLE and len(rows) > 1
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


def listed(chunk_list: bytes) -> list[bytes]:
    return [address for _, address in _ROW.iter_unpack(chunk_list) if address != _HOLE]


def read_pieces(source: Source, address: bytes, offset: int = 0) -> Iterator[Piece]:
    kind, data = source.load(address, Kind.CHUNK, Kind.CHUNK_LIST)
    if kind == Kind.CHUNK:
        if offset < len(data):
            yield data[offset:]
        return
    for size, child in _ROW.iter_unpack(data):
        if offset < size:
            yield from [size - offset] if child == _HOLE else read_pieces(source, child, offset)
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
