"""A session's log as marks for its timeline, in two queries however long the log is."""

from datetime import datetime
from typing import Any

from django.db.models import Count, F, Max, Min, Sum

from network.access import log_of
from sandboxes.models import Session

MAX_STRETCHES = 200
_SECONDS = (1, 5, 30, 180, 1800, 6 * 3600, 10 * 86400)


def marks(session: Session, since: datetime, until: datetime) -> list[dict[str, Any]]:
    """Oldest first: one for each outcome in each stretch, at the finest width that gives few enough."""
    entries = log_of(session, since=since, until=until)
    used = entries.aggregate(
        **{f"of_{each}": Count(F("second") / each, distinct=True) for each in _SECONDS[:-1]}
    )
    seconds = next(each for each in _SECONDS if used.get(f"of_{each}", 0) <= MAX_STRETCHES)
    stretches = entries.values("outcome", stretch=F("second") / seconds).annotate(
        first=Min("created_at"),
        last=Max("last_at"),
        exchanges=Sum("count"),
        hosts=Count("host", distinct=True),
        some_host=Min("host"),
    )
    return [
        {"from": each["first"], "to": each["last"], "host": each["some_host"], **each}
        for each in stretches.order_by("first")
    ]
