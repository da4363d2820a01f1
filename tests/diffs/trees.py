"""Stored trees made straight from dictionaries, with no folder on a disk."""

from typing import NamedTuple

from space_runtime.store import Files
from space_runtime.store.entries import Entry, EntryType


class Link(NamedTuple):
    target: bytes


class Mode(NamedTuple):
    mode: int
    data: bytes


def store_tree(vault, files):
    """`files` maps paths to bytes, a Link or a Mode. Returns the tree's address."""
    root, addresses = {}, {}
    for path, value in files.items():
        *folders, name = path.encode(errors="surrogateescape").strip(b"/").split(b"/")
        folder = root
        for each in folders:
            folder = folder.setdefault(each, {})
        folder[name] = value
    with vault.writer() as writer:

        def entry(value):
            if isinstance(value, dict):
                entries = {}
                for name, child in value.items():
                    entries[name] = entry(child)
                return Entry(EntryType.FOLDER, 0o755, data=writer.put_folder(entries))
            if isinstance(value, Link):
                return Entry(EntryType.SYMLINK, 0o777, size=len(value.target), data=value.target)
            mode, data = value if isinstance(value, Mode) else (0o644, value)
            if data not in addresses:
                addresses[data] = bytes.fromhex(writer.put_bytes(data))
            return Entry(EntryType.FILE, mode, size=len(data), data=addresses[data])

        tree = writer.put_tree(entry(root))
        writer.commit()
    return tree


def stored(vault, files):
    return Files(vault, store_tree(vault, files), vault, None)
