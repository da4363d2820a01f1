"""Which lines two texts share, found in bounded time.

difflib can take hours on text made for it. Here the search has a budget; when that runs out,
the result is still a correct diff, but not the shortest.
"""

import bisect
from collections import Counter
from collections.abc import Hashable, Sequence

_BUDGET_STEPS = 2_000_000
_MOST_EDITS_IN_A_GAP = 1000

Match = tuple[int, int]


def shared_lines(old: Sequence[Hashable], new: Sequence[Hashable]) -> list[Match]:
    """Pairs of positions of equal lines, rising on both sides."""
    numbers: dict[Hashable, int] = {}
    a, b = ([numbers.setdefault(line, len(numbers)) for line in side] for side in (old, new))
    # A line that only one side has can match nothing, and would only slow the search.
    common = set(a) & set(b)
    kept_a, kept_b = ([at for at, line in enumerate(side) if line in common] for side in (a, b))
    a, b = [a[at] for at in kept_a], [b[at] for at in kept_b]

    search = _Search()
    matches: list[Match] = []
    x = y = 0
    for next_x, next_y in [*_anchors(a, b), (len(a), len(b))]:
        if next_x > x and next_y > y:
            matches += ((x + i, y + j) for i, j in search.between(a[x:next_x], b[y:next_y]))
        matches.append((next_x, next_y))
        x, y = next_x + 1, next_y + 1
    return [(kept_a[i], kept_b[j]) for i, j in matches[:-1]]


def _anchors(a: list[int], b: list[int]) -> list[Match]:
    """Patience diff: the longest rising run among lines that occur once on each side."""
    in_a, in_b = Counter(a), Counter(b)
    position = {line: j for j, line in enumerate(b) if in_b[line] == 1 and in_a[line] == 1}
    pairs = [(i, position[line]) for i, line in enumerate(a) if line in position]
    tops: list[int] = []
    piles = []
    for _, j in pairs:
        piles.append(pile := bisect.bisect_left(tops, j))
        tops[pile : pile + 1] = [j]
    run: list[Match] = []
    for pair, pile in zip(reversed(pairs), reversed(piles), strict=True):
        if pile == len(tops) - 1 - len(run):
            run.append(pair)
    return run[::-1]


class _Search:
    def __init__(self) -> None:
        self._steps_left = _BUDGET_STEPS

    def between(self, a: list[int], b: list[int]) -> list[Match]:
        head, tail, shorter = 0, 0, min(len(a), len(b))
        while head < shorter and a[head] == b[head]:
            head += 1
        while head + tail < shorter and a[-1 - tail] == b[-1 - tail]:
            tail += 1
        middle = (
            self._myers(a[head : len(a) - tail], b[head : len(b) - tail]) if head + tail < shorter else []
        )
        return [
            *((i, i) for i in range(head)),
            *((head + i, head + j) for i, j in middle),
            *((len(a) - i, len(b) - i) for i in range(tail, 0, -1)),
        ]

    def _myers(self, a: list[int], b: list[int]) -> list[Match]:
        # Round d holds, for each diagonal x - y, the furthest x that d edits reach.
        rounds = [{1: 0}]
        for edits in range(_MOST_EDITS_IN_A_GAP):
            previous, reach = rounds[-1], {}
            for diagonal in range(-edits, edits + 1, 2):
                x = start = _step(previous, diagonal)[0]
                while x < len(a) and x - diagonal < len(b) and a[x] == b[x - diagonal]:
                    x += 1
                reach[diagonal] = x
                if x >= len(a) and x - diagonal >= len(b):
                    return _retrace(rounds, diagonal, x)
                self._steps_left -= 1 + x - start
                if self._steps_left < 0:
                    return []
            rounds.append(reach)
        return []


def _step(previous: dict[int, int], diagonal: int) -> tuple[int, int]:
    """The furthest x that one more edit reaches on a diagonal, and the diagonal that it comes from."""
    inserting, deleting = previous.get(diagonal + 1, -1), previous.get(diagonal - 1, -2) + 1
    return (inserting, diagonal + 1) if inserting >= deleting else (deleting, diagonal - 1)


def _retrace(rounds: list[dict[int, int]], diagonal: int, x: int) -> list[Match]:
    matches: list[Match] = []
    for previous in reversed(rounds):
        start, origin = _step(previous, diagonal)
        matches += ((i, i - diagonal) for i in range(x - 1, start - 1, -1))
        diagonal, x = origin, previous[origin]
    return matches[::-1]
