"""Timing things, and the lines of the table."""

import math
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

HEADING = (
    "| Work | Median (95th percentile) | Beside | Its median (95th) | Ratio | Target | Met | Warm starts |\n"
    "|---|---|---|---|---|---|---|---|"
)


@dataclass(frozen=True)
class Figure:
    work: str
    ours: str
    peer: str = ""
    theirs: str = ""
    ratio: str = ""
    target: str = ""
    met: bool | None = None
    warm: Sequence[bool] = ()

    def line(self) -> str:
        verdict = {None: "", True: "yes", False: "**no**"}[self.met]
        warm = f"{sum(self.warm) / len(self.warm):.0%}" if self.warm else ""
        cells = (self.work, self.ours, self.peer, self.theirs, self.ratio, self.target, verdict, warm)
        return f"| {' | '.join(cells)} |"


def compared(
    work: str,
    ours: Sequence[float],
    peer: str,
    theirs: Sequence[float],
    at_most: float | None = None,
    warm: Sequence[bool] = (),
) -> Figure:
    """Of two series of seconds. The ratio is of their medians."""
    ratio = statistics.median(ours) / statistics.median(theirs)
    target, met = (f"{at_most:g}x", ratio <= at_most) if at_most else ("", None)
    return Figure(work, spread(ours), peer, spread(theirs), f"{_short(ratio)}x", target, met, warm)


def spread(seconds: Sequence[float]) -> str:
    median, high = statistics.median(seconds), sorted(seconds)[math.ceil(0.95 * len(seconds)) - 1]
    factor, unit = (1, "s") if median >= 2 else (1000, "ms")
    return f"{_short(median * factor)} {unit} ({_short(high * factor)})"


def _short(number: float) -> str:
    return f"{number:,.{0 if number >= 100 else 1 if number >= 10 else 2 if number >= 0.1 else 3}f}"


def timed(work: Callable[..., object], *arguments: object, **options: object) -> float:
    began = time.perf_counter()
    work(*arguments, **options)
    return time.perf_counter() - began
