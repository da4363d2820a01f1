"""Rows as a result."""

from __future__ import annotations

import base64
import datetime
import decimal
import math
from collections.abc import Iterable, Sequence
from typing import Any

TABLE = "application/vnd.space.table+json"
MAX_ROWS = 1000
MAX_COLUMNS = 200

_MAX_CELL_TEXT = 2000
_TEXT_ROWS, _TEXT_WIDTH = 50, 60


def plain(value: Any) -> Any:
    """As JSON can carry it. A number that a reader would round becomes its exact text."""
    if type(value).__module__ == "numpy" and hasattr(value, "tolist"):
        value = value.tolist()
    if value is None or type(value).__name__ in ("NAType", "NaTType"):
        return None
    if isinstance(value, (bool, str)):
        return value
    if isinstance(value, int):
        return value if abs(value) <= 2**53 else str(value)
    if isinstance(value, float):
        return value if math.isfinite(value) else None if math.isnan(value) else str(value)
    if isinstance(value, decimal.Decimal):
        return (
            float(value) if value.is_finite() and decimal.Decimal(str(float(value))) == value else str(value)
        )
    if isinstance(value, (datetime.date, datetime.time)):
        return value.isoformat()
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if isinstance(value, dict):
        return {str(key): plain(each) for key, each in value.items()}
    if isinstance(value, (list, tuple)):
        return [plain(each) for each in value]
    return str(value)


def table(
    columns: Sequence[tuple[object, object]], rows: Iterable[Sequence[Any]], total_rows: int | None
) -> dict[str, Any]:
    """From at most MAX_ROWS rows. `total_rows` is None if there are more, and nobody has counted them."""
    whole = [[plain(value) for value in row[:MAX_COLUMNS]] for row in rows]
    kept = [[_cut(value, _MAX_CELL_TEXT) for value in row] for row in whole]
    return {
        "columns": [{"name": str(name), "type": str(kind)} for name, kind in columns[:MAX_COLUMNS]],
        "rows": kept,
        "total_rows": total_rows,
        "truncated": total_rows != len(kept) or len(columns) > MAX_COLUMNS or kept != whole,
    }


def _cut(value: Any, most: int) -> Any:
    return value[: most - 1] + "…" if isinstance(value, str) and len(value) > most else value


def as_text(found: dict[str, Any]) -> str:
    rows = [[column["name"] for column in found["columns"]], *found["rows"][:_TEXT_ROWS]]
    cells = [
        [_cut("NULL" if value is None else " ".join(str(value).splitlines()), _TEXT_WIDTH) for value in row]
        for row in rows
    ]
    widths = [max(len(row[index]) for row in cells) for index in range(len(cells[0]))]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]
    total = found["total_rows"]
    if total is None or total > _TEXT_ROWS:
        lines.append(f"(the first {_TEXT_ROWS} of {total or f'over {MAX_ROWS}'} rows)")
    return "\n".join(lines)


def of_frame(value: Any) -> dict[str, Any] | None:
    """For a data frame or series of pandas or Polars."""
    library = next((kind.__module__.partition(".")[0] for kind in type(value).__mro__ if _is_frame(kind)), "")
    if library not in ("pandas", "polars"):
        return None
    head = value.head(MAX_ROWS)
    head = head if hasattr(type(head), "columns") else head.to_frame()
    if library == "polars":
        return table(list(head.schema.items()), head.rows(), len(value))
    if any(head.index.names) or list(head.index) != list(range(len(head))):
        head = head.reset_index(allow_duplicates=True)
    return table(list(head.dtypes.items()), head.itertuples(index=False, name=None), len(value))


def _is_frame(kind: type) -> bool:
    return kind.__name__ in ("DataFrame", "Series") and kind.__module__.startswith(("pandas", "polars"))
