"""Lines of code as HTML, with syntax colours and marked words."""

import posixpath
from collections.abc import Sequence
from itertools import pairwise

from django.utils.safestring import SafeString, mark_safe

from sandboxes.previews import workers
from tenants.pages.tags import as_text

MAX_COLOURED_CHARACTERS = 128 * 1024

# A start, an end and a class.
Colour = tuple[int, int, str]


def colours_of(path: str, lines: Sequence[str]) -> list[list[Colour]]:
    """For each line. What lies past the limits of size and time has none."""
    found: list[list[Colour]] = [[] for _ in lines]
    if not lines:
        return found
    text = "\n".join(lines)[:MAX_COLOURED_CHARACTERS] + "\n"
    number = offset = 0
    for start, end, kind in workers.run("colours", posixpath.basename(path), text) or ():
        while number < len(lines) and start < end:
            line_end = offset + len(lines[number])
            if start < line_end:
                found[number].append((start - offset, min(end, line_end) - offset, kind))
            if end <= line_end:
                break
            number, offset = number + 1, line_end + 1
            start = max(start, offset)
    return found


def line_html(text: str, colours: Sequence[Colour] = (), marks: Sequence[tuple[int, int]] = ()) -> SafeString:
    kinds = {end: "" for _, end, _ in colours} | {start: kind for start, _, kind in colours}
    marked = {end: False for _, end in marks} | {start: True for start, _ in marks}
    edges = sorted(edge for edge in {0, len(text), *kinds, *marked} if edge <= len(text))
    pieces: list[str] = []
    kind, in_mark = "", False
    for start, end in pairwise(edges):
        kind = kinds.get(start, kind)
        if marked.get(start, in_mark) != in_mark:
            in_mark = not in_mark
            pieces.append("<mark>" if in_mark else "</mark>")
        piece = as_text(text[start:end])
        pieces.append(f'<span class="s-{kind}">{piece}</span>' if kind else piece)
    return mark_safe("".join(pieces) + "</mark>" * in_mark)
