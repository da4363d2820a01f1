"""Reading a whole file, many chunks at a time.

A memory image has thousands of chunks of about a page. Read singly, each costs five system calls, and as
many turns at the interpreter's lock.
"""

from collections.abc import Iterator
from typing import NamedTuple

from space_runtime.store import content
from space_runtime.store.index import Index, Place
from space_runtime.store.records import Records
from space_runtime.store.sealing import Kind, Source

_BATCH_BYTES = 2**19
_BATCH_CHUNKS = 256
# Chunk lists lie between the chunks, and reading past them is quicker than a second read.
_GAP_BYTES = 8 * 1024


class _Chunk(NamedTuple):
    address: bytes
    size: int
    place: Place


class Batching:
    """Whatever is amiss in a batch is left to `source`, which tries other copies and notes the damage."""

    def __init__(self, source: Source, records: Records, index: Index) -> None:
        self._source, self._records, self._index = source, records, index

    def pieces(self, address: bytes) -> Iterator[content.Piece]:
        batch: list[_Chunk] = []
        size = 0
        for item in self._walk(address):
            if isinstance(item, _Chunk):
                batch.append(item)
                size += item.size
                if size < _BATCH_BYTES and len(batch) < _BATCH_CHUNKS:
                    continue
            yield from self._read(batch)
            batch, size = [], 0
            if not isinstance(item, _Chunk):
                yield item
        yield from self._read(batch)

    def _walk(self, address: bytes) -> Iterator[_Chunk | content.Piece]:
        kind, data = self._source.load(address, Kind.CHUNK, Kind.CHUNK_LIST)
        if kind == Kind.CHUNK:
            yield data
            return
        for size, child in content.rows(data):
            if child is None:
                yield size
            elif (places := self._index.places(child)) and _is_small_chunk(places[0], size):
                yield _Chunk(child, size, places[0])
            else:
                yield from self._walk(child)

    def _read(self, batch: list[_Chunk]) -> Iterator[content.Piece]:
        if not batch:
            return
        sealed = [each for run in _runs(batch) for each in self._sealed(run)]
        wanted = [(chunk.address, chunk.size, each) for chunk, each in zip(batch, sealed, strict=True)]
        if (data := self._records.keys.verified_chunks(wanted)) is not None:
            yield data
        else:
            for chunk in batch:
                yield from content.read_pieces(self._source, chunk.address)

    def _sealed(self, run: list[Place]) -> list[bytes]:
        start, end = run[0].offset, run[-1].offset + run[-1].length
        span = self._records.blobs.get(f"{self._records.packs}/{run[0].pack}", start, end - start) or b""
        return [span[place.offset - start : place.offset - start + place.length] for place in run]


def _is_small_chunk(place: Place, size: int) -> bool:
    """Whoever held the key wrote both numbers, and a batch must stay small whatever they say."""
    return place.kind == Kind.CHUNK and size <= _BATCH_BYTES and place.length <= size + _GAP_BYTES


def _runs(batch: list[_Chunk]) -> list[list[Place]]:
    runs = [[batch[0].place]]
    for _, _, place in batch[1:]:
        last = runs[-1][-1]
        if place.pack == last.pack and 0 <= place.offset - last.offset - last.length <= _GAP_BYTES:
            runs[-1].append(place)
        else:
            runs.append([place])
    return runs
