"""Pseudo-terminals."""

import fcntl
import os
import struct
import termios
from contextlib import suppress

from space_runtime.wire import Message

MAX_CELLS_PER_SIDE = 1000

_IUTF8 = 0o40000


def open_pty(size: tuple[int, int], uid: int) -> tuple[int, int]:
    """Its master and its slave."""
    master, slave = os.openpty()
    set_size(master, *size)
    attributes = termios.tcgetattr(slave)
    attributes[0] |= _IUTF8
    termios.tcsetattr(slave, termios.TCSANOW, attributes)
    with suppress(OSError):
        os.fchown(slave, uid, uid)
    return master, slave


def set_size(master: int, cols: int, rows: int) -> None:
    fcntl.ioctl(master, termios.TIOCSWINSZ, struct.pack("HHHH", rows, cols, 0, 0))


def size_in(request: Message, default: tuple[int, int] = (80, 24)) -> tuple[int, int]:
    cols, rows = request.get("cols"), request.get("rows")
    if isinstance(cols, int) and isinstance(rows, int):
        return min(max(cols, 2), MAX_CELLS_PER_SIDE), min(max(rows, 1), MAX_CELLS_PER_SIDE)
    return default
