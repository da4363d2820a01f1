"""What calls return. `raw` holds the whole reply, with any field that a newer portal has added."""

import base64
import os
from dataclasses import dataclass, field, fields
from datetime import datetime
from pathlib import Path
from typing import Any, Literal, Self

from space_client.errors import RunFailed

_TABLE = "application/vnd.space.table+json"


@dataclass(frozen=True, kw_only=True)
class Record:
    raw: dict[str, Any] = field(repr=False, compare=False)

    @classmethod
    def of(cls, raw: dict[str, Any], **parsed: Any) -> Self:
        values: dict[str, Any] = {}
        for name in (each.name for each in fields(cls)):
            is_time = (name.endswith("_at") or name == "timestamp") and raw.get(name)
            values[name] = datetime.fromisoformat(raw[name]) if is_time else raw.get(name)
        return cls(**values | parsed | {"raw": raw})


@dataclass(frozen=True, kw_only=True)
class SessionInfo(Record):
    id: str
    name: str
    state: str
    backend: str
    level: str
    must_move: bool
    template: str
    parent: str | None
    labels: dict[str, str]
    created_at: datetime


@dataclass(frozen=True, kw_only=True)
class Backend(Record):
    name: str
    level: str
    isolation: str
    memory_snapshots: bool
    allowed: bool
    connected: bool


@dataclass(frozen=True, kw_only=True)
class Rewound(Record):
    undo_snapshot: str
    processes_lost: str | None


@dataclass(frozen=True)
class Output:
    """A piece of it. `data` is exact, where `text` replaces bytes that aren't UTF-8."""

    stream: Literal["stdout", "stderr"]
    text: str
    data: bytes


@dataclass(frozen=True, kw_only=True)
class CommandResult(Record):
    id: str
    exit_code: int
    stdout: str
    stderr: str
    timed_out: bool
    truncated: bool
    limit: str | None

    def check(self) -> Self:
        """Raises RunFailed unless it succeeded."""
        if self.exit_code:
            why = "was stopped at its timeout" if self.timed_out else f"ended with exit code {self.exit_code}"
            raise RunFailed(f"The command {why}.\n{(self.stderr or self.stdout)[-2000:]}".rstrip())
        return self


@dataclass(frozen=True, kw_only=True)
class Table(Record):
    """The first 1,000 rows. `total_rows` is None if there are more, and nobody has counted them."""

    columns: list[str]
    rows: list[list[Any]]
    total_rows: int | None
    truncated: bool


@dataclass(frozen=True)
class Result:
    """One value that a cell showed, by MIME type."""

    data: dict[str, Any]

    @property
    def text(self) -> str:
        return str(self.data.get("text/plain", ""))

    @property
    def png(self) -> bytes | None:
        return base64.b64decode(self.data["image/png"]) if "image/png" in self.data else None

    @property
    def table(self) -> Table | None:
        """Of a data frame or a query."""
        if (table := self.data.get(_TABLE)) is None:
            return None
        return Table.of(table, columns=[column["name"] for column in table["columns"]])


@dataclass(frozen=True, kw_only=True)
class CellError(Record):
    name: str
    message: str
    traceback: str


@dataclass(frozen=True, kw_only=True)
class Change(Record):
    path: str
    change: Literal["added", "modified", "deleted", "renamed"]
    old_path: str | None


@dataclass(frozen=True, kw_only=True)
class Fold(Record):
    path: str
    kind: Literal["dependencies", "caches", "version_control", "system"]
    count: int
    partial: bool


@dataclass(frozen=True, kw_only=True)
class Folds(Record):
    results: list[Fold]
    truncated: bool


@dataclass(frozen=True, kw_only=True)
class CellResult(Record):
    id: str
    stdout: str
    stderr: str
    results: list[Result]
    value: str | None
    error: CellError | None
    changes: list[Change] | None
    timed_out: bool
    truncated: bool
    restarted: bool

    def check(self) -> Self:
        """Raises RunFailed if the cell had an error."""
        if error := self.error:
            raise RunFailed(f"{error.name}: {error.message}\n{error.traceback}".rstrip())
        return self

    @property
    def rows(self) -> list[dict[str, Any]]:
        """All of its last table, by column name. Raises RunFailed rather than give a part."""
        if not (tables := [each.table for each in self.check().results if each.table]):
            raise RunFailed("The cell showed no table.")
        if (table := tables[-1]).truncated:
            raise RunFailed(
                "The table was cut. Write it to a file, or take its start from `results[-1].table`."
            )
        if len(set(table.columns)) < len(table.columns):
            raise RunFailed("Two columns have one name. Rename one, or use `results[-1].table`.")
        return [dict(zip(table.columns, row, strict=True)) for row in table.rows]

    def save_png(self, path: str | os.PathLike[str]) -> None:
        """Its last chart or picture."""
        if not (pictures := [each.png for each in self.check().results if each.png]):
            raise RunFailed("The cell showed no chart or picture.")
        Path(path).write_bytes(pictures[-1])


@dataclass(frozen=True, kw_only=True)
class Context(Record):
    id: str
    language: str
    busy: bool


@dataclass(frozen=True, kw_only=True)
class Entry(Record):
    name: str
    path: str
    type: Literal["file", "folder", "link", "other"]
    size: int
    mode: int
    modified_at: datetime
    target: str | None


@dataclass(frozen=True, kw_only=True)
class Snapshot(Record):
    id: str
    name: str
    parent: str | None
    trigger: str
    has_memory: bool
    memory_loads: bool
    stored_bytes: int
    created_at: datetime


@dataclass(frozen=True, kw_only=True)
class CommandRecord(Record):
    id: str
    command: str
    source: str
    exit_code: int | None
    started_at: datetime
    ended_at: datetime | None


@dataclass(frozen=True, kw_only=True)
class Bisection(Record):
    id: str
    state: Literal["running", "found", "failed", "cancelled"]
    message: str
    culprit: str | None
    last_good: str | None
    steps: list[dict[str, Any]]
    steps_left: int


@dataclass(frozen=True, kw_only=True)
class Credential(Record):
    id: str
    name: str
    kind: str
    env: str
    hosts: list[str]
    status: str


@dataclass(frozen=True, kw_only=True)
class Grant(Record):
    id: str
    credential: str
    credential_name: str
    expires_at: datetime | None


@dataclass(frozen=True, kw_only=True)
class Template(Record):
    id: str
    name: str
    state: Literal["queued", "building", "ready", "failed"]
    digest: str | None
    message: str
    created_at: datetime


@dataclass(frozen=True, kw_only=True)
class Event(Record):
    id: str
    number: int
    type: str
    timestamp: datetime
    data: dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class ToolAnswer(Record):
    text: str
    images: list[dict[str, str]]
    is_error: bool
