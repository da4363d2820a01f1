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

from space_runtime.interpreters.quoting import literal

_SAMPLE_BYTES = 256 * 1024
_DELIMITERS = ";\t,|"
_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?\r?\n', re.IGNORECASE)
_LINE_END = re.compile(r"\r\n?|\n")
_QUOTED = re.compile(r'"[^"]*"?')
_DECIMAL_COMMA = re.compile(r"[-+]?(\d+|[1-9]\d{0,2}(\.\d{3})+),\d+([eE][-+]?\d+)?")
_GROUPED_BY_COMMAS = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+")
_GROUPED_BY_POINTS = re.compile(r"[-+]?[1-9]\d{0,2}(\.\d{3})+(,\d+)?")
_DATE = re.compile(r"\d\d?\.\d\d?\.(\d\d|\d{4})")
_WITH_POINTS = re.compile(r"[-+]?\d+(\.\d+)+(,\d+)?")
# With one of these, the query has said itself how to read the file.
_OWN_WAY = {"columns", "auto_detect", "encoding", "skip", "compression"}


class AmbiguousNumbers(ValueError):
    pass


def reading(path: str, scratch: str, given: Collection[str] = ()) -> list[str] | None:
    """The arguments for `read_csv`, besides those that the query has `given`. None leaves it to DuckDB."""
    first = path if os.path.isfile(path) else min(glob.glob(path), default="")
    if not os.path.isfile(first) or _OWN_WAY & set(given) or first.endswith((".gz", ".zst")):
        return None
    with open(first, "rb") as file:
        sample = file.read(_SAMPLE_BYTES)
    encoding = _encoding(sample)
    text = sample.decode(encoding, "ignore")
    mixed_ends = len(set(_LINE_END.findall(_QUOTED.sub("", text.rstrip("\r"))))) > 1
    if (encoding != "utf-8-sig" or mixed_ends) and first == path:
        path = _plain_copy(path, encoding, scratch, mixed_ends)
    declared = _SEPARATOR_LINE.match(text)
    text = text[declared.end() if declared else 0 :]
    whole = len(sample) < _SAMPLE_BYTES
    delimiter, rows = _split(text, declared[1] if declared else _DELIMITERS, whole)
    options = {}
    if delimiter and not {"delim", "sep"} & set(given):
        options = {"delim": literal(delimiter), "skip": "1" if declared else "0"}
    if delimiter and delimiter != "," and not {"decimal_separator", "thousands", "all_varchar"} & set(given):
        options.update(_number_options(first, delimiter, {cell.strip() for row in rows for cell in row}))
    return [literal(path), *(f"{name} = {value}" for name, value in options.items())]


def _encoding(sample: bytes) -> str:
    if sample.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    try:
        codecs.getincrementaldecoder("utf-8")().decode(sample)
    except UnicodeDecodeError:
        return "cp1252"
    return "utf-8-sig"


def _plain_copy(path: str, encoding: str, scratch: str, mixed_ends: bool) -> str:
    """In UTF-8, with one kind of line end."""
    if encoding == "cp1252":
        print(f"{path} is not UTF-8, so it was read as Windows-1252.", file=sys.stderr)
    copy = os.path.join(scratch, hashlib.sha256(os.fsencode(os.path.abspath(path))).hexdigest() + ".csv")
    with (
        open(path, encoding=encoding, newline=None if mixed_ends else "") as old,
        open(copy, "w", encoding="utf-8", newline="") as new,
    ):
        shutil.copyfileobj(old, new)
    return copy


def _split(text: str, delimiters: str, whole: bool) -> tuple[str, list[list[str]]]:
    """By the delimiter that gives most rows as many fields as the first."""
    best: tuple[str, list[list[str]]] = ("", [])
    best_share = 0.5
    for delimiter in delimiters:
        with contextlib.suppress(csv.Error):
            rows = [row for row in csv.reader(io.StringIO(text, newline=""), delimiter=delimiter) if row]
            rows = rows if whole else rows[:-1]
            if rows and len(rows[0]) > 1:
                share = sum(len(row) == len(rows[0]) for row in rows) / len(rows)
                if share > best_share:
                    best, best_share = (delimiter, rows), share
    return best


def _number_options(path: str, delimiter: str, cells: set[str]) -> dict[str, str]:
    commas = {cell for cell in cells if _DECIMAL_COMMA.fullmatch(cell)}
    if delimiter != ";":
        commas = {cell for cell in commas if not _GROUPED_BY_COMMAS.fullmatch(cell)}
    pointed = {cell for cell in cells if _WITH_POINTS.fullmatch(cell) and not _DATE.fullmatch(cell)}
    grouped = {cell for cell in pointed if _GROUPED_BY_POINTS.fullmatch(cell)}
    if commas and pointed == grouped:
        return {"decimal_separator": "','", **({"thousands": "'.'"} if grouped else {})}
    doubtful = {cell for cell in grouped if cell.count(".") == 1}
    if doubtful and (commas or (delimiter == ";" and pointed == grouped)):
        name = literal(path)
        raise AmbiguousNumbers(
            f"In {path}, the point in {min(doubtful)} may mark decimals or thousands. Say which: "
            f"read_csv({name}, decimal_separator = '.') or "
            f"read_csv({name}, decimal_separator = ',', thousands = '.')."
        )
    return {"decimal_separator": "','"} if commas and not grouped and len(commas) > len(pointed) else {}
