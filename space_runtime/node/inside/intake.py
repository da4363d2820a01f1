"""Turning a guest's steps into a stored layer. Whatever it sends, the result is a layer that can be restored.

The guest names no address, and says nothing of the template: whiteouts are worked out here.
"""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from space_runtime.host.identity import SANDBOX_IDS
from space_runtime.store import Writer, content
from space_runtime.store.entries import Entry, EntryType, Xattrs
from space_runtime.store.folders import Folders
from space_runtime.store.sealing import parse_address
from space_runtime.wire import Message
from space_runtime.wire.steps import MAX_LINE_BYTES, MAX_XATTR_BYTES, PIECE_BYTES, raw

MAX_DEPTH = 100_000
# What a layer's names and attributes may take of a node's memory: some two million plain names.
MAX_WEIGHT = 600 * 2**20

_KINDS = {"pipe": EntryType.FIFO, "socket": EntryType.SOCKET}
_PAGE = 4096
# These are ext4's.
_MAX_NAME, _MAX_TARGET, _MAX_FILE_BYTES = 255, 4095, 2**44 - _PAGE
_MAX_NANOSECONDS = 2**40 * 10**9
# What a name counts as against the bytes allowed: no less than the node needs to remember it.
_NAME_COST = 256
_NOBODY = 65534
_EDITS_AT_ONCE = 10_000


class BadListing(Exception):
    pass


@dataclass
class _Open:
    """A folder that the guest is in."""

    name: bytes
    entry: Entry
    stored: bytes | None
    # The template's folder, if it shows through.
    below: bytes | None
    edits: dict[bytes, Entry | None] = field(default_factory=dict)


class Intake:
    """Blocks. `receive` gives the next bytes, or none at the end."""

    def __init__(
        self, writer: Writer, template: Folders, receive: Callable[[], bytes], most_bytes: int, weight: int
    ) -> None:
        self.weight = weight
        self._writer, self._folders, self._template = writer, Folders(writer), template
        self._receive, self._room = receive, most_bytes
        self._waiting = bytearray()
        self._open: list[_Open] = []
        self._groups: dict[bytes, Entry] = {}
        self._step: Message = {}

    def run(self, template: str, since: str | None) -> str:
        try:
            self._advance()
            if self._step["do"] == "end" and since:
                return since
            if self._step["do"] != "enter":
                raise BadListing("It did not begin with the root folder.")
            stored = self._folders.root(parse_address(since)).data if since else None
            below = self._template.root(parse_address(template)).data
            self._open.append(_Open(b"", self._entry(EntryType.FOLDER), stored or None, below))
            self._advance()
            while (root := self._take_step()) is None:
                pass
            return self._writer.put_tree(root)
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
            raise BadListing("A step in it is malformed.") from None

    def _take_step(self) -> Entry | None:
        """Returns the root once the guest has left it."""
        kind, here = self._step["do"], self._open[-1]
        if kind == "leave":
            self._store(self._open.pop())
            left = here.entry._replace(data=here.stored or b"")
            if not self._open:
                return left
            self.weight -= _weight_of(here.name, here.entry)
            self._set(here.name, left)
            self._advance()
            return None
        name = _name(self._step["name"])
        if kind == "file":
            entry = self._entry(EntryType.FILE)
            address, size = self._writer.put_pieces(self._pieces(), content.FILE_CHUNK)
            self._set_linked(name, entry._replace(data=address, size=size))
            return None
        if kind == "enter":
            self._enter(here, name)
        elif kind == "gone":
            self._set(name, Entry(EntryType.WHITEOUT) if self._template.find(here.below, name) else None)
        elif kind == "twin":
            self._set(name, self._groups[bytes.fromhex(self._step["group"])])
        elif kind == "link":
            if not 0 < len(target := raw(self._step["target"])) <= _MAX_TARGET or b"\0" in target:
                raise ValueError
            self._set_linked(name, self._entry(EntryType.SYMLINK)._replace(data=target, size=len(target)))
        else:
            self._set_linked(name, self._entry(_KINDS[kind]))
        self._advance()
        return None

    def _enter(self, here: _Open, name: bytes) -> None:
        if len(self._open) > MAX_DEPTH:
            raise BadListing(f"Its folders are more than {MAX_DEPTH:,} deep.")
        known = here.edits[name] if name in here.edits else self._folders.find(here.stored, name)
        lower = self._template.find(here.below, name)
        below = lower.data if lower and lower.type == EntryType.FOLDER else None
        if known and known.type == EntryType.FOLDER:
            stored, opaque = known.data or None, known.opaque
        else:
            stored, opaque = None, bool(known and below)
        entry = self._entry(EntryType.FOLDER)._replace(opaque=opaque)
        self._bear(name, entry)
        self._open.append(_Open(name, entry, stored, None if opaque else below))

    def _set(self, name: bytes, entry: Entry | None) -> None:
        here = self._open[-1]
        self._bear(name, entry)
        here.edits[name] = entry
        if len(here.edits) >= _EDITS_AT_ONCE:
            self._store(here)

    def _bear(self, name: bytes, entry: Entry | None) -> None:
        self.weight += _weight_of(name, entry)
        if self.weight > MAX_WEIGHT:
            raise BadListing("It has more than two million names, or too many extended attributes.")

    def _store(self, folder: _Open) -> None:
        if folder.edits or folder.stored is None:
            folder.stored, folder.edits = self._writer.put_folder(folder.edits, folder.stored), {}

    def _set_linked(self, name: bytes, entry: Entry) -> None:
        self._set(name, self._groups.setdefault(entry.link_group, entry) if entry.link_group else entry)

    def _pieces(self) -> Iterator[content.Piece]:
        offset = 0
        while (kind := self._advance()) in ("data", "hole"):
            if offset % _PAGE:
                raise ValueError
            most = min(PIECE_BYTES, _MAX_FILE_BYTES - offset) if kind == "data" else _MAX_FILE_BYTES - offset
            offset += (size := _number(self._step["size"], 1, most))
            yield self._take(size) if kind == "data" else size

    def _entry(self, kind: EntryType) -> Entry:
        step = self._step
        uid, gid = (_number(step[key], 0, 2**32) for key in ("uid", "gid"))
        # No other backend has larger ids or farther times, and the rest of such a file should still be saved.
        owner = (each if each < SANDBOX_IDS else _NOBODY for each in (uid, gid))
        mtime_ns = max(-_MAX_NANOSECONDS, min(_number(step["mtime_ns"], -(2**94), 2**94), _MAX_NANOSECONDS))
        mode = _number(step["mode"], 0, 0o7777)
        if len(group := b"" if kind == EntryType.FOLDER else bytes.fromhex(step["group"])) not in (0, 16):
            raise ValueError
        xattrs = _xattrs(step["xattrs"]) if kind in (EntryType.FILE, EntryType.FOLDER) else ()
        return Entry(kind, mode, next(owner), next(owner), mtime_ns, link_group=group, xattrs=xattrs)

    def _advance(self) -> str:
        looked = 0
        while (end := self._waiting.find(b"\n", looked, MAX_LINE_BYTES)) < 0:
            if (looked := len(self._waiting)) >= MAX_LINE_BYTES:
                raise ValueError
            self._more()
        self._room -= _NAME_COST
        self._step = json.loads(self._take(end + 1))
        return str(self._step["do"])

    def _take(self, size: int) -> bytes:
        if (room := self._room - size) < 0:
            raise BadListing("It is far larger than the session's disk.")
        while len(self._waiting) < size:
            self._more()
        taken, self._room = bytes(self._waiting[:size]), room
        del self._waiting[:size]
        return taken

    def _more(self) -> None:
        if not (data := self._receive()):
            raise BadListing("It ended early.")
        self._waiting += data


def weigh(folders: Folders, tree: str) -> int:
    """Stops counting past the limit."""
    weight, waiting = 0, [folders.root(parse_address(tree))]
    while waiting and weight <= MAX_WEIGHT:
        for name, entry in folders.entries(waiting.pop().data or None):
            weight += _weight_of(name, entry)
            if entry.type == EntryType.FOLDER:
                waiting.append(entry)
    return weight


def _weight_of(name: bytes, entry: Entry | None) -> int:
    held = sum(_NAME_COST + len(key) + len(value) for key, value in entry.xattrs) if entry else 0
    return (
        _NAME_COST + len(name) + held + (len(entry.data) if entry and entry.type == EntryType.SYMLINK else 0)
    )


def _name(said: str) -> bytes:
    name = raw(said)
    if not 0 < len(name) <= _MAX_NAME or name in (b".", b"..") or b"/" in name or b"\0" in name:
        raise ValueError
    return name


def _number(value: Any, least: int, most: int) -> int:
    if type(value) is not int or not least <= value <= most:
        raise ValueError
    return value


def _xattrs(said: dict[str, str]) -> Xattrs:
    found = tuple(sorted((raw(name), bytes.fromhex(value)) for name, value in said.items()))
    for name, value in found:
        ours = name.startswith(b"user.") and not name.startswith(b"user.overlay.")
        if not (ours and 5 < len(name) <= _MAX_NAME and b"\0" not in name and len(value) <= 65536):
            raise ValueError
    if sum(len(name) + len(value) for name, value in found) > MAX_XATTR_BYTES:
        raise ValueError
    return found
