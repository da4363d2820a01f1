"""Lays out part of a file's diff for a page, within a budget: a sandbox chooses how large it is."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby, islice
from typing import NamedTuple

from sandboxes.previews.code import MAX_COLOURED_CHARACTERS, Colour, colours_of, line_html
from snapshots.comparing.review import FileReview
from snapshots.comparing.words import Marks, WordMarker, pair_lines
from space_runtime.store import Line
from space_runtime.store.text import Text

LONGEST_LINE = 2000
FIRST_ROWS, LATER_ROWS = 400, 1500
PART_CHARACTERS = 400_000
# A longer run of changed lines is paired piece by piece, so a page pays only for what it shows.
_MOST_PAIRED = 400
_KINDS = {"+": "added", "-": "removed", " ": "same"}


class Cell(NamedTuple):
    kind: str
    line: Line
    html: str
    remark: str


class Row(NamedTuple):
    """A hunk's header, or the two sides of a line. In a unified diff it has one side."""

    header: str = ""
    old: Cell | None = None
    new: Cell | None = None

    @property
    def only(self) -> Cell | None:
        return self.new or self.old

    @property
    def sides(self) -> list[tuple[int | None, Cell | None]]:
        old, new = self.old, self.new
        return [(old.line.old_number if old else None, old), (new.line.new_number if new else None, new)]


@dataclass(frozen=True)
class Part:
    rows: list[Row]
    # Where the next part starts, if there is one.
    following: int | None


class _Pair(NamedTuple):
    header: str = ""
    old: Line | None = None
    new: Line | None = None


def lay_out(review: FileReview, *, split: bool, start: int = 0) -> Part:
    limit = LATER_ROWS if start else FIRST_ROWS
    pairs = list(islice(_pairs(review), start, start + limit + 1))
    change, diff = review.change, review.diff
    old_lines = {pair.old.old_number or 0: pair.old for pair in pairs if pair.old and pair.old.sign == "-"}
    new_lines = {pair.new.new_number or 0: pair.new for pair in pairs if pair.new}
    old_colours = _colours(change.old_path or change.path, diff.old, old_lines)
    new_colours = _colours(change.path, diff.new, new_lines)
    is_file = all(side.type == "file" for side in (change.old, change.new) if side)

    def cell(line: Line | None, marks: Marks) -> Cell | None:
        if line is None:
            return None
        colours = new_colours[line.new_number] if line.new_number else old_colours[line.old_number or 0]
        text, remark = _text(line), ""
        if len(text) > LONGEST_LINE:
            remark = f"{len(text) - LONGEST_LINE:,} more characters"
        elif is_file and line.sign != " " and not line.raw.endswith(b"\n"):
            remark = "No newline at the end"
        return Cell(_KINDS[line.sign], line, line_html(text[:LONGEST_LINE], colours, marks), remark)

    rows: list[Row] = []
    marker, room = WordMarker(), PART_CHARACTERS
    for header, old, new in pairs[:limit]:
        if room <= 0:
            break
        marks = marker.marks(_start(old), _start(new)) if old and new and old is not new else ([], [])
        rows.append(row := Row(header, cell(old, marks[0]), cell(new, marks[1])))
        room -= sum(len(side.html) for side in (row.old, row.new) if side)
    following = start + len(rows) if len(rows) < len(pairs) else None
    return Part(rows if split else list(_unified(rows)), following)


def _text(line: Line) -> str:
    return line.raw.removesuffix(b"\n").decode(errors="surrogateescape")


def _start(line: Line) -> str:
    return _text(line)[:LONGEST_LINE]


def _pairs(review: FileReview) -> Iterator[_Pair]:
    for hunk in review.diff.hunks:
        if review.change.old_node and review.change.new_node:
            yield _Pair(hunk.header)
        for same, run in groupby(hunk.lines, key=lambda line: line.sign == " "):
            lines = list(run)
            if same:
                yield from (_Pair("", line, line) for line in lines)
                continue
            removed, added = ([line for line in lines if line.sign == sign] for sign in "-+")
            for at in range(0, max(len(removed), len(added)), _MOST_PAIRED):
                old, new = removed[at : at + _MOST_PAIRED], added[at : at + _MOST_PAIRED]
                for x, y in pair_lines(*([_text(line)[:200] for line in side] for side in (old, new))):
                    yield _Pair("", None if x is None else old[x], None if y is None else new[y])


def _colours(path: str, whole: Text | None, lines: dict[int, Line]) -> dict[int, list[Colour]]:
    """From the top of the file if that is near enough, since a hunk may begin inside a string."""
    if not lines:
        return {}
    last = max(lines)
    above = whole.with_lf[:MAX_COLOURED_CHARACTERS].split("\n")[:last] if whole else []
    if len(above) == last:
        found = colours_of(path, above)
        return {number: found[number - 1] for number in lines}
    return dict(zip(lines, colours_of(path, [_start(line) for line in lines.values()]), strict=True))


def _unified(rows: list[Row]) -> Iterator[Row]:
    for changed, run in groupby(rows, key=lambda row: bool(row.only and row.only.kind != "same")):
        block = list(run)
        if changed:
            yield from (Row(old=row.old) for row in block if row.old)
            yield from (Row(new=row.new) for row in block if row.new)
        else:
            yield from block
