"""How a spreadsheet saved a CSV file. Left to guess, DuckDB may split at decimal commas or misread 1.234."""

from __future__ import annotations

import codecs
import contextlib
import csv
import glob
import hashlib
import io
import os
import re
import shutil
import sys
from collections.abc import Collection
from itertools import takewhile
from typing import NamedTuple

from space_runtime.interpreters import csv_numbers
from space_runtime.interpreters.quoting import literal

_SAMPLE_BYTES = 256 * 1024
_MOST_SAMPLED = 50
_MOST_TITLE_ROWS = 10
_DELIMITERS = ";\t,|"
_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?\r?\n', re.IGNORECASE)
_LINE_END = re.compile(r"\r\n?|\n")
_QUOTED = re.compile(r'"[^"]*"?')
# With one of these, the query has said itself how to read the file.
_OWN_WAY = {"columns", "auto_detect", "compression", "format"}


class _Sample(NamedTuple):
    encoding: str
    mixed_ends: bool
    delimiter: str
    skipped: int
    rows: list[list[str]]


class CsvFiles:
    def __init__(self, scratch: str) -> None:
        self._scratch = scratch
        # The files that are read through a copy, and how each was when it was copied.
        self._copied: dict[str, tuple[int, int]] = {}

    def refresh(self) -> None:
        """A view goes on reading a copy."""
        for path, stamp in list(self._copied.items()):
            if os.path.isfile(path) and _stamp(path) != stamp:
                self._plain_copy(path, _sample(path))

    def reading(self, patterns: list[str], given: Collection[str] = ()) -> tuple[list[str], dict[str, str]]:
        """The paths to read, and the options to add to those that the query has `given`."""
        paths = [
            path
            for each in patterns
            for path in ([each] if os.path.isfile(each) else sorted(glob.glob(each)))
        ]
        if not paths or _OWN_WAY & set(given) or not all(map(_is_plain_file, paths)):
            return patterns, {}
        first, *others = (_sample(path) for path in paths[:_MOST_SAMPLED])
        options = {}
        if first.delimiter and not {"delim", "sep", "delimiter"} & set(given):
            options["delim"] = literal(first.delimiter)
        if first.delimiter and "skip" not in given:
            options["skip"] = str(first.skipped)
        if first.delimiter not in ("", ",") and not {"decimal_separator", "thousands", "all_varchar"} & set(
            given
        ):
            rows = first.rows + [row for other in others for row in other.rows[1:]]
            options.update(csv_numbers.options(patterns[0], first.delimiter, rows, given))
        if (
            paths == patterns[:1]
            and "encoding" not in given
            and (first.encoding != "utf-8-sig" or first.mixed_ends)
        ):
            patterns = [self._plain_copy(os.path.abspath(paths[0]), first)]
        return patterns, options

    def _plain_copy(self, path: str, sample: _Sample) -> str:
        """In UTF-8, with one kind of line end."""
        if sample.encoding == "cp1252":
            print(f"{path} is not UTF-8, so it was read as Windows-1252.", file=sys.stderr)
        copy = os.path.join(self._scratch, hashlib.sha256(os.fsencode(path)).hexdigest() + ".csv")
        self._copied[path] = _stamp(path)
        with (
            open(path, encoding=sample.encoding, newline=None if sample.mixed_ends else "") as old,
            open(copy, "w", encoding="utf-8", newline="") as new,
        ):
            shutil.copyfileobj(old, new)
        return copy


def _is_plain_file(path: str) -> bool:
    return os.path.isfile(path) and not path.endswith((".gz", ".zst"))


def _stamp(path: str) -> tuple[int, int]:
    status = os.stat(path)
    return status.st_mtime_ns, status.st_size


def _sample(path: str) -> _Sample:
    with open(path, "rb") as file:
        start = file.read(_SAMPLE_BYTES)
    encoding = _encoding(start)
    text = start.decode(encoding, "ignore")
    if len(start) == _SAMPLE_BYTES:
        text = text[: text.rfind("\n") + 1] or text.rstrip("\r")
    mixed_ends = len(set(_LINE_END.findall(_QUOTED.sub("", text)))) > 1
    declared = _SEPARATOR_LINE.match(text)
    delimiter, rows = _split(
        text[declared.end() if declared else 0 :], declared[1] if declared else _DELIMITERS
    )
    titles = _title_rows(rows)
    if any(map(any, rows[:titles])):
        print(f"{path}: Its header was taken to be line {titles + bool(declared) + 1}.", file=sys.stderr)
    return _Sample(encoding, mixed_ends, delimiter, titles + bool(declared), rows[titles:])


def _encoding(sample: bytes) -> str:
    if sample.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    try:
        codecs.getincrementaldecoder("utf-8")().decode(sample)
    except UnicodeDecodeError:
        return "cp1252"
    return "utf-8-sig"


def _title_rows(rows: list[list[str]]) -> int:
    """Those above the header: a row with nothing past its first cell, in a table that is wider."""
    count = len(list(takewhile(lambda row: not any(row[1:]), rows)))
    return count if count <= _MOST_TITLE_ROWS and count < len(rows) - 1 else 0


def _split(text: str, delimiters: str) -> tuple[str, list[list[str]]]:
    """By the delimiter that gives most rows the same number of fields."""
    lines = [line for line in text.splitlines() if line]
    if len(lines) > 1 and not set(lines[0]) & set(_DELIMITERS) and all(map(csv_numbers.is_number, lines[1:])):
        return ";", [[line] for line in lines]
    best: tuple[str, list[list[str]]] = ("", [])
    best_share = 0.49
    for delimiter in delimiters:
        with contextlib.suppress(csv.Error):
            rows = list(csv.reader(io.StringIO(text, newline=""), delimiter=delimiter))
            table = [row for row in rows[_title_rows(rows) :] if row]
            widths = [len(row) for row in table] or [0]
            # Title rows count against it, or commas in a few rows could outvote the real delimiter.
            share = widths.count(widths[0]) / max(1, sum(map(bool, rows)))
            if widths[0] > 1 and share > best_share:
                best, best_share = (delimiter, rows), share
    return best
