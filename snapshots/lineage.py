"""Which stretches of a session's past led to a moment. A rewind or a lost node leaves the others behind."""

from datetime import UTC, datetime
from itertools import pairwise
from typing import NamedTuple

from django.db.models import Q

from sandboxes.models import LEAPS, Session

# Beyond this many leaps back, all that came before counts as one stretch.
_MAX_REWINDS = 200
_DAWN = datetime.fromtimestamp(0, UTC)


class Stretch(NamedTuple):
    start: datetime
    end: datetime


class Lineage:
    def __init__(self, session: Session) -> None:
        rewinds = session.events.filter(kind__in=LEAPS).order_by("-created_at")
        self._leaps = [
            (at, datetime.fromisoformat(details["to_at"]))
            for at, details in rewinds.values_list("created_at", "details")[:_MAX_REWINDS]
            if "to_at" in details
        ]

    def leading_to(self, moment: datetime) -> list[Stretch]:
        """Oldest first."""
        stretches = []
        for at, target in self._leaps:
            if at <= moment:
                stretches.append(Stretch(at, moment))
                moment = target
        return [Stretch(_DAWN, moment), *reversed(stretches)]

    def left_behind(self, moment: datetime) -> list[Stretch]:
        return [Stretch(before.end, after.start) for before, after in pairwise(self.leading_to(moment))]

    def during(self, field: str, moment: datetime) -> Q:
        """Matches rows whose `field` lies on the way to `moment`."""
        return Q(*((f"{field}__range", stretch) for stretch in self.leading_to(moment)), _connector=Q.OR)
