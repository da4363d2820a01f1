"""Files that a sandbox can change without any event: those that it holds open or has mapped."""

import contextlib
import os
import stat
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from space_runtime.host import libc
from space_runtime.layer import handles

_DELETED = b" (deleted)"
_ANONYMOUS = (b"/memfd:", b"/dev/zero", b"/SYSV", b"/[", b"/anon_hugepage")


class OpenFile(NamedTuple):
    """Through an overlay, a file from the template keeps its old number, so the path matters too."""

    inode: int
    path: bytes | None


@dataclass(frozen=True)
class InUse:
    """`complete` is False if some process could not be inspected."""

    writing: frozenset[OpenFile] = frozenset()
    mapped: frozenset[OpenFile] = frozenset()
    deleted_bytes: int = 0
    complete: bool = True


def in_use_by(pids: Iterable[int], *, count_deleted: bool = True) -> InUse:
    """`pids` are all of a sandbox's processes, as the host numbers them. Counting takes most of the time."""
    writing: set[OpenFile] = set()
    mapped: set[OpenFile] = set()
    deleted: dict[int, int] = {}
    complete, first = True, 0
    for pid in pids:
        try:
            thread, maps = _live_thread(pid)
            mapped.update(_mappings(f"/proc/{thread}", maps))
            # All of gVisor's processes share its kernel's open files, which may be thousands.
            if first and libc.share_open_files(first, thread):
                continue
            for file, size, writable in _open_files(thread, count_deleted):
                if size is not None:
                    deleted[file.inode] = size
                elif writable:
                    writing.add(file)
            first = first or thread
        except (FileNotFoundError, ProcessLookupError):
            continue
        except PermissionError:
            complete = False
    return InUse(frozenset(writing), frozenset(mapped), sum(deleted.values()), complete)


def _live_thread(pid: int) -> tuple[int, bytes]:
    """A process whose first thread has ended shows nothing under its own number."""
    for thread in (pid, *map(int, os.listdir(f"/proc/{pid}/task"))):
        with (
            contextlib.suppress(FileNotFoundError, ProcessLookupError),
            open(f"/proc/{thread}/maps", "rb") as file,
        ):
            if maps := file.read():
                return thread, maps
    raise ProcessLookupError


def _mappings(process: str, maps: bytes) -> Iterator[OpenFile]:
    for line in maps.split(b"\n"):
        fields = line.split(maxsplit=5)
        if len(fields) < 6 or not fields[1].endswith(b"s") or not fields[5].startswith(b"/"):
            continue
        span, rights, _, _, inode, path = fields
        if path.endswith(_DELETED) and path.startswith(_ANONYMOUS):
            continue
        if b"w" in rights or _could_become_writable(process, span):
            yield OpenFile(int(inode), None if path.endswith(_DELETED) else path.replace(b"\\012", b"\n"))


def _could_become_writable(process: str, span: bytes) -> bool:
    """mprotect can make it so without a fault, if its file was opened for writing."""
    start, end = (int(address, 16) for address in span.split(b"-"))
    try:
        return bool(os.lstat(f"{process}/map_files/{start:x}-{end:x}").st_mode & stat.S_IWUSR)
    except OSError:
        return True


def _open_files(thread: int, read_only_too: bool) -> Iterator[tuple[OpenFile, int | None, bool]]:
    """Each regular file, the space that it takes if it has no name left, and whether it is writable."""
    with handles.closing(os.open(f"/proc/{thread}/fd", os.O_RDONLY | os.O_DIRECTORY)) as table:
        for number in os.listdir(table):
            try:
                writable = bool(os.lstat(number, dir_fd=table).st_mode & stat.S_IWUSR)
                if not (writable or read_only_too):
                    continue
                status = os.stat(number, dir_fd=table)
                if not stat.S_ISREG(status.st_mode):
                    continue
                if status.st_nlink:
                    yield OpenFile(status.st_ino, _path(table, number) if writable else None), None, writable
                elif handles.file_system(f"/proc/{thread}/fd/{number}") == handles.OVERLAYFS:
                    yield OpenFile(status.st_ino, None), status.st_blocks * 512, False
            except PermissionError:
                raise
            except OSError:
                continue


def _path(table: int, number: str) -> bytes | None:
    with contextlib.suppress(OSError):  # Too long to be told.
        path = os.readlink(number.encode(), dir_fd=table)
        return None if path.endswith(_DELETED) else path
    return None
