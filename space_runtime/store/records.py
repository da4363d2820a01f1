"""A vault's bookkeeping: its header, the collector's ledger, writers' leases and what checks found."""

import json
from dataclasses import asdict, dataclass, field
from typing import Any

from space_runtime.store.blobs import Blobs
from space_runtime.store.errors import CorruptData, WrongKey
from space_runtime.store.sealing import VERSION, Keys, Kind

LEASE_SECONDS = 600

# For each pack, the offsets of its damaged objects, or None for all of them.
Damage = dict[str, list[int] | None]


@dataclass
class Sentence:
    """Packs that were condemned together. `at` is set once every writer can see that."""

    generation: int
    packs: list[str]
    at: float | None = None


@dataclass
class Ledger:
    generation: int = 0
    sentences: list[Sentence] = field(default_factory=list)

    @property
    def condemned(self) -> frozenset[str]:
        return frozenset(pack for sentence in self.sentences for pack in sentence.packs)


def vault_folder(name: str) -> str:
    return f"vaults/{name}"


class Records:
    def __init__(self, blobs: Blobs, name: str, keys: Keys) -> None:
        self.blobs, self.name, self.keys = blobs, name, keys
        self.folder = vault_folder(name)
        self.packs = f"{self.folder}/packs"
        self._leases = f"{self.folder}/leases"

    def header(self) -> bytes | None:
        """Proves the key. It differs each time that a vault is made, and is None until then."""
        record = self.blobs.get(f"{self.folder}/header")
        if record is not None:
            try:
                self.keys.unseal_record(Kind.VAULT_HEADER, record)
            except CorruptData:
                if record[:1] != bytes([VERSION]):
                    raise
                raise WrongKey(
                    f"This key does not open vault {self.name}, or its header is damaged."
                ) from None
        return record

    def create(self) -> None:
        self.blobs.put(f"{self.folder}/header", self.keys.seal_record(Kind.VAULT_HEADER, b""), replace=False)

    def ledger(self) -> Ledger:
        if (record := self.blobs.get(f"{self.folder}/ledger")) is None:
            return Ledger()
        fields = json.loads(self.keys.unseal_record(Kind.LEDGER, record))
        sentences = [Sentence(row["generation"], row["packs"], row["at"]) for row in fields["sentences"]]
        return Ledger(fields["generation"], sentences)

    def save_ledger(self, ledger: Ledger) -> None:
        record = self.keys.seal_record(Kind.LEDGER, json.dumps(asdict(ledger)).encode())
        self.blobs.put(f"{self.folder}/ledger", record)

    def damage(self) -> Damage:
        """What the last check found, so that writers don't build on it."""
        return dict(self._note("damage", Kind.DAMAGE) or {})

    def save_damage(self, damage: Damage) -> None:
        if damage != self.damage():
            self._save_note("damage", Kind.DAMAGE, damage)

    def inventory(self) -> set[str]:
        """The packs that the collector or a check last saw. It serves only to name one that goes missing."""
        return set(self._note("inventory", Kind.INVENTORY) or ())

    def save_inventory(self, packs: set[str]) -> None:
        if packs != self.inventory():
            self._save_note("inventory", Kind.INVENTORY, sorted(packs))

    def _note(self, name: str, kind: Kind) -> Any:
        """A note that is damaged counts as none: the next check writes it anew."""
        record = self.blobs.get(f"{self.folder}/{name}")
        try:
            return record and json.loads(self.keys.unseal_record(kind, record))
        except CorruptData:
            return None

    def _save_note(self, name: str, kind: Kind, value: object) -> None:
        if self.header() is not None:
            self.blobs.put(f"{self.folder}/{name}", self.keys.seal_record(kind, json.dumps(value).encode()))
            if self.header() is None:  # It was destroyed meanwhile, and nothing of it may stay.
                self.blobs.delete_folder(self.folder)

    def save_lease(self, writer: str, generation: int | None) -> None:
        """None ends the lease, since a writer may have no right to delete it."""
        record = self.keys.seal_record(Kind.LEASE, json.dumps({"generation": generation}).encode())
        self.blobs.put(f"{self._leases}/{writer}", record)

    def prune_leases(self) -> dict[str, int]:
        """Delete the leases that are over. Returns the generation at which each other writer began."""
        live = {}
        for writer in self.blobs.names(self._leases):
            name = f"{self._leases}/{writer}"
            generation = None
            if (self.blobs.age(name) or 0) < LEASE_SECONDS and (record := self.blobs.get(name)) is not None:
                generation = self._generation_in(record)
            if generation is None:
                self.blobs.delete(name)
            else:
                live[writer] = generation
        return live

    def _generation_in(self, lease: bytes) -> int | None:
        """One that can't be read protects everything, until it is over."""
        try:
            generation = json.loads(self.keys.unseal_record(Kind.LEASE, lease))["generation"]
            return None if generation is None else int(generation)
        except (CorruptData, ValueError, KeyError, TypeError):
            return 0
