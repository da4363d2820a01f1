"""The stretches of time that plots cover, each in whole steps that end with the present one."""

import time
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from tenants.errors import Invalid

MINUTE = 60
HOUR = 3600
# The seconds in a step, and the number of steps.
RANGES = {"hour": (MINUTE, 60), "day": (HOUR, 24), "week": (HOUR, 7 * 24)}
_FEWEST_STEPS = 10


def instant(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


@dataclass(frozen=True)
class Period:
    name: str
    now: float
    # The start of each step, in Unix seconds.
    steps: range

    @classmethod
    def last(cls, name: str) -> "Period":
        if name not in RANGES:
            raise Invalid(f"range: Choose from {', '.join(RANGES)}.", field="range")
        (step, count), now = RANGES[name], time.time()
        end = (int(now) // step + 1) * step
        return cls(name, now, range(end - count * step, end, step))

    def not_before(self, moment: datetime) -> "Period":
        """Without the steps before that moment, which would squeeze a newcomer's work into a sliver."""
        earlier = (int(moment.timestamp()) - self.steps.start) // self.steps.step
        return replace(self, steps=self.steps[max(0, min(earlier, len(self.steps) - _FEWEST_STEPS)) :])

    @property
    def since(self) -> datetime:
        return instant(self.steps.start)

    def seconds_in(self, start: int) -> float:
        """Less than a whole step for the one that is under way."""
        return max(1, min(self.steps.step, self.now - start))
