"""Telling the node what it has not heard of yet."""

import hashlib
import os
import stat
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from space_runtime import sparse
from space_runtime.guest.layer.picture import Folder, is_vanished
from space_runtime.guest.layer.scanner import Scanner
from space_runtime.host import inotify
from space_runtime.wire.steps import MAX_XATTR_BYTES, PIECE_BYTES, line, text

_CLOCK_REALTIME_COARSE = 5
_KINDS = {stat.S_IFREG: "file", stat.S_IFLNK: "link", stat.S_IFIFO: "pipe", stat.S_IFSOCK: "socket"}
# Inode numbers begin anew in each sandbox, and a snapshot's groups of hard links outlive it.
_SALT = os.urandom(16)


class Listing:
    def __init__(self, scanner: Scanner) -> None:
        self._scanner = scanner
        self._groups: set[str] = set()

    def steps(self) -> Iterator[bytes]:
        """It forgets what it has told, so after a failure everything has to be marked again."""
        scanner = self._scanner
        if not (scanner.root.unsent or scanner.root_changed):
            return
        scanner.root_changed = False
        waiting: list[Folder | None] = [scanner.root]
        while waiting:
            if (folder := waiting.pop()) is None:
                yield line("leave")
            elif (handle := folder.open(scanner.source.handle)) is None:
                yield line("gone", name=text(folder.name))
                scanner.drop(parent := folder.parent or folder, folder.name)
                scanner.note(parent, folder.name, inotify.CREATE)
            else:
                try:
                    yield line("enter", name=text(folder.name), **_attributes(os.fstat(handle), handle))
                    waiting.append(None)
                    yield from self._inside(folder, handle, waiting)
                finally:
                    os.close(handle)

    def _inside(self, folder: Folder, handle: int, waiting: list[Folder | None]) -> Iterator[bytes]:
        names, gone, folder.unsent, folder.gone = folder.unsent, folder.gone, set(), set()
        for name in names:
            node = folder.children.get(name)
            if node is None or (isinstance(node, Folder) and name in gone):
                yield line("gone", name=text(name))
            if isinstance(node, Folder):
                waiting.append(node)
            elif node:
                yield from self._entry(folder, handle, name)

    def _entry(self, folder: Folder, parent: int, name: bytes) -> Iterator[bytes]:
        try:
            pinned = os.open(name, os.O_PATH | os.O_NOFOLLOW, dir_fd=parent)
        except OSError as error:
            if not is_vanished(error):
                raise
            yield line("gone", name=text(name))
            self._scanner.note(folder, name, inotify.MODIFY)
            return
        try:
            status = os.fstat(pinned)
            if not (kind := _KINDS.get(stat.S_IFMT(status.st_mode))):
                # A whiteout, or a folder that has just taken its place.
                yield line("gone", name=text(name))
            elif (group := _group_of(status)) in self._groups:
                yield line("twin", name=text(name), group=group)
            elif kind == "file":
                yield from self._file(folder, name, pinned, group)
            else:
                target = text(os.readlink(b"", dir_fd=pinned)) if kind == "link" else ""
                yield line(kind, name=text(name), group=group, target=target, **_attributes(status))
            if kind and group:
                self._groups.add(group)
        finally:
            os.close(pinned)

    def _file(self, folder: Folder, name: bytes, pinned: int, group: str) -> Iterator[bytes]:
        handle = os.open(f"/proc/self/fd/{pinned}", os.O_RDONLY)
        try:
            status = os.fstat(handle)
            if status.st_ctime_ns >= time.clock_gettime_ns(_CLOCK_REALTIME_COARSE):
                # A change within this same tick would leave its times as they are.
                self._scanner.note(folder, name, inotify.MODIFY)
            yield line("file", name=text(name), group=group, **_attributes(status, handle))
            yield from _content(handle, status.st_size)
        finally:
            os.close(handle)


def _group_of(status: os.stat_result) -> str:
    if status.st_nlink < 2:
        return ""
    return hashlib.blake2b(b"%d" % status.st_ino, key=_SALT, digest_size=16).hexdigest()


def _content(handle: int, size: int) -> Iterator[bytes]:
    for piece in sparse.pieces(handle, size, PIECE_BYTES, PIECE_BYTES):
        if isinstance(piece, int):
            yield line("hole", size=piece)
        elif piece:
            yield line("data", size=len(piece)) + piece


def _attributes(status: os.stat_result, handle: int | None = None) -> dict[str, Any]:
    xattrs, room = {}, MAX_XATTR_BYTES
    with suppress(OSError):
        for name in sorted(os.listxattr(handle)) if handle is not None else ():
            if name.startswith("user.") and not name.startswith("user.overlay.") and handle is not None:
                value = os.getxattr(handle, name)
                if (room := room - 4 * len(name) - len(value)) < 0:
                    break
                xattrs[text(os.fsencode(name))] = value.hex()
    owner = {"uid": status.st_uid, "gid": status.st_gid}
    return {"mode": stat.S_IMODE(status.st_mode), **owner, "mtime_ns": status.st_mtime_ns, "xattrs": xattrs}
