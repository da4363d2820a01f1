"""SQLite overwrites a replaced key in its pages, but its write-ahead log keeps the earlier pages."""

import threading

from django.db import connection

_PATIENCE_MS = 2000
_owed = threading.Event()
_owed.set()  # The last process may have died between a rewrap and its scrub.


def scrub() -> bool:
    """Empties the log. False if a long read or write was in the way; `scrub_if_owed` then tries again."""
    _owed.clear()
    if connection.vendor != "sqlite":
        return True
    emptied = False
    try:
        if not connection.in_atomic_block:
            emptied = _checkpoint()
    finally:
        if not emptied:
            _owed.set()
    return emptied


def scrub_if_owed() -> None:
    if _owed.is_set():
        scrub()


def _checkpoint() -> bool:
    with connection.cursor() as cursor:
        (usual,) = cursor.execute("PRAGMA busy_timeout").fetchone()
        cursor.execute(f"PRAGMA busy_timeout={_PATIENCE_MS}")  # Writers wait while this does.
        try:
            busy, _, _ = cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
        finally:
            cursor.execute(f"PRAGMA busy_timeout={usual}")
    return not busy
