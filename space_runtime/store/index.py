"""Where each object of a vault lies. It outlives the orders that use it, so it holds no key."""

import itertools
import math
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import NamedTuple

from space_runtime.store.errors import CorruptData, MissingData
from space_runtime.store.packs import Row, read_rows
from space_runtime.store.records import Damage, Ledger, Records
from space_runtime.store.sealing import Kind

_LOW_32 = 2**32 - 1
_READ_ATTEMPTS = 4
_LISTING_SECONDS = 60
_READERS = 8
_PACKS_IN_HAND = 128

# Numbers packs and losses. One count for the process keeps the eras of two indexes apart.
_serials = itertools.count()


class Era(NamedTuple):
    """While this stays the same, nothing that was safe to reuse has been condemned or lost."""

    header: bytes | None
    generation: int
    last_loss: int


class Place(NamedTuple):
    pack: str
    kind: Kind
    offset: int
    length: int


class Index:
    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._numbers: dict[str, int] = {}
        self._names: dict[int, str] = {}
        self._object_bytes: dict[str, int] = {}
        # A place is squeezed into one integer, because there can be millions.
        self._first: dict[bytes, int] = {}
        self._copies: dict[bytes, list[int]] = {}
        self._damaged_places: set[Place] = set()
        self._damaged_packs: set[str] = set()
        self._reported: dict[str, frozenset[int] | None] = {}
        self._ledger = Ledger()
        self._listed_at = -math.inf
        self.condemned: frozenset[str] = frozenset()
        self.era = Era(None, 0, next(_serials))

    def refresh(self, records: Records, *, only_if_collected: bool = False) -> Era:
        with self._lock:
            # The ledger comes first: a pack leaves it only after it has left the listing.
            header, ledger = records.header(), records.ledger()
            self.distrust(records.damage())
            if only_if_collected and (header, ledger) == (self.era.header, self._ledger):
                return self.era
            listed, self._listed_at = set(records.blobs.names(records.packs)), time.monotonic()
            if gone := self._numbers.keys() - listed:
                self._forget(gone)
                if not gone <= self.condemned:
                    self._note_loss()
            self._damaged_packs &= listed
            self._learn_all(records, sorted(listed - self._numbers.keys()))
            self._ledger, self.condemned = ledger, ledger.condemned
            self.era = self.era._replace(header=header, generation=ledger.generation)
            return self.era

    def refresh_to_write(self, records: Records) -> Era:
        """A distant listing is dear. Not knowing of another writer's pack costs only a duplicate."""
        lately = records.blobs.distant and time.monotonic() - self._listed_at < _LISTING_SECONDS
        return self.refresh(records, only_if_collected=lately)

    def distrust(self, damage: Damage) -> None:
        """Take on what a check found, in place of what the one before it found."""
        reported = {pack: None if found is None else frozenset(found) for pack, found in damage.items()}
        with self._lock:
            if reported != self._reported:
                self._reported = reported
                self._note_loss()

    def learn(self, records: Records, pack: str) -> None:
        with self._lock:
            if pack not in self._numbers:
                self._take_in(pack, _rows_of(records, pack))

    def _learn_all(self, records: Records, packs: list[str]) -> None:
        if len(packs) < _READERS:
            for pack in packs:
                self.learn(records, pack)
            return
        # In a bucket, each pack costs a round trip.
        with ThreadPoolExecutor(_READERS) as readers:
            for start in range(0, len(packs), _PACKS_IN_HAND):
                batch = packs[start : start + _PACKS_IN_HAND]
                reads = [readers.submit(copy_context().run, _rows_of, records, pack) for pack in batch]
                for pack, read in zip(batch, reads, strict=True):
                    self._take_in(pack, read.result())

    def _take_in(self, pack: str, rows: list[Row] | None) -> None:
        if rows is None:
            self._damaged_packs.add(pack)
            return
        number = self._numbers[pack] = next(_serials)
        self._names[number] = pack
        self._object_bytes[pack] = sum(length for *_, length in rows)
        for address, kind, offset, length in rows:
            self._add(address, number << 72 | kind << 64 | offset << 32 | length)

    def places(self, address: bytes) -> list[Place]:
        """Every copy that is not known to be damaged."""
        return [place for place in self.copies(address) if not self.is_damaged(place)]

    def is_damaged(self, place: Place) -> bool:
        offsets = self._reported.get(place.pack, ())
        return offsets is None or place.offset in offsets or place in self._damaged_places

    def copies(self, address: bytes) -> list[Place]:
        with self._lock:
            if (first := self._first.get(address)) is None:
                return []
            return [self._place(code) for code in (first, *self._copies.get(address, ()))]

    def reusable(self, address: bytes) -> Place | None:
        with self._lock:
            return next((place for place in self.places(address) if place.pack not in self.condemned), None)

    def can_reuse(self, address: bytes) -> bool:
        """Asked of every chunk of a save."""
        with self._lock:
            if address not in self._first:
                return False
            all_is_well = not (self.condemned or self._reported or self._damaged_places)
            return all_is_well or self.reusable(address) is not None

    def condemned_bytes(self) -> int:
        with self._lock:
            return sum(self._object_bytes.get(pack, 0) for pack in self.condemned)

    def everything(self) -> Iterator[tuple[bytes, Place]]:
        with self._lock:
            rows = [(address, self._place(code)) for address, code in self._codes()]
        return iter(rows)

    def read(self, records: Records, address: bytes) -> tuple[Kind, bytes]:
        for _ in range(_READ_ATTEMPTS):
            tried = self.places(address)
            for place in tried:
                if (data := self.read_at(records, address, place)) is not None:
                    return place.kind, data
            # Another process may have written or repacked it since the last look.
            self.refresh(records)
            if not set(self.places(address)) - set(tried):
                break
        # A damaged pack may have been put back from a backup since.
        for place in self.copies(address):
            if (data := self.read_at(records, address, place)) is not None:
                self._damaged_places.discard(place)
                return place.kind, data
        with self._lock:
            if (code := self._first.get(address)) is not None:
                raise CorruptData(
                    f"Stored object {address.hex()} in pack {self._place(code).pack} is damaged."
                )
            hint = f" Pack {min(self._damaged_packs)} is unreadable." if self._damaged_packs else ""
        raise MissingData(f"Vault {records.name} holds no object {address.hex()}.{hint}")

    def read_at(self, records: Records, address: bytes, place: Place) -> bytes | None:
        """None if that copy is gone or damaged. A damaged one is not reused, so the next save heals it."""
        sealed = records.blobs.get(f"{records.packs}/{place.pack}", place.offset, place.length)
        if sealed is None:
            return None
        if (data := records.keys.verified(place.kind, address, sealed)) is not None:
            return data
        with self._lock:
            if place not in self._damaged_places:
                self._damaged_places.add(place)
                self._note_loss()
        return None

    def _note_loss(self) -> None:
        self.era = self.era._replace(last_loss=next(_serials))

    def _add(self, address: bytes, code: int) -> None:
        if self._first.setdefault(address, code) != code:
            self._copies.setdefault(address, []).append(code)

    def _codes(self) -> Iterator[tuple[bytes, int]]:
        yield from self._first.items()
        for address, codes in self._copies.items():
            yield from ((address, code) for code in codes)

    def _place(self, code: int) -> Place:
        return Place(self._names[code >> 72], Kind(code >> 64 & 0xFF), code >> 32 & _LOW_32, code & _LOW_32)

    def _forget(self, packs: set[str]) -> None:
        for pack in packs:
            del self._names[self._numbers.pop(pack)], self._object_bytes[pack]
        kept = [(address, code) for address, code in self._codes() if code >> 72 in self._names]
        self._first, self._copies = {}, {}
        for address, code in kept:
            self._add(address, code)
        self._damaged_places = {place for place in self._damaged_places if place.pack not in packs}


def _rows_of(records: Records, pack: str) -> list[Row] | None:
    """None if its index is damaged."""
    try:
        return list(read_rows(records.blobs, records.keys, f"{records.packs}/{pack}"))
    except CorruptData:
        return None
