"""Keeps routine work from crowding out requests when a portal has more of it than it can do.

Only a few threads do such work at once. Waiting for a node doesn't count, so slow nodes cost no places.
"""

import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

_AT_ONCE = 4


class _Places:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._free = _AT_ONCE
        self._queue: deque[threading.Event] = deque()

    def take(self, *, first: bool) -> None:
        with self._lock:
            if self._free:
                self._free -= 1
                return
            (self._queue.appendleft if first else self._queue.append)(given := threading.Event())
        given.wait()

    def give_back(self) -> None:
        with self._lock:
            if self._queue:
                self._queue.popleft().set()
            else:
                self._free += 1


_places = _Places()
_this_thread = threading.local()


@contextmanager
def routine() -> Iterator[None]:
    _places.take(first=False)
    _this_thread.has_place = True
    try:
        yield
    finally:
        _this_thread.has_place = False
        _places.give_back()


@contextmanager
def waiting() -> Iterator[None]:
    """Afterwards it goes ahead of those that haven't begun, since it may have a session's turn."""
    if had_place := getattr(_this_thread, "has_place", False):
        _places.give_back()
    try:
        yield
    finally:
        if had_place:
            _places.take(first=True)
