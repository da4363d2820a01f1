"""PostgreSQL's advisory locks, on connections of their own. They end with the process that holds them."""

import threading
import time
from contextlib import suppress
from typing import Any

import psycopg
from django.db import OperationalError, connection

# The server ends a connection that is silent for this long, and so frees the locks of a portal that hangs.
SILENCE_SECONDS = 15
_PING_SECONDS = 3
_LINES = 4


class Line:
    """`generation` rises whenever its connection is lost, and every lock with it."""

    def __init__(self) -> None:
        self.generation = 0
        self._lock = threading.Lock()
        self._connection: psycopg.Connection[Any] | None = None
        self._answered_at = 0.0
        self._pinging = False

    def take(self, key: int) -> int | None:
        """Returns the generation in which it is held, or None if another process has it."""
        with self._lock:
            for _ in range(2):  # The server may have restarted since the last call.
                with suppress(psycopg.Error):
                    self._connect()
                    return self.generation if self._ask(f"SELECT pg_try_advisory_lock({key})") else None
        raise OperationalError("The database can't be reached.")

    def release(self, key: int, generation: int) -> None:
        with self._lock, suppress(psycopg.Error):
            if generation == self.generation:
                self._ask(f"SELECT pg_advisory_unlock({key})")

    def stands(self, generation: int) -> bool:
        self._ping(if_silent_for=2 * _PING_SECONDS)
        return generation == self.generation

    def _connect(self) -> None:
        if self._connection is None:
            self._connection = psycopg.connect(**connection.get_connection_params(), autocommit=True)
            self._ask(f"SELECT set_config('idle_session_timeout', '{SILENCE_SECONDS}s', false)")
        if not self._pinging:
            self._pinging = True
            threading.Thread(target=self._keep_alive, name="locks", daemon=True).start()

    def _ask(self, statement: str) -> object:
        assert self._connection
        asked_at = time.monotonic()
        try:
            [(answer,)] = self._connection.execute(statement).fetchall()
        except BaseException:
            self._connection.close()
            self._connection, self.generation = None, self.generation + 1
            raise
        self._answered_at = asked_at
        return answer

    def _ping(self, *, if_silent_for: float) -> None:
        if time.monotonic() - self._answered_at >= if_silent_for:
            with self._lock, suppress(psycopg.Error):
                if self._connection:
                    self._ask("SELECT 1")

    def _keep_alive(self) -> None:
        while True:
            time.sleep(_PING_SECONDS / 3)
            self._ping(if_silent_for=_PING_SECONDS)


_lines = [Line() for _ in range(_LINES)]


def line_for(key: int) -> Line:
    return _lines[key % _LINES]
