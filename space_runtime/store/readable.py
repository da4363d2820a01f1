"""A change as a person reads it: decoded, with a new encoding or line ending told once, not on each line."""

from dataclasses import dataclass, field

from space_runtime.store.compare import Change
from space_runtime.store.hunks import (
    CONTEXT_LINES,
    MAX_TEXT_BYTES,
    MAX_TEXT_LINES,
    FileDiff,
    content_of,
    text_hunks,
)
from space_runtime.store.text import Text, decode


@dataclass(frozen=True)
class ReadableDiff(FileDiff):
    """Its lines are UTF-8, whatever the files are."""

    old: Text | None = field(default=None, repr=False)
    new: Text | None = field(default=None, repr=False)


def readable_diff(change: Change, *, context: int = CONTEXT_LINES) -> ReadableDiff:
    nodes = change.old_node, change.new_node
    if change.keeps_content:
        return ReadableDiff()
    if any(node and not node.is_folder and node.entry.size > MAX_TEXT_BYTES for node in nodes):
        return ReadableDiff(omitted="too_large")
    old, new = (decode(content_of(node)) for node in nodes)
    if old is None or new is None:
        return ReadableDiff(omitted="binary")
    # Where a file mixes its endings, the ending of a single line may be the change.
    exact = all(nodes) and "mixed" in (old.line_ending, new.line_ending)
    before, after = (
        (text.content if exact and text.line_ending != "CR" else text.with_lf).encode(
            errors="surrogateescape"
        )
        for text in (old, new)
    )
    if max(before.count(b"\n"), after.count(b"\n")) > MAX_TEXT_LINES:
        return ReadableDiff(omitted="too_large")
    return ReadableDiff(text_hunks(before, after, context), None, nodes[0] and old, nodes[1] and new)
