"""Leaving a session alone for a while after something failed for it."""

import time
from collections.abc import Hashable

_LONGEST_SECONDS = 900
_MOST_REMEMBERED = 100_000


class Backoff:
    """Each failure in a row doubles the rest."""

    def __init__(self, longest: float = _LONGEST_SECONDS) -> None:
        self._longest = longest
        self._rests: dict[Hashable, tuple[float, float]] = {}

    def resting(self, subject: Hashable) -> bool:
        return time.monotonic() < self._rests.get(subject, (0, 0))[0]

    def failed(self, subject: Hashable, first_seconds: float) -> None:
        if len(self._rests) >= _MOST_REMEMBERED:
            self._rests.clear()
        seconds = min(2 * self._rests.get(subject, (0, first_seconds / 2))[1], self._longest)
        self._rests[subject] = time.monotonic() + seconds, seconds

    def worked(self, subject: Hashable) -> None:
        self._rests.pop(subject, None)
