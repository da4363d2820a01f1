"""A store, and the separately keyed vaults in it."""

import os
import re
import secrets
import threading
from collections.abc import Callable, Iterable
from pathlib import Path

from space_runtime.store import content
from space_runtime.store.blobs import Blobs, FolderBlobs
from space_runtime.store.collector import GRACE_SECONDS, TOLERATED_WASTE, Collected, Collector
from space_runtime.store.errors import StoreError
from space_runtime.store.folders import Folders
from space_runtime.store.index import Index
from space_runtime.store.packs import PACK_NAME
from space_runtime.store.reader import Reader
from space_runtime.store.records import Records, vault_folder
from space_runtime.store.sealing import KEY_BYTES, Guard, Keys
from space_runtime.store.writer import Writer

PUBLIC_NAME = "public"
PUBLIC_KEY = bytes(KEY_BYTES)

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,127}")
_CACHED_INDEXES = 64


class Vault(Reader):
    """Holds the key, so drop it when the work is done. Opening it again is cheap."""

    def __init__(self, records: Records, index: Index) -> None:
        super().__init__(records, index)
        self.records = records
        self.folders = Folders(self)
        self.fingerprint = records.keys.fingerprint

    def writer(self, *, keep_free: int = 0) -> Writer:
        """It fails rather than leave fewer than `keep_free` bytes on the disk."""
        return Writer(self._records, self._index, keep_free)

    def expect(self, pack: object) -> None:
        """Told of another writer's pack, it need not list them all to find what is in that one."""
        if isinstance(pack, str) and re.fullmatch(PACK_NAME, pack):
            self._index.learn(self._records, pack)

    def stored_bytes(self, *, condemned: bool = True) -> int:
        """The size of its packs, with or without those that wait to be deleted."""
        total = self._records.blobs.total_bytes(self._records.packs)
        if condemned or not total:
            return total
        self._index.refresh(self._records)
        return total - self._index.condemned_bytes()

    def address_of(self, pieces: Iterable[content.Piece], average: int) -> bytes:
        """The address that `Writer.put_pieces` would give, without storing anything."""
        keys = self._records.keys
        return content.store(keys.address, pieces, average=average, seed=keys.chunker_seed)[0]

    def collect(
        self,
        live_roots: Callable[[], Iterable[str]],
        *,
        grace: float = GRACE_SECONDS,
        tolerated_waste: float = TOLERATED_WASTE,
    ) -> Collected:
        """Free what the addresses from `live_roots` (manifests, trees or files) don't need.

        One call condemns packs, and a call at least `grace` seconds later deletes them. `live_roots` must
        read the records afresh, as of one instant. A grace of 0 does both at once, and is safe only while
        no commit is waiting to be recorded. A pack stays if at most `tolerated_waste` of it is dead.
        """
        return Collector(self._records, self._index, live_roots, grace, tolerated_waste).run()


class Store:
    def __init__(self, blobs: Blobs) -> None:
        self.blobs = blobs
        self._lock = threading.Lock()
        self._indexes: dict[tuple[str, bytes], Index] = {}

    def vault(self, name: str, key: bytes, guard: Guard | None = None) -> Vault:
        """A vault comes into being with its first write; from then on another key raises WrongKey.

        `guard` is called before each object is sealed or opened, so it can end work that is under way.
        """
        if _checked(name) == PUBLIC_NAME and key != PUBLIC_KEY:
            raise StoreError(f"The vault name {PUBLIC_NAME} is reserved.")
        records = Records(self.blobs, name, Keys(name, key, guard))
        exists = name == PUBLIC_NAME or records.header() is not None
        slot = name, records.keys.fingerprint
        with self._lock:
            index = self._indexes.pop(slot, None)
            if index is None or (index.era.header and not exists):
                index = Index()
            self._indexes[slot] = index
            if len(self._indexes) > _CACHED_INDEXES:
                del self._indexes[next(iter(self._indexes))]
        return Vault(records, index)

    def vault_names(self) -> list[str]:
        return self.blobs.names(vault_folder(""))

    def public_vault(self) -> Vault:
        return self.vault(PUBLIC_NAME, PUBLIC_KEY)

    def destroy_vault(self, name: str) -> None:
        """Remove every byte of a vault. Safe to repeat; a writer in flight fails."""
        if _checked(name) == PUBLIC_NAME:
            raise StoreError("The public vault can't be destroyed.")
        self.blobs.delete(f"{vault_folder(name)}/header")
        self.blobs.delete_folder(vault_folder(name))
        self.forget(name)

    def forget(self, name: str) -> None:
        """Drop its cached index, which holds addresses and sizes but no key or content."""
        with self._lock:
            self._indexes = {slot: index for slot, index in self._indexes.items() if slot[0] != name}

    def import_public(self, other: "Store") -> None:
        """Take in all of another store's public vault, by hard links where possible. Safe to repeat."""
        ours, theirs = self.public_vault().records, other.public_vault().records
        condemned = ours.ledger().condemned
        present = set(ours.blobs.names(ours.packs)) - condemned
        for pack in set(theirs.blobs.names(theirs.packs)) - present:
            if ours.header() is None:
                ours.create()
            name = f"{secrets.token_hex(16)}-0" if pack in condemned else pack
            ours.blobs.adopt(f"{ours.packs}/{name}", theirs.blobs, f"{theirs.packs}/{pack}")


def open_store(location: str | os.PathLike[str]) -> Store:
    """Keep the result: it caches the vaults' indexes. The folder is made on the first write."""
    return Store(FolderBlobs(Path(location)))


def _checked(name: str) -> str:
    if not _NAME.fullmatch(name):
        raise StoreError("A vault's name is 1 to 128 letters, digits, dots, dashes and underscores.")
    return name
