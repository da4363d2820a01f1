"""Django's SQLite backend, except that a server keeps the connections that its threads are done with.

A new connection reads the whole schema again, which costs more than most requests.
"""

import sqlite3
from contextlib import suppress
from queue import Empty, Full, LifoQueue
from typing import Any
from weakref import WeakSet

from django.db.backends.sqlite3 import base

_MOST_KEPT = 16

_kept: LifoQueue[sqlite3.Connection] | None = None


def keep_connections() -> None:
    """From now on. Other commands close theirs, so that they can move or copy the file."""
    global _kept
    _kept = LifoQueue(_MOST_KEPT)


class DatabaseWrapper(base.DatabaseWrapper):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._cursors: WeakSet[sqlite3.Cursor] = WeakSet()

    def get_new_connection(self, conn_params: Any) -> Any:
        if _kept is not None:
            with suppress(Empty):
                return _kept.get_nowait()
        return super().get_new_connection(conn_params)

    def create_cursor(self, name: str | None = None) -> Any:
        self._cursors.add(cursor := super().create_cursor(name))
        return cursor

    def _close(self) -> None:
        connection, cursors, self._cursors = self.connection, self._cursors, WeakSet()
        in_use = self.in_atomic_block or self.errors_occurred or connection.in_transaction
        if _kept is not None and not in_use:
            # One that was not read to its end would show the next thread the database as it was then.
            for cursor in cursors:
                cursor.close()
            with suppress(Full):
                return _kept.put_nowait(connection)
        connection.close()
