"""Files that a sandbox can change without any event: those that it holds open or has mapped."""

import contextlib
import os
import stat
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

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
    complete = True
    for pid in pids:
        try:
            process, maps = _live_thread(pid)
            mapped.update(_mappings(process, maps))
            for file, size, writable in _open_files(process, count_deleted):
                if size is not None:
                    deleted[file.inode] = size
                elif writable:
                    writing.add(file)
        except (FileNotFoundError, ProcessLookupError):
            continue
        except PermissionError:
            complete = False
    return InUse(frozenset(writing), frozenset(mapped), sum(deleted.values()), complete)


def _live_thread(pid: int) -> tuple[str, bytes]:
    """A process whose first thread has ended shows nothing under its own number."""
    for thread in (pid, *map(int, os.listdir(f"/proc/{pid}/task"))):
        with (
            contextlib.suppress(FileNotFoundError, ProcessLookupError),
            open(f"/proc/{thread}/maps", "rb") as file,
        ):
            if maps := file.read():
                return f"/proc/{thread}", maps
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


def _open_files(process: str, read_only_too: bool) -> Iterator[tuple[OpenFile, int | None, bool]]:
    """Each regular file, the space that it takes if it has no name left, and whether it is writable."""
    for number in os.listdir(f"{process}/fd"):
        link = f"{process}/fd/{number}"
        try:
            if not (read_only_too or os.lstat(link).st_mode & stat.S_IWUSR):
                continue
            status = os.stat(link)
            if not stat.S_ISREG(status.st_mode):
                continue
            if status.st_nlink:
                writable = bool(os.lstat(link).st_mode & stat.S_IWUSR)
                yield OpenFile(status.st_ino, _path(link) if writable else None), None, writable
            elif handles.file_system(link) == handles.OVERLAYFS:
                yield OpenFile(status.st_ino, None), status.st_blocks * 512, False
        except PermissionError:
            raise
        except OSError:
            continue


def _path(link: str) -> bytes | None:
    with contextlib.suppress(OSError):  # Too long to be told.
        path = os.readlink(os.fsencode(link))
        return None if path.endswith(_DELETED) else path
    return None
