"""CSV that is safe to open in a spreadsheet."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence

CONTENT_TYPE = "text/csv; charset=utf-8"
_PIECE = 64 * 1024

# Where a cell starts with one of these signs, in either width. A spreadsheet whose list separator is the
# semicolon, or that splits at tabs, also starts a cell in the middle of one of ours. Long padding counts too.
_FORMULA = re.compile(r"""(^|[;\t\r\n])(?=[ "\u00a0]{0,64}+[=+\-@\uff1d\uff0b\uff0d\uff20 "\u00a0])""")


def csv_lines(header: Sequence[str], rows: Iterable[Sequence[object]]) -> Iterator[bytes]:
    """In pieces, after the byte order mark by which Excel knows UTF-8. Numbers stay numbers."""
    out = io.StringIO()
    out.write("\ufeff")
    writer = csv.writer(out)
    writer.writerow(map(_cell, header))
    for row in rows:
        writer.writerow(map(_cell, row))
        if out.tell() >= _PIECE:
            yield _drain(out)
    yield _drain(out)


def _cell(value: object) -> object:
    return _FORMULA.sub(r"\1'", value) if isinstance(value, str) else value


def _drain(out: io.StringIO) -> bytes:
    text = out.getvalue()
    out.seek(0)
    out.truncate()
    return text.encode(errors="backslashreplace")
