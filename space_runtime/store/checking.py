"""Verifying a vault: each pack is read once, and each object's needs are followed once."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

from space_runtime.store import graph
from space_runtime.store.entries import Entry, EntryType
from space_runtime.store.errors import CorruptData, StoreError
from space_runtime.store.files import join
from space_runtime.store.folders import Page
from space_runtime.store.index import Index
from space_runtime.store.packs import read_rows
from space_runtime.store.records import Damage, Records
from space_runtime.store.sealing import Kind, parse_address
from space_runtime.store.vaults import Vault

# The cause of harm when no readable pack lists an object. Any other cause is a pack's name.
MISSING = ""

Causes = frozenset[str]
# Told how many packs have been read, and of how many.
Progress = Callable[[int, int], None]

_SOUND: Causes = frozenset()


@dataclass
class Findings:
    packs: int = 0
    objects: int = 0
    bytes: int = 0
    # What is wrong with each pack that holds damaged objects, and with each whose contents are unknown.
    damaged: dict[str, str] = field(default_factory=dict)
    unreadable: dict[str, str] = field(default_factory=dict)
    # Packs that were once seen, and that the collector did not delete. Only told if something is missed.
    missing: list[str] = field(default_factory=list)
    # Why writers could not be told of the damage.
    unmarked: str | None = None


class Check:
    """Safe beside readers, writers and the collector. After `run`, ask what an address suffers from."""

    def __init__(self, vault: Vault) -> None:
        self.findings = Findings()
        self._records: Records = vault.records
        # An index of its own, so that nothing is taken on trust from an earlier look.
        self._index = Index()
        self._read: set[str] = set()
        self._damage: Damage = {}
        self._causes: dict[bytes, Causes] = {}
        self._distinct: dict[Causes, Causes] = {_SOUND: _SOUND}

    def run(self, roots: Callable[[], Iterable[str]], progress: Progress = lambda *_: None) -> Findings:
        """`roots` reads the records afresh. Raises if the vault's header or ledger can't be read."""
        records = self._records
        self._read_new_packs(progress)
        exists = bool(self._read) or records.header() is not None
        # The collector waits from here on, so all that is recorded by now stays where it is.
        with records.blobs.exclusive(records.folder) if exists else contextlib.nullcontext():
            wanted = [parse_address(address) for address in roots()]
            present = self._read_new_packs(progress)
            if present and records.header() is None:
                raise CorruptData(f"The header of vault {records.name} is missing.")
            self._forget_all_but(present)
            self._index.refresh(records)
            self._index.distrust(self._damage)
            for root in wanted:
                self._follow(root)
            if exists:
                self._take_note(present)
        return self.findings

    def causes(self, address: str) -> Causes:
        """Empty if all that it needs is sound. For a root, or anything that a readable root needs."""
        return self._causes.get(parse_address(address), _SOUND)

    def harmed_paths(self, tree: str, cause: str) -> Iterator[str]:
        """The files that `cause` harms, and with a final slash the folders that it makes unreadable."""
        waiting: list[tuple[bytes, tuple[bytes, ...], bool]] = [(parse_address(tree), (), True)]
        while waiting:
            address, trail, is_folder = waiting.pop()
            if cause not in self._causes.get(address, _SOUND):
                continue
            if not is_folder:
                yield join(trail)
                continue
            try:
                kind, data = self._index.read(self._records, address)
            except StoreError:
                yield join(trail).rstrip("/") + "/"
                continue
            if kind == Kind.TREE:
                waiting.append((Entry.decode(data).data, trail, True))
                continue
            page = Page.decode(data)
            for name, value in zip(page.names[::-1], page.values[::-1], strict=True):
                if page.level:
                    waiting.append((value, trail, True))
                elif (entry := Entry.decode(value)).address:
                    waiting.append((entry.data, (*trail, name), entry.type == EntryType.FOLDER))

    def _read_new_packs(self, progress: Progress) -> set[str]:
        present = set(self._records.blobs.names(self._records.packs))
        new = sorted(present - self._read)
        total = len(self._read) + len(new)
        for pack in new:
            try:
                self._read_pack(pack)
            except StoreError as error:
                said = "its index is damaged" if isinstance(error, CorruptData) else str(error)
                self.findings.unreadable[pack], self._damage[pack] = said, None
            self._read.add(pack)
            progress(len(self._read), total)
        return present

    def _read_pack(self, pack: str) -> None:
        records, found = self._records, self.findings
        name = f"{records.packs}/{pack}"
        rows = list(read_rows(records.blobs, records.keys, name))
        if (whole := records.blobs.get(name)) is None:
            return  # The collector has just deleted it.
        offsets = [
            row.offset
            for row in rows
            if records.keys.verified(Kind(row.kind), row.address, whole[row.offset : row.offset + row.length])
            is None
        ]
        found.packs += 1
        found.objects += len(rows)
        found.bytes += len(whole)
        if offsets:
            cut = "it is cut short, and " if len(whole) < rows[-1].offset + rows[-1].length else ""
            found.damaged[pack] = f"{cut}{len(offsets):,} of its {len(rows):,} objects can't be read"
            self._damage[pack] = offsets

    def _forget_all_but(self, present: set[str]) -> None:
        for pack in self._damage.keys() - present:
            del self._damage[pack]
            self.findings.damaged.pop(pack, None)
            self.findings.unreadable.pop(pack, None)

    def _follow(self, root: bytes) -> None:
        """Depth first, and with a stack, since a sandbox chooses the depth."""
        causes = self._causes
        waiting: list[tuple[bytes, list[bytes] | None]] = [(root, None)]
        while waiting:
            address, needs = waiting.pop()
            if needs is not None:
                found = _SOUND.union(*(causes[need] for need in needs))
                causes[address] = self._distinct.setdefault(found, found)
            elif address not in causes:
                if (needs := self._needs(address)) is None:
                    found = frozenset(place.pack for place in self._index.copies(address))
                    causes[address] = found or frozenset([MISSING])
                else:
                    waiting.append((address, needs))
                    waiting += [(need, None) for need in needs if need not in causes]

    def _needs(self, address: bytes) -> list[bytes] | None:
        """None if it has no sound copy."""
        for place in self._index.places(address):
            if place.kind == Kind.CHUNK:
                return []
            if (data := self._index.read_at(self._records, address, place)) is not None:
                return graph.references(place.kind, data)
            self.findings.damaged.setdefault(place.pack, "it was damaged during the check")
        return None

    def _take_note(self, present: set[str]) -> None:
        records = self._records
        if any(MISSING in causes for causes in self._causes.values()):
            self.findings.missing = sorted(records.inventory() - present - self._index.condemned)
        try:
            records.save_damage(self._damage)
            records.save_inventory(present.union(self.findings.missing))
        except StoreError as error:
            self.findings.unmarked = str(error) if self._damage else None
