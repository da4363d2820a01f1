"""Adding to a vault, safely beside other writers and a collector."""

import contextlib
import os
import secrets
import threading
import time
from collections import deque
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Self

from space_runtime.store import content, graph
from space_runtime.store.compressing import Compressed, Compressing
from space_runtime.store.entries import Entry
from space_runtime.store.errors import CorruptData, StoreError
from space_runtime.store.folders import Folders
from space_runtime.store.index import Era, Index
from space_runtime.store.manifest import Manifest
from space_runtime.store.packs import PACK_BYTES, PackDraft
from space_runtime.store.reader import Reader
from space_runtime.store.records import Records
from space_runtime.store.sealing import Kind, parse_address

_RENEW_SECONDS = 30


@dataclass
class Receipt:
    """Says when a writer's addresses were last known to be whole. It holds no key, so it can be kept."""

    era: Era | None = None


class Writer(Reader):
    """Nothing that it returns is durable until `commit`. It can read what it has not committed yet."""

    def __init__(self, records: Records, index: Index, keep_free: int = 0) -> None:
        super().__init__(records, index)
        self._keep_free = keep_free
        self.receipt = Receipt()
        self._keys = records.keys
        self._id = secrets.token_hex(16)
        self._lock = threading.RLock()
        self._era = index.refresh_to_write(records)
        self._folders = Folders(self)
        self._draft = PackDraft()
        self._compressing = Compressing()
        # Compressed, and not yet in the draft. What a failure leaves here is sealed by the next call.
        self._unsealed: deque[Compressed] = deque()
        self._roots: set[bytes] = set()
        self._packs = self._added = 0
        self.last_pack: str | None = None
        self._leased = False
        self._renewed_at = time.monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock, contextlib.suppress(StoreError):  # A lease also ends by itself.
            self._draft, self._compressing, self._unsealed = PackDraft(), Compressing(), deque()
            if self._leased and self._records.header() == self._era.header:
                self._records.save_lease(self._id, None)
            self._leased = False

    def put_bytes(self, data: bytes) -> str:
        blocks = (bytes(data[start : start + PACK_BYTES]) for start in range(0, len(data), PACK_BYTES))
        return self.put_pieces(blocks, content.MEMORY_CHUNK)[0].hex()

    def put_file(self, handle: int) -> str:
        """The whole of an open regular file. This moves its offset."""
        fine_bytes = content.fine_bytes_of(os.fstat(handle).st_size)
        return self.put_pieces(content.file_pieces(handle), content.MEMORY_CHUNK, fine_bytes)[0].hex()

    def put_pieces(
        self, pieces: Iterable[content.Piece], average: int, fine_bytes: int = 0
    ) -> tuple[bytes, int]:
        seed = self._keys.chunker_seed
        address, size = content.store(self._put, pieces, average=average, seed=seed, fine_bytes=fine_bytes)
        return self._root(address), size

    def put_layer_file(self, handle: int, size: int) -> tuple[bytes, int]:
        """An open file of a layer, whose size was just looked at. Returns its address and what was read."""
        if size > content.SMALL_FILE:
            return self.put_pieces(content.file_pieces(handle), content.FILE_CHUNK)
        data = os.pread(handle, size, 0)
        return self._root(self._put(Kind.CHUNK, data)), len(data)

    def put_folder(self, edits: Mapping[bytes, Entry | None], base: bytes | None = None) -> bytes:
        """The folder `base` with some entries set, or removed by None."""
        return self._root(self._folders.edit(self._put, self._keys.rank, base, edits))

    def put_tree(self, root: Entry) -> str:
        return self._root(self._put(Kind.TREE, root.encode())).hex()

    def put_manifest(self, manifest: Manifest) -> str:
        for address in manifest.references():
            if address not in self._roots:
                self._secure([address])
        return self._root(self._put(Kind.MANIFEST, manifest.encode())).hex()

    def keep(self, address: str, receipt: Receipt | None = None) -> bool:
        """Make an address from an earlier writer safe to build on. False means: store its data again.

        That data may never have been committed, or may have been collected since. With the earlier
        writer's receipt this costs nothing unless a collection came between.
        """
        root = parse_address(address)
        self._seal_all()
        # Asked of each file after a failed save, so a miss must not list the packs again.
        if root not in self._draft.objects and not self._index.places(root):
            return False
        try:
            if root not in self._roots and (receipt is None or receipt.era != self._era):
                self._secure([root])
        except CorruptData:
            return False
        self._root(root)
        return True

    def commit(self) -> int:
        """Make all that was put durable, and return the bytes added to the store.

        Record the addresses within the collector's grace period, or they may be collected.
        """
        with self._lock:
            self._seal_all()
            self._flush()
            while (era := self._index.refresh(self._records, only_if_collected=True)) != self._era:
                self._check_vault(era.header)
                self._secure(self._roots)
                self._flush()
                self._era = era._replace(header=era.header or self._era.header)
            self.receipt.era = self._era
            added, self._added = self._added, 0
            return added

    def copy(self, address: bytes, kind: Kind, data: bytes, frame: bytes | None = None) -> None:
        """Add an object to this writer's packs, whether or not the vault has it already."""
        sealed = self._keys.seal(kind, address, data, frame)
        with self._lock:
            self.receipt.era = None
            self._draft.add(address, kind, sealed)
            if self._draft.size >= PACK_BYTES:
                self._renew_lease(now=not self._leased)
                self._flush()

    def _put(self, kind: Kind, data: bytes) -> bytes:
        address = self._keys.address(kind, data)
        with self._lock:
            self._renew_lease()
            if address in self._draft.objects or address in self._compressing.objects:
                return address
            if self._index.can_reuse(address):
                return address
            if not 0 < len(data) <= PACK_BYTES:
                self.copy(address, kind, data)
            else:
                self.receipt.era = None
                if done := self._compressing.add(address, kind, data):
                    self._seal(done)
                if not self._leased and self._draft.size + self._compressing.size >= PACK_BYTES:
                    self._renew_lease(now=True)
        return address

    def _seal(self, done: list[Compressed]) -> None:
        self._unsealed += done
        while self._unsealed:
            self.copy(*self._unsealed[0])
            self._unsealed.popleft()

    def _seal_all(self) -> None:
        with self._lock:
            self._seal(self._compressing.drain())

    def _read(self, address: bytes) -> tuple[Kind, bytes]:
        with self._lock:
            if waiting := self._compressing.objects.get(address):
                return waiting
            drafted = self._draft.objects.get(address)
        if drafted is None:
            return super()._read(address)
        return drafted[0], self._keys.unseal(drafted[0], address, drafted[1])

    def _root(self, address: bytes) -> bytes:
        with self._lock:
            self._roots.add(address)
        return address

    def _secure(self, roots: Iterable[bytes]) -> None:
        """Copy whatever `roots` need out of condemned packs. Raises if any of it is gone."""
        with self._lock:
            self._seal_all()
            graph.reachable(self, roots, self._secure_one)

    def _secure_one(self, address: bytes) -> Kind:
        self._renew_lease()
        if drafted := self._draft.objects.get(address):
            return drafted[0]
        if place := self._index.reusable(address):
            return place.kind
        kind, data = self._read(address)
        self.copy(address, kind, data)
        return kind

    def _renew_lease(self, *, now: bool = False) -> None:
        # A brief writer needs no lease: the grace period covers it, and its commit checks.
        if now or time.monotonic() - self._renewed_at > _RENEW_SECONDS:
            self._create_vault()
            self._records.save_lease(self._id, self._era.generation)
            self._leased, self._renewed_at = True, time.monotonic()

    def _flush(self) -> None:
        if not self._draft.objects:
            return
        if self._keep_free and self._records.blobs.free_bytes() - self._draft.size < self._keep_free:
            raise StoreError("The disk is too full: what is left is kept for pausing sessions.")
        self._create_vault()
        pack = f"{self._id}-{self._packs}"
        self._packs += 1
        parts = self._draft.encode(self._keys)
        self._records.blobs.put(f"{self._records.packs}/{pack}", *parts)
        self._index.learn(self._records, pack)
        self._added, self.last_pack = self._added + sum(map(len, parts)), pack
        self._draft = PackDraft()

    def _create_vault(self) -> None:
        if self._era.header is None:
            self._records.create()
            self._era = self._era._replace(header=self._records.header())
        self._check_vault(self._records.header())

    def _check_vault(self, header: bytes | None) -> None:
        if self._era.header not in (None, header):
            raise StoreError(f"Vault {self.name} was destroyed while it was being written.")


def writer_of(pack: str) -> str:
    return pack.partition("-")[0]
