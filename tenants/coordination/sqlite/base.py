"""Django's SQLite backend, except that a server keeps the connections that its threads are done with.

A new connection reads the whole schema again, which costs more than most requests.
"""

import sqlite3
import time
from collections import deque
from contextlib import suppress
from typing import Any
from weakref import WeakSet

from django.db.backends.sqlite3 import base

_MOST_KEPT = 16
# Each holds the schema and its compiled statements, so what only a rush needed is let go.
_KEPT_SECONDS = 10

# With the time of its last use, the latest at the right.
_kept: deque[tuple[sqlite3.Connection, float]] | None = None


def keep_connections() -> None:
    """From now on. Other commands close theirs, so that they can move or copy the file."""
    global _kept
    _kept = deque()


def close_unneeded_connections(unused_seconds: float = _KEPT_SECONDS) -> None:
    with suppress(IndexError):  # Other threads take them meanwhile.
        while _kept and len(_kept) > 1 and time.monotonic() - _kept[0][1] >= unused_seconds:
            _kept.popleft()[0].close()


class DatabaseWrapper(base.DatabaseWrapper):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._cursors: WeakSet[sqlite3.Cursor] = WeakSet()

    def get_new_connection(self, conn_params: Any) -> Any:
        if _kept is not None:
            with suppress(IndexError):
                return _kept.pop()[0]
        return super().get_new_connection(conn_params)

    def create_cursor(self, name: str | None = None) -> Any:
        self._cursors.add(cursor := super().create_cursor(name))
        return cursor

    def _close(self) -> None:
        connection, cursors, self._cursors = self.connection, self._cursors, WeakSet()
        in_use = self.in_atomic_block or self.errors_occurred or connection.in_transaction
        if _kept is not None and len(_kept) < _MOST_KEPT and not in_use:
            # One that was not read to its end would show the next thread the database as it was then.
            for cursor in cursors:
                cursor.close()
            _kept.append((connection, time.monotonic()))
        else:
            connection.close()
