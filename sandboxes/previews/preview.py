"""Chooses how the start of a file is shown."""

import posixpath
from dataclasses import dataclass, field, replace

from django.utils.safestring import SafeString, mark_safe

from sandboxes.previews import workers
from sandboxes.previews.code import colours_of, line_html
from sandboxes.previews.images import MAX_IMAGE_BYTES, image_type
from sandboxes.previews.tables import Table, read_table
from space_runtime.store.text import Text, decode
from tenants.pages.tags import as_label

PREVIEW_BYTES = 128 * 1024
PREVIEW_LINES = 3000
_HTML_CHARACTERS = 700_000

_FORMATS = {".csv": "Table", ".tsv": "Table", ".md": "Preview", ".markdown": "Preview"}


@dataclass(frozen=True)
class Preview:
    """With neither `image` nor `text`, the file is binary."""

    image: bool = False
    text: Text | None = None
    lines: list[SafeString] = field(default_factory=list)
    table: Table | None = None
    document: SafeString | None = None
    # The name of the view that it has besides its source.
    formatted_as: str | None = None
    cut: bool = False


def preview_of(path: str, size: int, data: bytes, *, source: bool, page_url: str, image_url: str) -> Preview:
    """`data` is the whole file, or more than PREVIEW_BYTES of it."""
    if image_type(data):
        return Preview(image=size <= MAX_IMAGE_BYTES)
    whole = len(data) <= PREVIEW_BYTES
    if (text := decode(data[:PREVIEW_BYTES], whole=whole)) is None:
        return Preview()
    formatted_as = _FORMATS.get(posixpath.splitext(path)[1].lower())
    plain = Preview(text=text, formatted_as=formatted_as, cut=not whole)
    if formatted_as == "Table" and not source and (table := read_table(text.editable, whole=whole)):
        return replace(plain, table=table, cut=table.cut)
    lines = text.with_lf.removesuffix("\n").split("\n") if text.content else []
    if formatted_as == "Preview" and not source:
        spelled = "\n".join("\t".join(map(as_label, line.split("\t"))) for line in lines)
        if html := workers.run("markdown", spelled, posixpath.dirname(path), page_url, image_url):
            return replace(plain, document=mark_safe(html))
    shown, room = [], _HTML_CHARACTERS
    for line, colours in zip(lines, colours_of(path, lines[:PREVIEW_LINES]), strict=False):
        if len(html := line_html(line, colours)) > room:
            # No character becomes more than this much HTML.
            shown.append(line_html(line[: room // 40]))
            return replace(plain, lines=shown, cut=True)
        shown.append(html)
        room -= len(html)
    return replace(plain, lines=shown, cut=not whole or len(shown) < len(lines))
