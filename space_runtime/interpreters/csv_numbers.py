"""What the points and commas in a CSV file's numbers mean."""

from __future__ import annotations

import re
from collections.abc import Collection
from itertools import zip_longest

from space_runtime.interpreters.quoting import literal

_DECIMAL_COMMA = re.compile(r"[-+]?(\d+|[1-9]\d{0,2}(\.\d{3})+),\d+([eE][-+]?\d+)?")
_GROUPED_BY_COMMAS = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+")
_GROUPED_BY_POINTS = re.compile(r"[-+]?[1-9]\d{0,2}(\.\d{3})+(,\d+)?")
_DATE = re.compile(r"\d\d?\.\d\d?\.(\d\d|\d{4})")
_WITH_POINTS = re.compile(r"[-+]?\d+(\.\d+)+(,\d+)?")


class AmbiguousNumbers(ValueError):
    pass


def is_number(cell: str) -> bool:
    return bool(_DECIMAL_COMMA.fullmatch(cell) or re.fullmatch(r"[-+]?\d+", cell))


def _is_code(cells: set[str]) -> bool:
    """Such as addresses or article numbers: each has the same two or more points."""
    points = {cell.count(".") for cell in cells}
    return (
        len(points) == 1
        and min(points) > 1
        and not any("," in cell or _DATE.fullmatch(cell) for cell in cells)
    )


def options(path: str, delimiter: str, rows: list[list[str]], given: Collection[str]) -> dict[str, str]:
    cells: set[str] = set()
    codes = []
    for name, *column in zip_longest(*rows, fillvalue=""):
        if _is_code(values := {cell.strip() for cell in column} - {""}):
            codes.append(f"{literal(name)}: 'VARCHAR'")
        else:
            cells |= {name, *values}
    commas = {cell for cell in cells if _DECIMAL_COMMA.fullmatch(cell)}
    if delimiter != ";":
        commas = {cell for cell in commas if not _GROUPED_BY_COMMAS.fullmatch(cell)}
    pointed = {cell for cell in cells if _WITH_POINTS.fullmatch(cell) and not _DATE.fullmatch(cell)}
    grouped = {cell for cell in pointed if _GROUPED_BY_POINTS.fullmatch(cell)}
    if commas and grouped and pointed == grouped:
        types = {"types": "{" + ", ".join(codes) + "}"} if codes and "types" not in given else {}
        return {"decimal_separator": "','", "thousands": "'.'", **types}
    doubtful = {cell for cell in grouped if cell.count(".") == 1}
    if doubtful and (commas or (delimiter == ";" and pointed == grouped)):
        name = literal(path)
        raise AmbiguousNumbers(
            f"In {path}, the point in {min(doubtful)} may mark decimals or thousands. Say which: "
            f"read_csv({name}, decimal_separator = '.') or "
            f"read_csv({name}, decimal_separator = ',', thousands = '.')."
        )
    return {"decimal_separator": "','"} if not grouped and len(commas) > len(pointed) else {}
