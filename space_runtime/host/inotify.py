"""The kernel's news of changes in folders."""

import os
import struct
from collections.abc import Iterator
from contextlib import suppress

from space_runtime.host import libc

MODIFY, ATTRIB, CLOSE_WRITE = 0x2, 0x4, 0x8
MOVED_FROM, MOVED_TO, CREATE, DELETE = 0x40, 0x80, 0x100, 0x200
UNMOUNTED, OVERFLOW, IGNORED, ADD_TO_MASK = 0x2000, 0x4000, 0x8000, 0x20000000

_HEADER = struct.Struct("iIII")


def start() -> int:
    return libc.call("inotify_init1", os.O_NONBLOCK | os.O_CLOEXEC)


def watch(fd: int, path: str, mask: int) -> int:
    try:
        return libc.call("inotify_add_watch", fd, os.fsencode(path), mask)
    except OSError as error:
        raise OSError(error.errno, os.strerror(error.errno or 0), path) from None


def unwatch(fd: int, number: int) -> None:
    with suppress(OSError):  # Its folder is gone.
        libc.call("inotify_rm_watch", fd, number)


def read(fd: int) -> Iterator[tuple[int, int, bytes]]:
    """Some events, each as its watch, mask and name. Raises BlockingIOError if there are none."""
    data, offset = os.read(fd, 256 * 1024), 0
    while offset < len(data):
        number, mask, _, length = _HEADER.unpack_from(data, offset)
        offset += _HEADER.size + length
        yield number, mask, data[offset - length : offset].rstrip(b"\0")
