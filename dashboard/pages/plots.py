"""Plots as plain SVG, drawn here. One step of time is one unit wide, and the whole is 100 units high."""

import json
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby

Values = Sequence[float | None]
Words = Callable[[float], str]

_BAR_GAP = 0.14
# So that a small figure beside a large one still shows.
_LEAST_HEIGHT = 2


@dataclass(frozen=True)
class Plot:
    title: str
    headline: str
    steps: range
    top: str
    # JSON: what the pointer shows for each step.
    readouts: str
    empty: bool
    bars: str = ""
    bad_bars: str = ""
    area: str = ""
    line: str = ""


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{round(value, 3):.3g}"


def round_up(value: float) -> float:
    """To 1, 2, 3 or 5 times a power of ten."""
    if value <= 0:
        return 1
    power = 10.0 ** math.floor(math.log10(value))
    return next(power * factor for factor in (1, 2, 3, 5, 10) if power * factor >= value)


def _height(value: float, top: float) -> float:
    return round(min(100, max(_LEAST_HEIGHT, 100 * value / top)), 1) if value else 0


def _bars(values: Values, top: float) -> str:
    return "".join(
        f"M{step + _BAR_GAP:g} 100v-{_height(value, top):g}h{1 - 2 * _BAR_GAP:g}V100z"
        for step, value in enumerate(values)
        if value
    )


def counts(
    title: str, headline: str, steps: range, values: Sequence[float], failed: Sequence[float] = ()
) -> Plot:
    """Bars, with the part that failed marked."""
    top = round_up(max(values))
    readouts = [number(value) for value in values]
    for step, count in enumerate(failed):
        readouts[step] += f", {number(count)} failed" if count else ""
    drawing = {"bars": _bars(values, top), "bad_bars": _bars(failed, top)}
    return Plot(title, headline, steps, number(top), json.dumps(readouts), not any(values), **drawing)


def amounts(title: str, headline: str, steps: range, values: Sequence[float], words: Words) -> Plot:
    """Bars of something that has a unit. The highest reaches the top."""
    top = max(values)
    readouts = json.dumps([words(value) for value in values])
    return Plot(title, headline, steps, words(top), readouts, not top, bars=_bars(values, top))


def level(
    title: str, headline: str, steps: range, values: Values, words: Words = number, *, top: float = 0
) -> Plot:
    """A stepped line, with a gap wherever nothing was measured."""
    highest = max((value or 0 for value in values), default=0)
    top = top if top and top >= highest else round_up(highest)
    line = area = ""
    for measured, run in groupby(enumerate(values), key=lambda pair: pair[1] is not None):
        if measured:
            points = [(step, 100 - _height(value or 0, top)) for step, value in run]
            outline = "".join(f"V{y:g}h1" for _, y in points)
            line += f"M{points[0][0]} {points[0][1]:g}{outline}"
            area += f"M{points[0][0]} 100{outline}V100z"
    readouts = json.dumps(["not measured" if value is None else words(value) for value in values])
    return Plot(title, headline, steps, words(top), readouts, not line, area=area, line=line)
