"""A stored layer as the steps with which a guest lays it over the template."""

from collections.abc import Iterator
from typing import Any

from space_runtime.store import Vault, content
from space_runtime.store.entries import Entry, EntryType
from space_runtime.store.sealing import parse_address
from space_runtime.wire.steps import PIECE_BYTES, line, text

_KINDS = {EntryType.SYMLINK: "link", EntryType.FIFO: "pipe", EntryType.SOCKET: "socket"}


def batches(vault: Vault, tree: str) -> Iterator[bytes]:
    batch = bytearray()
    for step in _steps(vault, tree):
        batch += step
        if len(batch) >= 4 * PIECE_BYTES:
            yield bytes(batch)
            batch.clear()
    yield bytes(batch)


def _steps(vault: Vault, tree: str) -> Iterator[bytes]:
    root = vault.folders.root(parse_address(tree))
    waiting = [iter([(b"", root)])]
    while waiting:
        name, entry = next(waiting[-1], (b"", None))
        if entry is None:
            waiting.pop()
            yield line("leave" if waiting else "end")
            continue
        if entry.type == EntryType.WHITEOUT or (entry.opaque and name):
            yield line("gone", name=text(name))
        if entry.type == EntryType.FOLDER:
            yield line("enter", name=text(name), **_attributes(entry))
            waiting.append(vault.folders.entries(entry.data or None))
        elif entry.type == EntryType.FILE:
            yield line("file", name=text(name), **_attributes(entry))
            for piece in content.read_pieces(vault, entry.data):
                yield (
                    line("hole", size=piece)
                    if isinstance(piece, int)
                    else line("data", size=len(piece)) + piece
                )
        elif entry.type in _KINDS:
            yield line(_KINDS[entry.type], name=text(name), target=text(entry.data), **_attributes(entry))


def _attributes(entry: Entry) -> dict[str, Any]:
    xattrs = {text(name): value.hex() for name, value in entry.xattrs}
    return {
        "group": entry.link_group.hex(),
        "mode": entry.mode,
        "uid": entry.uid,
        "gid": entry.gid,
        "mtime_ns": entry.mtime_ns,
        "xattrs": xattrs,
    }
