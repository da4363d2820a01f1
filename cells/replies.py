"""Checks what a guest says of cells and contexts, as `sandboxes.replies` does for the rest."""

import json
import math
import re
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from cells.limits import LANGUAGES
from sandboxes.limits import LIMITS, MAX_PATH_BYTES
from sandboxes.replies import flag, malformed, moment, number, text
from sandboxes.text import shown
from space_runtime.wire import Message

TABLE = "application/vnd.space.table+json"
BASE64_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp", "application/pdf")

_MIME_TYPE = re.compile(r"[\w.+-]{1,60}/[\w.+-]{1,120}", re.ASCII)
_BASE64 = re.compile(r"[A-Za-z0-9+/]*={0,2}")
_MAX_FORMS = 30
_MAX_DEPTH = 100
_MAX_ERROR_TEXT = 101_000


@dataclass(frozen=True)
class Context:
    id: str
    language: str
    cwd: str
    busy: bool
    execution_count: int


def context(message: Message) -> Context:
    if message.get("language") not in LANGUAGES:
        raise malformed("language")
    return Context(
        id=shown(text(message, "id", 64)),
        language=message["language"],
        cwd=shown(text(message, "cwd", 2 * MAX_PATH_BYTES)),
        busy=flag(message, "busy"),
        execution_count=number(message, "execution_count", most=2**53),
    )


@dataclass(frozen=True)
class Shown:
    """One result in all its forms. The `main` one is the last expression's value."""

    data: dict[str, Any]
    main: bool


@dataclass(frozen=True)
class Failure:
    name: str
    message: str
    traceback: str


def event(line: bytes) -> Shown | Failure:
    try:
        message = json.loads(line, parse_constant=_finite, parse_float=_finite)
    except (ValueError, RecursionError):
        raise malformed("a result") from None
    if not isinstance(message, dict):
        raise malformed("a result")
    if message.get("type") == "error":
        return Failure(*(shown(text(message, name, _MAX_ERROR_TEXT)) for name in Failure.__match_args__))
    if not isinstance(data := message.get("data"), dict):
        raise malformed("a result")
    forms = list(data.items())[:_MAX_FORMS]
    return Shown({kind: value for kind, value in forms if _fits(kind, value)}, message.get("main") is True)


def _finite(word: str) -> float:
    if not math.isfinite(value := float(word)):
        raise ValueError(word)
    return value


def _fits(kind: str, value: Any) -> bool:
    """Code chooses its own forms, so a wrong one is left out and the others stay."""
    if not _MIME_TYPE.fullmatch(kind):
        return False
    if kind.endswith("json"):
        return _is_shallow(value) and (kind != TABLE or _is_table(value))
    if not isinstance(value, str):
        return False
    return kind not in BASE64_TYPES or (len(value) % 4 == 0 and bool(_BASE64.fullmatch(value)))


def _is_shallow(value: Any) -> bool:
    level = [value]
    for _ in range(_MAX_DEPTH):
        inner = (
            each.values() if isinstance(each, dict) else each
            for each in level
            if isinstance(each, dict | list)
        )
        if not (level := [item for items in inner for item in items]):
            return True
    return False


def _is_table(value: Any) -> bool:
    match value:
        case {"columns": list(columns), "rows": list(rows), "total_rows": int() | None, "truncated": bool()}:
            named = all(isinstance(each, dict) and isinstance(each.get("name"), str) for each in columns)
            return named and all(isinstance(row, list) and len(row) == len(columns) for row in rows)
    return False


@dataclass(frozen=True)
class Ending:
    started_at: datetime
    ended_at: datetime
    timed_out: bool
    truncated: bool
    restarted: bool
    execution_count: int
    limit: str | None


def ending(message: Message) -> Ending:
    limit = message.get("limit")
    return Ending(
        started_at=moment(message.get("started_at")),
        ended_at=moment(message.get("ended_at")),
        timed_out=flag(message, "timed_out"),
        truncated=flag(message, "truncated"),
        restarted=flag(message, "restarted"),
        execution_count=number(message, "execution_count", most=2**53),
        limit=limit if limit in [bounds.resource for bounds in LIMITS.values()] else None,
    )
