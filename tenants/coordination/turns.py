"""Being the only one, among all threads of all the portal's processes, to work on something.

A turn ends with its process. So whoever has a session's turn, and finds it between two states, knows that
it was left there by work that was cut short.
"""

import hashlib
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from uuid import UUID
from weakref import WeakValueDictionary

from django.conf import settings

from tenants.errors import Conflict, Unavailable

_FIRST_WAIT_SECONDS = 0.003
_LONGEST_WAIT_SECONDS = 0.1

_locks: WeakValueDictionary[str, threading.RLock] = WeakValueDictionary()
_locks_lock = threading.Lock()


class _Held(threading.local):
    def __init__(self) -> None:
        # For each of this thread's turns in the database: whether it still stands.
        self.turns: dict[str, Callable[[], bool]] = {}


_held = _Held()


@contextmanager
def turn(subject: UUID | str, seconds: float) -> Iterator[bool]:
    """Yields whether the turn came in time. A thread that has it gets it again.

    A bare id is a session's. A node can name any id, so all else has a word in front.
    """
    name, deadline = str(subject), time.monotonic() + seconds
    with _locks_lock:
        lock = _locks.setdefault(name, threading.RLock())
    if not lock.acquire(timeout=seconds):
        yield False
        return
    try:
        if settings.SPACE_ON_POSTGRESQL and name not in _held.turns:
            yield from _among_processes(name, deadline)
        else:
            yield True
    finally:
        lock.release()


def _among_processes(name: str, deadline: float) -> Iterator[bool]:
    from tenants.coordination.locks import line_for  # Loading psycopg would slow a start on SQLite.

    key = int.from_bytes(hashlib.sha256(name.encode()).digest()[:8]) >> 1
    line, wait = line_for(key), _FIRST_WAIT_SECONDS
    while (generation := line.take(key)) is None:
        if time.monotonic() >= deadline:
            yield False
            return
        time.sleep(wait)
        wait = min(1.5 * wait, _LONGEST_WAIT_SECONDS)
    _held.turns[name] = lambda: line.stands(generation)
    try:
        yield True
    finally:
        del _held.turns[name]
        line.release(key, generation)


@contextmanager
def alone(subject: UUID | str, seconds: float = 600) -> Iterator[None]:
    with turn(subject, seconds) as taken:
        if not taken:
            raise Unavailable("An earlier call is still at work on this.", retry_after=2)
        yield


def one_at_a_time(job: Callable[[], None]) -> Callable[[], None]:
    """A call does nothing while another is under way."""

    @wraps(job)
    def run() -> None:
        with turn(f"job {job.__module__}.{job.__name__}", 0) as taken:
            if taken:
                job()

    return run


def require_unbroken() -> None:
    """A process that hung, or lost the database, has lost its turns. Another may have gone on meanwhile."""
    if not all(stands() for stands in _held.turns.values()):
        raise Conflict("The call was cut short. The portal lost touch with its database.", code="interrupted")
