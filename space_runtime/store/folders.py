"""A folder: a search tree of pages whose shape depends only on its names.

So equal folders get equal addresses, and editing or comparing huge ones costs only what differs.
"""

import bisect
import struct
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from space_runtime.store.entries import Entry
from space_runtime.store.errors import CorruptData
from space_runtime.store.sealing import Kind, Sink, Source

_ROW = struct.Struct(">HI")
_CACHED_BYTES = 4 * 2**20


class Page(NamedTuple):
    """At level 0 the values are entries. Above it, they are lower pages, each under its last name."""

    level: int
    names: list[bytes]
    values: list[bytes]

    def encode(self) -> bytes:
        rows = zip(self.names, self.values, strict=True)
        return bytes([self.level]) + b"".join(_ROW.pack(len(n), len(v)) + n + v for n, v in rows)

    @classmethod
    def decode(cls, raw: bytes) -> "Page":
        page, offset, previous = cls(raw[0], [], []), 1, b""
        while offset < len(raw):
            name_length, value_length = _ROW.unpack_from(raw, offset)
            value_start = offset + _ROW.size + name_length
            offset = value_start + value_length
            name = raw[value_start - name_length : value_start]
            # Whoever held the key wrote this, and a restore must still stay inside its folder.
            if name <= previous or name in (b".", b"..") or b"/" in name or b"\0" in name:
                raise CorruptData("A stored folder holds an impossible name.")
            page.names.append(previous := name)
            page.values.append(raw[value_start:offset])
        return page


class _Row(NamedTuple):
    name: bytes
    level: int
    value: bytes


class Folders:
    """Reads folders. Wherever an address is asked for, None stands for an empty folder."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._cache: dict[bytes, Page] = {}
        self._cached_bytes = 0

    def root(self, tree: bytes) -> Entry:
        return Entry.decode(self._source.load(tree, Kind.TREE)[1])

    def find(self, folder: bytes | None, name: bytes) -> Entry | None:
        while folder is not None:
            page = self._page(folder)
            position = bisect.bisect_left(page.names, name)
            if position == len(page.names):
                break
            if page.level == 0:
                return Entry.decode(page.values[position]) if page.names[position] == name else None
            folder = page.values[position]
        return None

    def entries(self, folder: bytes | None, start: bytes = b"") -> Iterator[tuple[bytes, Entry]]:
        """In byte order of their names, from `start` on."""
        rows = self._stack(folder, start)
        while rows:
            row = rows.pop()
            if row.level:
                rows += self._stack(row.value, start)
            else:
                yield row.name, Entry.decode(row.value)

    def differing(
        self, folder: bytes | None, other: "Folders", other_folder: bytes | None, start: bytes = b""
    ) -> Iterator[bytes]:
        """The names from `start` on whose entries are not the same in both. Shared pages are not read."""
        if folder == other_folder:
            return
        ours, theirs = self._stack(folder, start), other._stack(other_folder, start)
        while ours or theirs:
            our_level, their_level = (rows[-1].level if rows else -1 for rows in (ours, theirs))
            if ours and theirs and ours[-1] == theirs[-1]:
                del ours[-1], theirs[-1]
            elif our_level > 0 and our_level >= their_level:
                ours += self._stack(ours.pop().value, start)
            elif their_level > 0:
                theirs += other._stack(theirs.pop().value, start)
            else:
                name = min(rows[-1].name for rows in (ours, theirs) if rows)
                for rows in (ours, theirs):
                    if rows and rows[-1].name == name:
                        rows.pop()
                yield name

    def edit(
        self,
        put: Sink,
        rank: Callable[[bytes], int],
        folder: bytes | None,
        edits: Mapping[bytes, Entry | None],
    ) -> bytes:
        """Store the folder with some entries set, or removed by None. Returns its new address."""
        builder = _Builder(put, rank)
        waiting = sorted(edits, reverse=True)
        rows = self._stack(folder, b"")
        while rows or waiting:
            untouched = bool(rows) and not (waiting and waiting[-1] <= rows[-1].name)
            if untouched and builder.takes_whole(rows[-1]):
                builder.add(rows.pop())
            elif rows and rows[-1].level:
                rows += self._stack(rows.pop().value, b"")
            else:
                name = waiting.pop()
                if rows and rows[-1].name == name:
                    rows.pop()
                if (entry := edits[name]) is not None:
                    builder.add(_Row(name, 0, entry.encode()))
        return builder.finish()

    def _stack(self, address: bytes | None, start: bytes) -> list[_Row]:
        """A page's rows from `start` on, the first one last."""
        if address is None:
            return []
        level, names, values = self._page(address)
        positions = range(bisect.bisect_left(names, start), len(names))
        return [_Row(names[position], level, values[position]) for position in reversed(positions)]

    def _page(self, address: bytes) -> Page:
        if (page := self._cache.get(address)) is None:
            raw = self._source.load(address, Kind.FOLDER_PAGE)[1]
            if self._cached_bytes > _CACHED_BYTES:
                self._cache, self._cached_bytes = {}, 0
            page = self._cache[address] = Page.decode(raw)
            self._cached_bytes += len(raw)
        return page


class _Builder:
    def __init__(self, put: Sink, rank: Callable[[bytes], int]) -> None:
        self._put, self._rank = put, rank
        self._open: dict[int, Page] = {}

    def takes_whole(self, row: _Row) -> bool:
        """Would building from single entries make this very page?"""
        if row.level == 0:
            return True
        return all(level >= row.level for level in self._open) and self._rank(row.name) >= row.level

    def add(self, row: _Row) -> None:
        if (page := self._open.get(row.level)) is None:
            page = self._open[row.level] = Page(row.level, [], [])
        page.names.append(row.name)
        page.values.append(row.value)
        if self._rank(row.name) > row.level:
            self._close(row.level)

    def finish(self) -> bytes:
        while self._open:
            page = self._open[min(self._open)]
            if len(self._open) == 1 and page.level and len(page.names) == 1:
                return page.values[0]
            self._close(page.level)
        return self._put(Kind.FOLDER_PAGE, Page(0, [], []).encode())

    def _close(self, level: int) -> None:
        page = self._open.pop(level)
        self.add(_Row(page.names[-1], level + 1, self._put(Kind.FOLDER_PAGE, page.encode())))
