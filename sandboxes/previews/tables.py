"""CSV as spreadsheets save it."""

import csv
import io
import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

MAX_ROWS = 500
MAX_COLUMNS = 60
MAX_CELLS = 10_000
LONGEST_CELL = 500
_SAMPLE_ROWS = 50
_MOST_TITLES = 10

# On a tie the first wins: text and numbers hold commas far more often than tabs or semicolons.
SEPARATORS = {"\t": "tabs", ";": "semicolons", ",": "commas", "|": "bars"}
_EXCEL_HINT = re.compile(r'"?sep=([\t;,|])"?\n', re.IGNORECASE)


@dataclass(frozen=True)
class Table:
    # Lines above the header.
    titles: list[str]
    header: list[str]
    rows: list[list[str]]
    separator: str
    cut: bool


def read_table(text: str, *, whole: bool = True) -> Table | None:
    """`text` has LF endings. If it isn't `whole`, its last row may be broken and is left out."""
    if hint := _EXCEL_HINT.match(text):
        separator, text = hint[1], text[hint.end() :]
    else:
        separator = max(SEPARATORS, key=lambda each: _fit(text, each))
    rows = _rows(text, separator, MAX_ROWS + _MOST_TITLES + 2)
    if not whole:
        del rows[-1:]
    if not rows:
        return None
    titles = _title_count(rows)
    width = max(map(_filled_width, rows[titles:]))
    columns = min(width, MAX_COLUMNS)
    kept = rows[titles : titles + 1 + min(MAX_ROWS, MAX_CELLS // columns)]
    header, *body = ([_short(cell) for cell in (row + [""] * columns)[:columns]] for row in kept)
    cut = not whole or width > columns or titles + len(kept) < len(rows)
    above = [_short(separator.join(row[: _filled_width(row)])) for row in rows[:titles]]
    return Table(above, header, body, SEPARATORS[separator], cut)


def _rows(text: str, separator: str, limit: int) -> list[list[str]]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    rows: list[list[str]] = []
    with suppress(csv.Error):
        rows.extend(islice((row for row in reader if _filled_width(row)), limit))
    return rows


def _fit(text: str, separator: str) -> tuple[float, bool]:
    """The share of rows that it cuts into the same number of cells, and whether it leaves no stray quotes."""
    rows = _rows(text, separator, _SAMPLE_ROWS)
    widths = Counter(len(row) for row in rows if len(row) > 1)
    if not widths:
        return 0, separator == ","
    return max(widths.values()) / len(rows), not any('"' in cell for row in rows for cell in row)


def _title_count(rows: list[list[str]]) -> int:
    """Leading rows that are comments, or fill one cell of a wider table."""
    for number, row in enumerate(rows[: _MOST_TITLES + 1]):
        is_comment = row[0].startswith("# ") and len(row) < len(rows[-1])
        if _filled_width(row) > 1 and not is_comment:
            return number
    return 0


def _filled_width(row: list[str]) -> int:
    return next((len(row) - back for back, cell in enumerate(reversed(row)) if cell.strip()), 0)


def _short(cell: str) -> str:
    return cell if len(cell) <= LONGEST_CELL else cell[:LONGEST_CELL] + "…"
