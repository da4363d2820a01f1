"""A session's history for a time range. Each query reads a bounded number of rows, through an index."""

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import Any

from django.db.models import Q, QuerySet
from django.utils import timezone

from network import lane
from sandboxes.models import Session
from snapshots import command_text
from snapshots.actions.journal import BRIEF
from snapshots.buckets import SPANS
from snapshots.lineage import Lineage, Stretch
from snapshots.models import CHOSEN, Bucket

MAX_BUCKETS = 200
MAX_ITEMS = 300
MAX_NOTABLE = 100
MAX_EVENTS = 300
_COMMAND_TEXT = 200
_IDLE = timedelta(minutes=2)

Row = dict[str, Any]


def timeline(session: Session, since: datetime | None = None, until: datetime | None = None) -> Row:
    """By default from its creation to now. Lists are oldest first."""
    now = timezone.now()
    shown = Stretch(since or session.created_at, until or max(now, since or now))
    span, buckets = _buckets(session, shown)
    snapshots, all_snapshots = _snapshots(session, shown)
    commands, all_commands = _commands(session, shown)
    events = session.events.filter(created_at__range=shown).order_by("-created_at", "-pk")
    newest = list(
        events.values("id", "created_at", "kind", "message", "limit", "snapshot", "details")[: MAX_EVENTS + 1]
    )
    busy = [Stretch(bucket["at"], bucket["at"] + timedelta(seconds=span)) for bucket in buckets]
    busy += [Stretch(event["created_at"], event["created_at"]) for event in newest]
    network = lane.marks(session, *shown)
    busy += [Stretch(mark["from"], mark["to"]) for mark in network]
    abandoned = Lineage(session).left_behind(now)
    return {
        "version": session.history_version,
        "from": shown.start,
        "to": shown.end,
        "created_at": session.created_at,
        "now": now,
        "state": session.state,
        "head": session.head,
        "snapshots": snapshots,
        "all_snapshots": all_snapshots,
        "commands": commands,
        "all_commands": all_commands,
        "events": newest[:MAX_EVENTS][::-1],
        "all_events": len(newest) <= MAX_EVENTS,
        "network": network,
        "bucket_seconds": span,
        "buckets": buckets,
        "idle": _ranges(_gaps(busy, Stretch(max(shown.start, session.created_at), min(shown.end, now)))),
        "abandoned": _ranges(each for each in abandoned if each.start < shown.end and each.end > shown.start),
    }


def _exceeds(rows: QuerySet[Any], most: int) -> bool:
    return rows[most : most + 1].exists()


def _buckets(session: Session, shown: Stretch) -> tuple[int, list[Row]]:
    """The finest that are few enough. Idle time has none, so it costs no detail."""
    start, end = (int(moment.timestamp()) for moment in shown)
    levels = {
        span: session.buckets.filter(span=span, start__gt=start - span, start__lte=end) for span in SPANS
    }
    crowded = {span: _exceeds(levels[span], MAX_BUCKETS) for span in SPANS[:-1]}
    span = next(span for span in SPANS if not crowded.get(span))
    return span, [_bucket(row) for row in levels[span].order_by("-start")[:MAX_BUCKETS]][::-1]


def _bucket(row: Bucket) -> Row:
    counts = {
        name: getattr(row, name) for name in ("snapshots", "commands", "failed", "files", "added", "removed")
    }
    usage: Row = dict.fromkeys(("cpu", "cpu_max", "memory_mb"))
    if row.samples:
        usage = {
            "cpu": round(row.cpu_sum / row.samples, 3),
            "cpu_max": row.cpu_max,
            "memory_mb": row.memory_mb,
        }
    return {"at": datetime.fromtimestamp(row.start, UTC), **counts, **usage}


def _snapshots(session: Session, shown: Stretch) -> tuple[list[Row], bool]:
    rows = session.snapshots.filter(created_at__range=shown).order_by("-created_at")
    complete = not _exceeds(rows, MAX_ITEMS)
    fields = rows.values(
        "id", "parent", "name", "created_at", "trigger", "has_memory", "saved_on", "changed", "authors"
    )
    found: list[Any] = [*fields[: MAX_ITEMS if complete else 1], *fields.filter(CHOSEN)[:MAX_NOTABLE]]
    for row in found:
        row["memory_loads"] = row["has_memory"] and row["saved_on"] == session.backend
    return _in_order(found, "id", "created_at"), complete


def _commands(session: Session, shown: Stretch) -> tuple[list[Row], bool]:
    reaching = Q(ended_at=None) | Q(ended_at__gte=shown.start)
    begun = session.command_records.filter(reaching, started_at__lte=shown.end).order_by("-started_at")
    fields = begun.values(
        *("command_id", "sealed_command", "source", "terminal", "background", "started_at", "ended_at"),
        *("exit_code", "timed_out", "cut_short", "output", "output_bytes"),
    )
    recent = fields.filter(started_at__gte=shown.start - BRIEF)
    complete = not _exceeds(recent.values("pk"), MAX_ITEMS)
    found = [
        *(recent[:MAX_ITEMS] if complete else recent.filter(exit_code__gt=0)[:MAX_NOTABLE]),
        *fields.filter(lengthy=True)[:MAX_NOTABLE],
    ]
    commands = _in_order(found, "command_id", "started_at")
    read = command_text.reader(session.tenant)
    for command in commands:
        text = read(command.pop("sealed_command"))[:_COMMAND_TEXT]
        command |= {"command": text, "has_output": command.pop("output") is not None}
    return commands, complete


def _in_order(rows: list[Any], key: str, time: str) -> list[Row]:
    return sorted({row[key]: row for row in rows}.values(), key=lambda row: row[time])


def _gaps(busy: list[Stretch], within: Stretch) -> Iterable[Stretch]:
    quiet_since = within.start
    for start, end in [*sorted(busy), (within.end, within.end)]:
        if min(start, within.end) - quiet_since >= _IDLE:
            yield Stretch(quiet_since, min(start, within.end))
        quiet_since = max(quiet_since, end)


def _ranges(stretches: Iterable[Stretch]) -> list[Row]:
    return [{"from": start, "to": end} for start, end in stretches]
