"""SQLite files, as read-only copies that follow their originals. DuckDB's own reader needs a download."""

from __future__ import annotations

import base64
import contextlib
import json
import os
import sqlite3
import sys
from pathlib import Path
from typing import Any

from space_runtime.interpreters.quoting import identifier, literal

_TABLES = "SELECT name FROM sqlite_master WHERE type IN ('table', 'view') AND name NOT GLOB 'sqlite_*'"
_TYPES = (({"integer"}, "BIGINT"), ({"integer", "real"}, "DOUBLE"), ({"blob"}, "BLOB"))


def is_sqlite(path: str) -> bool:
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        return file.read(16) == b"SQLite format 3\0"


def _open(path: str) -> contextlib.closing[sqlite3.Connection]:
    database = sqlite3.connect(f"{Path(path).absolute().as_uri()}?mode=ro", uri=True)
    database.text_factory = lambda raw: raw.decode(errors="replace")
    return contextlib.closing(database)


def _stamp(path: str) -> object:
    found = (os.stat(name) for name in (path, f"{path}-wal") if os.path.exists(name))
    return [(status.st_mtime_ns, status.st_size) for status in found if status.st_size]


class Copies:
    def __init__(self, connection: Any, scratch: str) -> None:
        self._connection = connection
        self._scratch = scratch
        # For each alias: the original, how it was when it was copied, and the copy.
        self._attached: dict[str, tuple[str, object, str]] = {}

    def refresh(self) -> None:
        if not self._attached:
            return
        rows = self._connection.execute("SELECT path FROM duckdb_databases()").fetchall()
        for alias, (path, stamp, copy) in list(self._attached.items()):
            if (copy,) not in rows:
                os.unlink(self._attached.pop(alias)[2])
            elif _stamp(path) != stamp and is_sqlite(path):
                self.attach(path, alias)

    def table(self, path: str, name: str | None) -> str:
        """Its name in a query. Without `name`, the file's only table."""
        if name is None:
            with _open(path) as database:
                names = [row[0] for row in database.execute(_TABLES)]
            if len(names) != 1:
                choice = f"sqlite_scan({literal(path)}, 'TABLE'), or ATTACH {literal(path)} AS db"
                raise LookupError(f"{path} has the tables {', '.join(names) or '(none)'}. Use {choice}.")
            (name,) = names
        if (alias := os.path.abspath(path)) not in self._attached:
            self.attach(path, alias)
        return f"{identifier(alias)}.main.{identifier(name)}"

    def attach(self, path: str, alias: str) -> None:
        stamp, copy = _stamp(path), os.path.join(self._scratch, f"{os.urandom(8).hex()}.duckdb")
        with contextlib.closing(self._connection.cursor()) as writer, _open(path) as database:
            draft = identifier(copy)
            writer.execute(f"ATTACH {literal(copy)} AS {draft}")
            try:
                database.execute("BEGIN")
                for (name,) in database.execute(_TABLES).fetchall():
                    self._copy_table(database, name, writer, draft)
            finally:
                writer.execute(f"DETACH {draft}")
        replace = "OR REPLACE" if alias in self._attached else ""
        self._connection.execute(f"ATTACH {replace} {literal(copy)} AS {identifier(alias)} (READ_ONLY)")
        if replace:
            os.unlink(self._attached[alias][2])
        self._attached[alias] = os.path.abspath(path), stamp, copy

    def _copy_table(self, database: sqlite3.Connection, name: str, writer: Any, draft: str) -> None:
        """A column's type follows what it holds, since SQLite's declared types bind nothing."""
        try:
            cursor = database.execute(f"SELECT * FROM {identifier(name)}")
        except sqlite3.OperationalError:
            return  # A virtual table whose module is missing, or a broken view.
        columns = [column[0] for column in cursor.description]
        kinds = ", ".join(
            f"group_concat(DISTINCT typeof(nullif({identifier(column)}, '')))" for column in columns
        )
        held = database.execute(f"SELECT {kinds} FROM {identifier(name)}").fetchone()
        selected = []
        for index, (column, found) in enumerate(zip(columns, held)):
            present = set((found or "").split(",")) - {"", "null"}
            kind = next((kind for allowed, kind in _TYPES if present and present <= allowed), "VARCHAR")
            if kind == "VARCHAR" and present & {"integer", "real"}:
                print(
                    f"{name}.{column} holds both numbers and text, so it was read as text.", file=sys.stderr
                )
            # SQLite's own import leaves a missing number as empty text.
            cell = f"row[{index + 1}]" if kind in ("VARCHAR", "BLOB") else f"nullif(row[{index + 1}], '')"
            value = f"from_base64({cell})" if kind == "BLOB" else f"{cell}::{kind}"
            selected.append(f"{value} AS {identifier(column)}")
        rows = os.path.join(self._scratch, "rows.jsonl")
        try:
            with open(rows, "w") as file:
                file.writelines(json.dumps({"row": list(map(_text, row))}) + "\n" for row in cursor)
            options = "columns = {'row': 'VARCHAR[]'}, format = 'newline_delimited'"
            source = f"SELECT {', '.join(selected)} FROM read_json({literal(rows)}, {options})"
            writer.execute(f"CREATE TABLE {draft}.main.{identifier(name)} AS {source}")
        finally:
            os.unlink(rows)


def _text(value: object) -> str | None:
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    return None if value is None else str(value)
