"""Freeing what no live snapshot needs, in two phases. docs/storage-format.md argues why it is safe."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass

from space_runtime.store import graph
from space_runtime.store.errors import StoreError
from space_runtime.store.index import Index, Place
from space_runtime.store.packs import PACK_BYTES
from space_runtime.store.reader import Reader
from space_runtime.store.records import Ledger, Records, Sentence
from space_runtime.store.sealing import Kind, parse_address
from space_runtime.store.writer import Writer, writer_of

GRACE_SECONDS = 900
TOLERATED_WASTE = 0.05

# A pack this young is probably about to be recorded. Condemning it would be safe, but wasted work.
_SETTLING_SECONDS = 60
_SHARE_OF_FREE_SPACE = 4
_SMALL_PACK_BYTES = PACK_BYTES // 8
_SMALL_PACKS_WORTH_MERGING = 64


@dataclass
class Collected:
    """`condemned_bytes` wait for a later call, once the grace period is over."""

    deleted_bytes: int = 0
    copied_bytes: int = 0
    condemned_bytes: int = 0


class Collector:
    def __init__(
        self,
        records: Records,
        index: Index,
        live_roots: Callable[[], Iterable[str]],
        grace: float,
        waste: float,
    ) -> None:
        self._records, self._index = records, index
        self._live_roots, self._grace, self._waste = live_roots, grace, waste
        self._result = Collected()
        self._deleted: set[str] = set()

    def run(self) -> Collected:
        records = self._records
        if records.header() is None:
            return self._result
        with records.blobs.exclusive(records.folder):
            ledger = records.ledger()
            self._start_grace(ledger)
            self._index.refresh(records)
            settled = self._settled_packs()
            live = self._delete_ripe(ledger)
            if self._condemn(ledger, settled, live) and self._grace <= 0:
                self._delete_ripe(ledger)
            records.blobs.tidy(records.folder)
            with suppress(StoreError):  # It is only a note, and the disk may be full.
                known = records.inventory().union(records.blobs.names(records.packs))
                records.save_inventory(known - ledger.condemned - self._deleted)
            waiting = ledger.condemned
            places = (place for _, place in self._index.everything())
            self._result.condemned_bytes = sum(place.length for place in places if place.pack in waiting)
        return self._result

    def _settled_packs(self) -> set[str]:
        records, youngest = self._records, min(self._grace, _SETTLING_SECONDS)
        packs = set(records.blobs.names(records.packs)) - self._index.condemned
        writing = records.prune_leases()
        return {
            pack
            for pack in packs
            if writer_of(pack) not in writing
            and (records.blobs.age(f"{records.packs}/{pack}") or 0) >= youngest
        }

    def _mark(self) -> set[bytes]:
        """Raises if anything live is missing: then nobody can tell what else it needed."""
        roots = [parse_address(address) for address in self._live_roots()]
        return graph.reachable(Reader(self._records, self._index), roots, self._kind)

    def _kind(self, address: bytes) -> Kind:
        # A damaged chunk needs nothing else, so it need not stop the marking.
        places = self._index.copies(address)
        return places[0].kind if places else self._index.read(self._records, address)[0]

    def _delete_ripe(self, ledger: Ledger) -> set[bytes]:
        oldest_writer = min(self._records.prune_leases().values(), default=ledger.generation)
        ripe = [
            sentence
            for sentence in ledger.sentences
            if sentence.at is not None
            and time.time() - sentence.at >= self._grace
            and sentence.generation <= oldest_writer
        ]
        # Asked only now, so that it includes whatever was recorded during the grace period.
        live = self._mark()
        if ripe:
            packs = {pack for sentence in ripe for pack in sentence.packs}
            doomed = [(address, place) for address, place in self._index.everything() if place.pack in packs]
            self._evacuate((address for address, _ in doomed if address in live), ledger.condemned)
            for pack in packs:
                self._records.blobs.delete(f"{self._records.packs}/{pack}")
            self._deleted |= packs
            self._result.deleted_bytes += sum(place.length for _, place in doomed)
            ledger.sentences = [sentence for sentence in ledger.sentences if sentence not in ripe]
            self._records.save_ledger(ledger)
            self._index.refresh(self._records)
        return live

    def _condemn(self, ledger: Ledger, settled: set[str], live: set[bytes]) -> bool:
        sizes: Counter[str] = Counter()
        useful: defaultdict[str, dict[bytes, int]] = defaultdict(dict)
        spoilt: set[str] = set()
        irreplaceable: set[str] = set()
        for address, place in self._index.everything():
            if place.pack in settled:
                if self._index.is_damaged(place):
                    lost = address in live and not self._index.places(address)
                    (irreplaceable if lost else spoilt).add(place.pack)
                sizes[place.pack] += place.length
                if address in live and place == self._index.reusable(address):
                    useful[place.pack][address] = place.length
        victims = {
            pack for pack, size in sizes.items() if sum(useful[pack].values()) < size * (1 - self._waste)
        }
        small = {pack for pack, size in sizes.items() if size < _SMALL_PACK_BYTES}
        if len(small) >= _SMALL_PACKS_WORTH_MERGING:
            victims |= small
        # A pack with the only copy of something stays even so: a backup of it would mend that.
        victims = self._affordable((victims | spoilt) - irreplaceable, useful)
        if not victims:
            return False
        packs = sorted(victims)
        self._evacuate((address for pack in packs for address in useful[pack]), ledger.condemned | victims)
        ledger.generation += 1
        ledger.sentences.append(Sentence(ledger.generation, packs))
        self._records.save_ledger(ledger)
        self._start_grace(ledger)
        self._index.refresh(self._records)
        return True

    def _affordable(self, victims: set[str], useful: dict[str, dict[bytes, int]]) -> set[str]:
        """Copying takes room before deleting gives any, so on a full disk the emptiest packs go first."""
        budget, chosen = self._records.blobs.free_bytes() // _SHARE_OF_FREE_SPACE, set()
        for cost, pack in sorted((sum(useful[pack].values()), pack) for pack in victims):
            if (budget := budget - cost) < 0:
                break
            chosen.add(pack)
        return chosen

    def _start_grace(self, ledger: Ledger) -> None:
        if unstamped := [sentence for sentence in ledger.sentences if sentence.at is None]:
            for sentence in unstamped:
                sentence.at = time.time()
            self._records.save_ledger(ledger)

    def _evacuate(self, addresses: Iterable[bytes], leaving: frozenset[str]) -> None:
        """See that each address has a copy that reads correctly in some pack that stays."""

        def stays(address: bytes, place: Place) -> bool:
            return (
                place.pack not in leaving and self._index.read_at(self._records, address, place) is not None
            )

        with Writer(self._records, self._index) as writer:
            for address in dict.fromkeys(addresses):
                if not any(stays(address, place) for place in self._index.places(address)):
                    writer.copy(address, *self._index.read(self._records, address))
            self._result.copied_bytes += writer.commit()
