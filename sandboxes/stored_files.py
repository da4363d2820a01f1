"""Files as they were saved, in the same shapes as a guest gives them."""

import posixpath
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from dataclasses import dataclass

from sandboxes.replies import Entry, moment
from sandboxes.vaults import reading
from space_runtime.store import FileInfo, Files, PathError

HOME = "/home/user"

# Mounted over the layer. What is in them lives only in a sandbox's memory.
_NOT_STORED = {"tmp", "dev", "proc", "sys", ".space"}
_OWNERS = {0: "root", 1000: "user"}


@dataclass(frozen=True)
class Download:
    entry: Entry
    chunks: AsyncIterator[bytes] | Iterator[bytes]


@dataclass(frozen=True)
class Listing:
    entries: list[Entry]
    # Ask for the entries after the last one's name.
    more: bool


def absolute(path: str) -> str:
    """`..` is left alone, since what it means depends on the symlinks before it."""
    if path == "~" or path.startswith("~/"):
        return HOME + path[1:]
    return posixpath.join(HOME, path)


def _entry(info: FileInfo) -> Entry:
    owner = _OWNERS.get(info.uid, str(info.uid))
    mode = info.mode & 0o7777
    return Entry(
        info.name, info.path, info.type, info.size, mode, moment(info.modified_at), owner, info.target
    )


def stat(files: Files, path: str) -> Entry:
    with reading():
        return _entry(files.stat(absolute(path), follow=False))


def list_folder(files: Files, path: str, *, after: str | None = None, limit: int = 100) -> Listing:
    with reading():
        found = files.list(absolute(path), after=after, limit=limit + 1)
    return Listing([_entry(info) for info in found[:limit]], more=len(found) > limit)


def read(files: Files, path: str) -> Download:
    with reading():
        return Download(_entry(files.stat(absolute(path))), files.read(absolute(path)))


def knows(files: Files, path: str) -> bool:
    """Whether the store can answer for this path, which may lead into /tmp or the like."""
    path = absolute(path)
    if _is_mounted(posixpath.normpath(path)):
        return False
    with reading():
        while True:
            with suppress(PathError):
                return not _is_mounted(files.stat(path).path)
            with suppress(PathError):
                # A link to nothing that is stored.
                files.stat(path, follow=False)
                return False
            path = posixpath.dirname(path)


def _is_mounted(path: str) -> bool:
    return path.lstrip("/").partition("/")[0] in _NOT_STORED
