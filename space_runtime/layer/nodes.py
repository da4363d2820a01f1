"""What is remembered about a layer's folders and files, and how to visit them in any depth."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Self

from blake3 import blake3

from space_runtime.layer import handles
from space_runtime.store.entries import Entry, EntryType


class Inode:
    """Anything but a folder, with all its names. A file's `entry` is None until it has been read."""

    __slots__ = ("blocks", "entry", "link_group", "links", "names", "number", "signature")

    def __init__(self, number: int, entry: Entry | None = None) -> None:
        self.number, self.entry = number, entry
        self.signature: tuple[int, ...] = ()
        self.blocks = self.links = 0
        self.names: dict[tuple[Folder, bytes], None] = {}
        self.link_group = b""

    def stored(self) -> Entry | None:
        return (
            self.entry._replace(link_group=self.link_group) if self.entry and self.link_group else self.entry
        )


# These have no identity: overlayfs makes all whiteouts hard links of one inode, and devices are not kept.
WHITEOUT = Inode(0, Entry(EntryType.WHITEOUT))
DEVICE = Inode(0)


class Folder:
    """`address` is how it was last stored, and `edited` the names that have changed since."""

    __slots__ = (
        "address",
        "blocks",
        "children",
        "depth",
        "digest",
        "edited",
        "entry",
        "name",
        "number",
        "parent",
    )

    def __init__(self, parent: "Folder | None", name: bytes, number: int) -> None:
        self.parent, self.name, self.number = parent, name, number
        self.depth: int = parent.depth + 1 if parent else 0
        self.digest: bytes = parent.path_digest(name) if parent else bytes(16)
        self.children: dict[bytes, Folder | Inode] = {}
        self.entry = Entry(EntryType.FOLDER, 0o755)
        self.blocks = 0
        self.address: bytes | None = None
        self.edited: set[bytes] = set()

    def path_digest(self, name: bytes) -> bytes:
        """Stands for a child's whole path, which can be megabytes long."""
        return blake3(self.digest + name).digest(16)

    def stored(self) -> Entry | None:
        return self.entry._replace(data=self.address) if self.address else None


def in_tree_order(folders: Iterable[Folder]) -> list[Folder]:
    """The folders and all their ancestors, depth first, so that a cursor has little way to go."""
    below: dict[Folder | None, list[Folder]] = {}
    seen: set[Folder] = set()
    for start in folders:
        folder: Folder | None = start
        while folder and folder not in seen:
            seen.add(folder)
            below.setdefault(folder.parent, []).append(folder)
            folder = folder.parent
    ordered, waiting = [], below.get(None, [])
    while waiting:
        ordered.append(waiting.pop())
        waiting += below.get(ordered[-1], ())
    return ordered


class Cursor:
    """Moves between folders with two handles, whatever the depth."""

    def __init__(self, root: Path) -> None:
        self._root = os.open(root, os.O_RDONLY | os.O_DIRECTORY)
        self._here = self._root
        self._trail: list[tuple[Folder, tuple[int, int]]] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._move(self._root)
        os.close(self._root)

    def open(self, folder: Folder) -> int | None:
        """A handle that is good until the next call, or None if the folder is no longer at its path."""
        descent = []
        while folder.parent and (
            folder.depth > len(self._trail) or self._trail[folder.depth - 1][0] is not folder
        ):
            descent.append(folder)
            folder = folder.parent
        if not self._climb_to(folder.depth):
            descent += (ancestor for ancestor, _ in reversed(self._trail[: folder.depth]))
            self._trail.clear()
            self._move(self._root)
        for step in reversed(descent):
            if (handle := handles.open_folder(self._here, step.name)) is None:
                return None
            self._move(handle)
            self._trail.append((step, handles.identity(handle)))
        return self._here

    def _climb_to(self, depth: int) -> bool:
        if len(self._trail) - depth >= depth:
            return False
        while len(self._trail) > depth:
            # If the folder was moved meanwhile, `..` is some other place.
            if (handle := handles.open_folder(self._here, b"..")) is None:
                return False
            self._move(handle)
            self._trail.pop()
            if handles.identity(handle) != self._trail[-1][1]:
                return False
        return True

    def _move(self, handle: int) -> None:
        if self._here != self._root:
            os.close(self._here)
        self._here = handle
