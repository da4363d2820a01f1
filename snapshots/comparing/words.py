"""Pairs removed lines with the lines that replace them, and finds the words that differ."""

import re
from collections.abc import Iterator
from itertools import accumulate, zip_longest

from space_runtime.store.lines import shared_lines

_WORD = re.compile(r"\w+|\s+|.")
_LOOK_AHEAD = 8
_LEAST_LIKENESS = 0.4
# Comparing two lines costs up to the square of their words.
_BUDGET = 4_000_000

Marks = list[tuple[int, int]]


def pair_lines(removed: list[str], added: list[str]) -> Iterator[tuple[int | None, int | None]]:
    """Every position of both sides once, in order, with lines that are alike side by side."""
    old, new = ([set(_WORD.findall(line)) for line in side] for side in (removed, added))
    x = y = 0
    for at, words in enumerate(old):
        near = range(y, min(len(new), y + at - x + _LOOK_AHEAD))[-2 * _LOOK_AHEAD :]
        likeness = {each: len(words & new[each]) / (len(words | new[each]) or 1) for each in near}
        best = max(likeness, key=likeness.__getitem__, default=None)
        if best is not None and likeness[best] >= _LEAST_LIKENESS:
            yield from zip_longest(range(x, at), range(y, best))
            yield at, best
            x, y = at + 1, best + 1
    yield from zip_longest(range(x, len(old)), range(y, len(new)))


class WordMarker:
    """For one page of lines. Once its budget is spent it marks nothing."""

    def __init__(self) -> None:
        self._left = _BUDGET

    def marks(self, before: str, after: str) -> tuple[Marks, Marks]:
        old, new = _WORD.findall(before), _WORD.findall(after)
        if (cost := len(old) * len(new)) > self._left:
            return [], []
        self._left -= cost
        shared = shared_lines(old, new)
        kept = sum(len(old[at].strip()) for at, _ in shared)
        # Marks all over two unrelated lines would say nothing.
        if kept < _LEAST_LIKENESS * min(len("".join(side.split())) for side in (before, after)):
            return [], []
        return _stretches(old, {at for at, _ in shared}), _stretches(new, {at for _, at in shared})


def _stretches(words: list[str], shared: set[int]) -> Marks:
    edges = [0, *accumulate(map(len, words))]
    marks: Marks = []
    for at in sorted(set(range(len(words))) - shared):
        joins = marks and (
            marks[-1][1] == edges[at] or (marks[-1][1] == edges[at - 1] and words[at - 1].isspace())
        )
        marks.append((marks.pop()[0] if joins else edges[at], edges[at + 1]))
    return marks
