"""Compressing a writer's objects on another core, while it reads the next ones.

A whole batch goes to zstd in one call: threads that took turns for each object would lose what they gain.
"""

from concurrent.futures import Future, ThreadPoolExecutor

import zstandard

from space_runtime.store.sealing import LEVEL, Kind

_BATCH_BYTES = 2**20
# So that tiny objects fill a batch too.
_OBJECT_BYTES = 256

# An object's address, kind, plain text and zstd frame.
Compressed = tuple[bytes, Kind, bytes, bytes | None]


class Compressing:
    """Not thread-safe."""

    def __init__(self) -> None:
        self.objects: dict[bytes, tuple[Kind, bytes]] = {}
        self._batch: list[bytes] = []
        self._batch_bytes = 0
        self._under_way: tuple[list[bytes], Future[list[bytes]]] | None = None

    @property
    def size(self) -> int:
        return self._batch_bytes + (_BATCH_BYTES if self._under_way else 0)

    def add(self, address: bytes, kind: Kind, data: bytes) -> list[Compressed]:
        """Returns earlier objects that are done. `data` must not be empty."""
        self.objects[address] = kind, data
        self._batch.append(address)
        self._batch_bytes += len(data) + _OBJECT_BYTES
        if self._batch_bytes < _BATCH_BYTES:
            return []
        done, thread = self._collect(), ThreadPoolExecutor(1)
        self._under_way = self._batch, thread.submit(_compress, [self.objects[at][1] for at in self._batch])
        thread.shutdown(wait=False)
        self._batch, self._batch_bytes = [], 0
        return done

    def drain(self) -> list[Compressed]:
        """Those of the last batch come without a frame."""
        done = self._collect() + [(address, *self.objects.pop(address), None) for address in self._batch]
        self._batch, self._batch_bytes = [], 0
        return done

    def _collect(self) -> list[Compressed]:
        if not self._under_way:
            return []
        addresses, frames = self._under_way[0], self._under_way[1].result()
        self._under_way = None
        return [(at, *self.objects.pop(at), frame) for at, frame in zip(addresses, frames, strict=True)]


def _compress(batch: list[bytes]) -> list[bytes]:
    frames = zstandard.ZstdCompressor(level=LEVEL).multi_compress_to_buffer(batch)  # type: ignore[arg-type]
    return [frames[number].tobytes() for number in range(len(batch))]
