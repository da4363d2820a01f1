"""Keeps routine work from crowding out requests when a portal has more of it than it can do.

Only a few threads do such work at once. Waiting for a node doesn't count, so slow nodes cost no places.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

_AT_ONCE = 4

_changed = threading.Condition()
_working = 0
_this_thread = threading.local()


def _count(step: int) -> None:
    global _working
    with _changed:
        _working += step
        _this_thread.works = step > 0
        if _working < _AT_ONCE:
            _changed.notify()


@contextmanager
def routine() -> Iterator[None]:
    with _changed:
        _changed.wait_for(lambda: _working < _AT_ONCE)
        _count(1)
    try:
        yield
    finally:
        _count(-1)


@contextmanager
def waiting() -> Iterator[None]:
    """It goes on without queueing again, since it may have a session's turn."""
    if was_working := getattr(_this_thread, "works", False):
        _count(-1)
    try:
        yield
    finally:
        if was_working:
            _count(1)
