"""Django's pooled PostgreSQL backend, with two changes.

A thread holds a connection only for a statement or a transaction: a request may wait for hours on a
command, and thousands do at once. And a transaction first waits for its scope.
"""

import select
import threading
from contextlib import ExitStack
from functools import cache
from typing import Any
from uuid import UUID
from weakref import WeakValueDictionary

from django.db import OperationalError
from django.db.backends import utils
from django.db.backends.postgresql import base

from tenants.coordination import scope

_EVERYTHING, _ONE_SCOPE = 1, 2
_QUEUE_SECONDS = 30

_queues: WeakValueDictionary[UUID | None, threading.Lock] = WeakValueDictionary()
_queues_lock = threading.Lock()


class _Cursor(utils.CursorWrapper):
    db: "DatabaseWrapper"

    def __init__(self, cursor: Any, db: "DatabaseWrapper") -> None:
        super().__init__(cursor, db)
        db.cursors.add(id(self))

    def close(self) -> None:
        self.cursor.close()
        self.db.cursors.discard(id(self))
        self.db.give_back()


class DatabaseWrapper(base.DatabaseWrapper):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.cursors: set[int] = set()
        self._places = ExitStack()
        self._in_transaction = self._connecting = False

    def make_cursor(self, cursor: Any) -> Any:
        return _Cursor(cursor, self)

    def connect(self) -> None:
        self._connecting = True
        try:
            super().connect()
        finally:
            self._connecting = False

    def get_new_connection(self, conn_params: Any) -> Any:
        while True:
            connection = super().get_new_connection(conn_params)
            # An idle connection has something to read only if the server has ended it.
            (poll := select.poll()).register(connection.fileno(), select.POLLIN)
            if not self.pool or not poll.poll(0):
                return connection
            connection.close()
            self.pool.putconn(connection)

    def give_back(self) -> None:
        in_use = self._in_transaction or self._connecting or self.cursors
        if self.connection is not None and self.pool and not in_use:
            self._close()  # type: ignore[attr-defined]

    def get_autocommit(self) -> bool:
        return self.connection is None or super().get_autocommit()

    def set_autocommit(self, autocommit: bool, *args: Any, **kwargs: Any) -> None:
        """Django calls this as an outermost transaction begins and ends, and when it takes a connection."""
        if not autocommit:
            return self._begin()
        if self._in_transaction and not self.autocommit:
            self._end()
            if self.connection is None:
                return None
        return super().set_autocommit(True)

    def run_and_clear_commit_hooks(self) -> None:
        self.give_back()  # A hook may wait for a node.
        super().run_and_clear_commit_hooks()

    def rollback(self) -> None:
        super().rollback()
        self.run_commit_hooks_on_set_autocommit_on = True  # There are none left, but that gives it back.

    def close(self) -> None:
        try:
            super().close()
        finally:
            self.cursors.clear()
            self._end()

    def _begin(self) -> None:
        owner = scope.current()
        try:
            if owner != scope.READING:
                self._queue_up(owner)
            self.ensure_connection()
            super().set_autocommit(False)
            self._in_transaction = True
            with self.wrap_database_errors:
                self.connection.execute(_first_statement(owner))
        except BaseException:
            self.close()
            raise

    def _queue_up(self, owner: UUID | None) -> None:
        """Without a connection, or one busy tenant's transactions would take the whole pool to wait in."""
        with _queues_lock:
            queue = _queues.setdefault(owner, threading.Lock())
        # Statements outside transactions, such as a node's beat, must find a connection even so.
        room = _room_for_transactions(self.pool.max_size if self.pool else 1)
        for place in (queue, room):
            if not place.acquire(timeout=_QUEUE_SECONDS):
                raise OperationalError("The transactions before this one took too long.")
            self._places.callback(place.release)

    def _end(self) -> None:
        self._in_transaction = False
        self._places.close()


@cache
def _room_for_transactions(connections: int) -> threading.Semaphore:
    return threading.Semaphore(max(connections * 3 // 4, 1))


def _first_statement(owner: UUID | None) -> str:
    if owner == scope.READING:
        return "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY"
    if owner is None:
        return f"SELECT pg_advisory_xact_lock({_EVERYTHING}, 0)"
    return (
        f"SELECT pg_advisory_xact_lock_shared({_EVERYTHING}, 0), "
        f"pg_advisory_xact_lock({_ONE_SCOPE}, {owner.int % 2**31})"
    )
