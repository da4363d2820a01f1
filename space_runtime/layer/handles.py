"""Reaching into a hostile folder: by handle, one name at a time, never through a link."""

import contextlib
import ctypes
import errno
import os
import stat
from collections.abc import Iterator

from space_runtime.host import libc

FOLDER_FLAGS = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
TMPFS, OVERLAYFS = 0x01021994, 0x794C7630

# What a name gives when it was removed or replaced between two calls.
VANISHED = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP)


@contextlib.contextmanager
def closing(handle: int) -> Iterator[int]:
    try:
        yield handle
    finally:
        os.close(handle)


def open_folder(parent: int, name: bytes) -> int | None:
    try:
        return os.open(name, FOLDER_FLAGS, dir_fd=parent)
    except OSError as error:
        if error.errno in VANISHED:
            return None
        raise


def open_regular(folder: int, name: bytes) -> int | None:
    """None unless the name is a regular file. Merely opening a FIFO or a device has effects."""
    try:
        pinned = os.open(name, os.O_PATH | os.O_NOFOLLOW, dir_fd=folder)
    except FileNotFoundError:
        return None
    try:
        return os.open(path_of(pinned), os.O_RDONLY) if stat.S_ISREG(os.fstat(pinned).st_mode) else None
    finally:
        os.close(pinned)


def names_in(folder: int) -> list[bytes]:
    return [os.fsencode(name) for name in os.listdir(folder)]


def path_of(handle: int) -> str:
    return f"/proc/self/fd/{handle}"


def identity(handle: int) -> tuple[int, int]:
    status = os.fstat(handle)
    return status.st_dev, status.st_ino


def file_system(path: os.PathLike[str] | str) -> int:
    status = (ctypes.c_long * 32)()
    libc.call("statfs", os.fsencode(path), status)
    return int(status[0])
