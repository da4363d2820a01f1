"""The lines that one change added and removed."""

import io
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from space_runtime.store.compare import Change
from space_runtime.store.entries import EntryType
from space_runtime.store.files import Node
from space_runtime.store.lines import shared_lines

MAX_TEXT_BYTES = 4 * 2**20
MAX_TEXT_LINES = 200_000
CONTEXT_LINES = 3


class Line(NamedTuple):
    """`raw` includes the line's ending, if it has one. Numbers start at 1."""

    sign: Literal[" ", "-", "+"]
    old_number: int | None
    new_number: int | None
    raw: bytes

    @property
    def text(self) -> str:
        return self.raw.removesuffix(b"\n").removesuffix(b"\r").decode(errors="replace")


@dataclass(frozen=True)
class Hunk:
    old_start: int
    old_count: int
    new_start: int
    new_count: int
    lines: list[Line]

    @property
    def header(self) -> str:
        sides = (self.old_start, self.old_count), (self.new_start, self.new_count)
        old, new = (f"{start}" if count == 1 else f"{start},{count}" for start, count in sides)
        return f"@@ -{old} +{new} @@"


@dataclass(frozen=True)
class FileDiff:
    """`omitted` says why content that differs has no hunks. A symlink's text is its target."""

    hunks: list[Hunk] = field(default_factory=list)
    omitted: Literal["binary", "too_large"] | None = None

    @property
    def added(self) -> int:
        return sum(line.sign == "+" for hunk in self.hunks for line in hunk.lines)

    @property
    def removed(self) -> int:
        return sum(line.sign == "-" for hunk in self.hunks for line in hunk.lines)


def diff(change: Change) -> FileDiff:
    old, new = change.old_node, change.new_node
    if change.keeps_content:
        return FileDiff()
    if any(node and node.entry.size > MAX_TEXT_BYTES for node in (old, new)):
        return FileDiff(omitted="too_large")
    texts = content_of(old), content_of(new)
    if texts[0] == texts[1]:
        return FileDiff()
    if any(b"\0" in text for text in texts):
        return FileDiff(omitted="binary")
    if any(text.count(b"\n") > MAX_TEXT_LINES for text in texts):
        return FileDiff(omitted="too_large")
    return FileDiff(text_hunks(*texts))


def content_of(node: Node | None) -> bytes:
    if node and node.entry.type == EntryType.FILE:
        return node.vault.read_bytes(node.entry.data.hex())
    return node.entry.data if node and node.entry.type == EntryType.SYMLINK else b""


def text_hunks(old_text: bytes, new_text: bytes, context: int = CONTEXT_LINES) -> list[Hunk]:
    old, new = io.BytesIO(old_text).readlines(), io.BytesIO(new_text).readlines()
    groups: list[list[tuple[range, range]]] = []
    x = y = 0
    for next_x, next_y in [*shared_lines(old, new), (len(old), len(new))]:
        if next_x > x or next_y > y:
            if not groups or x - groups[-1][-1][0].stop > 2 * context:
                groups.append([])
            groups[-1].append((range(x, next_x), range(y, next_y)))
        x, y = next_x + 1, next_y + 1
    return [_hunk(old, new, edits, context) for edits in groups]


def _hunk(old: list[bytes], new: list[bytes], edits: list[tuple[range, range]], context: int) -> Hunk:
    lead, tail = min(context, edits[0][0].start), min(context, len(old) - edits[-1][0].stop)
    first_x, first_y = edits[0][0].start - lead, edits[0][1].start - lead
    end_x, end_y = edits[-1][0].stop + tail, edits[-1][1].stop + tail
    lines: list[Line] = []
    x, y = first_x, first_y
    for removed, added in [*edits, (range(end_x, end_x), range(end_y, end_y))]:
        lines += (Line(" ", x + n + 1, y + n + 1, old[x + n]) for n in range(removed.start - x))
        lines += (Line("-", n + 1, None, old[n]) for n in removed)
        lines += (Line("+", None, n + 1, new[n]) for n in added)
        x, y = removed.stop, added.stop
    old_count, new_count = end_x - first_x, end_y - first_y
    return Hunk(first_x + bool(old_count), old_count, first_y + bool(new_count), new_count, lines)
