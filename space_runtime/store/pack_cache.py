"""Reads packs in blocks. An object is a few KiB, and a request for each would make a restore crawl."""

import threading
import time
from collections import OrderedDict
from collections.abc import Callable

# Takes a name, an offset and a length, as `Blobs.get` does.
Fetch = Callable[[str, int, int | None], bytes | None]

_BLOCK_BYTES = 2**20
# A pack's index nearly always fits, so learning what a pack holds costs one small request.
_HEAD_BYTES = 2**16
_MOST_BYTES = 128 * 2**20
# Packs never change, but a damaged one may be put back from a backup.
_KEPT_SECONDS = 60


class PackCache:
    """It holds only sealed bytes."""

    def __init__(self, fetch: Fetch) -> None:
        self._fetch = fetch
        self._lock = threading.Lock()
        self._blocks: OrderedDict[tuple[str, int, int], tuple[float, bytes]] = OrderedDict()
        self._bytes = 0

    def get(self, name: str, offset: int, length: int | None) -> bytes | None:
        if length is None or length >= _BLOCK_BYTES or "/packs/" not in name:
            return self._fetch(name, offset, length)
        size = _HEAD_BYTES if offset + length <= _HEAD_BYTES else _BLOCK_BYTES
        first, found = offset - offset % size, b""
        for start in range(first, offset + length, size):
            if (block := self._block(name, start, size)) is None:
                return None
            found += block[max(offset - start, 0) : offset + length - start]
        return found

    def forget(self, prefix: str) -> None:
        with self._lock:
            for slot in [slot for slot in self._blocks if slot[0].startswith(prefix)]:
                self._drop(slot)

    def _block(self, name: str, start: int, size: int) -> bytes | None:
        slot, now = (name, start, size), time.monotonic()
        with self._lock:
            if (kept := self._blocks.get(slot)) and now < kept[0]:
                self._blocks.move_to_end(slot)
                return kept[1]
        if (block := self._fetch(name, start, size)) is None:
            return None
        with self._lock:
            self._drop(slot)
            self._blocks[slot] = now + _KEPT_SECONDS, block
            self._bytes += len(block)
            while self._bytes > _MOST_BYTES or next(iter(self._blocks.values()))[0] < now:
                self._drop(next(iter(self._blocks)))
        return block

    def _drop(self, slot: tuple[str, int, int]) -> None:
        self._bytes -= len(self._blocks.pop(slot, (0, b""))[1])
