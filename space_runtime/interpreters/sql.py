"""SQL cells, on one DuckDB database in memory."""

from __future__ import annotations

import os
import random
import tempfile
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

from space_runtime.interpreters import serving, tables
from space_runtime.interpreters.sql_sources import Sources

serving.require("duckdb", "duckdb")

import duckdb  # noqa: E402

_SETTINGS = {"autoinstall_known_extensions": False, "temp_directory": f"/var/tmp/duckdb-{os.getpid()}"}
_CHANGES = ("INSERT", "UPDATE", "DELETE", "COPY", "MERGE_INTO")


class Database:
    def __init__(self) -> None:
        self._connection = duckdb.connect(config=_SETTINGS)
        self._connection.execute("SET enable_progress_bar = false")
        self._sources = Sources(self._connection, duckdb.tokenize, tempfile.mkdtemp(prefix="sql-"))
        self._thread = ThreadPoolExecutor(1)
        self._session = os.environ.get("SPACE_SESSION_ID")
        self._stopped = False

    def run(self, request: dict[str, Any]) -> None:
        """In a thread, since only a call from another one stops a query."""
        self._stopped = False
        work = self._thread.submit(self._run_statements, request["code"])
        while not work.done():
            try:
                if self._stopped:
                    self._connection.interrupt()
                wait([work], 0.1 if self._stopped else None)
            except KeyboardInterrupt:
                self._stopped = True
        if error := work.exception():
            serving.send_error(type(error).__name__, str(error), "")

    def _run_statements(self, code: str) -> None:
        if self._session != (session := os.environ.get("SPACE_SESSION_ID")):
            self._session = session  # Two forks must not draw the same numbers.
            self._connection.execute("SELECT setseed(?)", [random.SystemRandom().random()]).fetchall()
        statements = self._connection.extract_statements(code)
        for number, statement in enumerate(statements, start=1):
            query = self._sources.prepare(statement.query)
            if self._stopped:
                raise InterruptedError("The query was stopped.")
            if query and (data := self._result(query, statement.type.name)):
                serving.send_result(data, main=number == len(statements))

    def _result(self, query: str, kind: str) -> dict[str, Any] | None:
        cursor = self._connection.execute(query)
        columns = [column[:2] for column in cursor.description or ()]
        rows = cursor.fetchmany(tables.MAX_ROWS + 1) if columns else []
        if kind != "SELECT" and [name for name, _ in columns] in ([], ["Count"], ["Success"]):
            return {"text/plain": f"Rows written: {rows[0][0]}"} if kind in _CHANGES and rows else None
        if kind == "EXPLAIN":
            return {"text/plain": "\n".join(str(row[-1]) for row in rows)}
        total = len(rows) if len(rows) <= tables.MAX_ROWS else None
        table = tables.table(columns, rows[: tables.MAX_ROWS], total)
        return {"text/plain": tables.as_text(table), tables.TABLE: table}


def main() -> None:
    serving.serve(Database().run)
