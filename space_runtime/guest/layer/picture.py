"""What the guest last saw of the session's files, and which of that the node has not been told."""

import errno
import os
from collections.abc import Iterator
from typing import NamedTuple

FOLDER_FLAGS = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
_NAMES_IN_A_PATH = 15


class Seen(NamedTuple):
    """Anything but a folder."""

    mode: int
    number: int
    links: int
    size: int
    mtime_ns: int
    ctime_ns: int
    # 0 for the template's own files.
    blocks: int


class Folder:
    __slots__ = ("changed", "children", "gone", "name", "opaque", "original", "parent", "stamp", "unsent")

    def __init__(self, parent: "Folder | None", name: bytes, *, opaque: bool) -> None:
        self.parent, self.name = parent, name
        # Nothing of the template shows through it.
        self.opaque = opaque
        self.stamp: tuple[int, ...] = ()
        self.children: dict[bytes, Folder | Seen] = {}
        self.original: frozenset[bytes] = frozenset()
        # Names that differ from the template, those that the node hasn't heard of, and those whose
        # earlier entry it has to drop first.
        self.changed: set[bytes] = set()
        self.unsent: set[bytes] = set()
        self.gone: set[bytes] = set()

    def mark(self, name: bytes) -> None:
        folder = self
        while True:
            folder.changed.add(name)
            known = name in folder.unsent
            folder.unsent.add(name)
            if known or not folder.parent:
                return
            folder, name = folder.parent, folder.name

    def open(self, root: int) -> int | None:
        """None if it is no longer there."""
        names, folder = [], self
        while folder.parent:
            names.append(folder.name)
            folder = folder.parent
        names = [b".", *reversed(names)]
        handle = os.dup(root)
        for start in range(0, len(names), _NAMES_IN_A_PATH):
            above = handle
            try:
                handle = os.open(
                    b"/".join(names[start : start + _NAMES_IN_A_PATH]), FOLDER_FLAGS, dir_fd=above
                )
            except OSError as error:
                if is_vanished(error):
                    return None
                raise
            finally:
                os.close(above)
        return handle

    def and_below(self, *, only_changed: bool = False) -> Iterator["Folder"]:
        waiting = [self]
        while waiting:
            yield (folder := waiting.pop())
            names = folder.changed if only_changed else folder.children
            waiting += (node for name in names if isinstance(node := folder.children.get(name), Folder))

    def mark_everything(self) -> None:
        """The node is to be told all that differs from the template."""
        for folder in self.and_below(only_changed=True):
            folder.unsent = set(folder.changed)
            nodes = ((name, folder.children.get(name)) for name in folder.changed)
            folder.gone = {name for name, node in nodes if isinstance(node, Folder) and node.opaque}

    def mark_nothing(self) -> None:
        for folder in self.and_below(only_changed=True):
            folder.unsent, folder.gone = set(), set()


def is_vanished(error: OSError) -> bool:
    """The name was removed or replaced between two calls."""
    return isinstance(error, FileNotFoundError | NotADirectoryError) or error.errno == errno.ELOOP
