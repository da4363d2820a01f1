"""Keeps a session's buckets and its tenant's usage in step with the rows that they count."""

from collections import defaultdict
from datetime import UTC, datetime

from django.db.models import F

from sandboxes.events import note_change
from sandboxes.models import Session
from snapshots.models import Bucket, CommandRecord, Snapshot, Usage

# Each divides the next. The first is how often a node samples usage.
SPANS = (5, 30, 180, 900, 3600, 6 * 3600, 86400, 10 * 86400)
SAMPLE_SECONDS = SPANS[0]

_SUMS = ("snapshots", "commands", "failed", "files", "added", "removed", "samples", "cpu_sum")
_PEAKS = ("cpu_max", "memory_mb")


def hour_of(moment: datetime) -> datetime:
    return moment.astimezone(UTC).replace(minute=0, second=0, microsecond=0)


class Tally:
    """Collects what rows add to buckets, or with `sign=-1` take from them. `save` in their transaction."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._changes: defaultdict[tuple[int, int], defaultdict[str, float]] = defaultdict(
            lambda: defaultdict(int)
        )
        self._usage: defaultdict[datetime, defaultdict[str, float]] = defaultdict(lambda: defaultdict(int))

    def snapshot(self, snapshot: Snapshot, sign: int = 1) -> None:
        self._add(snapshot.created_at, snapshots=sign)
        self.changed(snapshot, sign)
        if sign > 0:
            self._usage[hour_of(snapshot.created_at)]["snapshots"] += 1

    def changed(self, snapshot: Snapshot, sign: int = 1) -> None:
        if size := snapshot.changed:
            self._add(
                snapshot.created_at, **{name: sign * size[name] for name in ("files", "added", "removed")}
            )

    def command(self, record: CommandRecord, sign: int = 1) -> None:
        self._add(record.started_at, commands=sign)
        self.outcome(record, sign)
        if sign > 0:
            self._usage[hour_of(record.started_at)]["commands"] += 1

    def outcome(self, record: CommandRecord, sign: int = 1) -> None:
        if record.exit_code:
            self._add(record.started_at, failed=sign)
            if sign > 0:
                self._usage[hour_of(record.started_at)]["failed"] += 1

    def sample(self, at: datetime, cpu: float, memory_mb: int) -> None:
        self._add(at, samples=1, cpu_sum=cpu, cpu_max=cpu, memory_mb=memory_mb)
        self._usage[hour_of(at)]["cpu_seconds"] += cpu * SAMPLE_SECONDS

    def save(self) -> None:
        session = self._session
        note_change(session)
        if self._changes:
            self._save_buckets()
        for hour, amounts in self._usage.items():
            add_usage(session.tenant_id, hour, **amounts)

    def _add(self, moment: datetime, **amounts: float) -> None:
        second = int(moment.timestamp())
        for span in SPANS:
            change = self._changes[span, second - second % span]
            for name, amount in amounts.items():
                change[name] = max(change[name], amount) if name in _PEAKS else change[name] + amount

    def _save_buckets(self) -> None:
        session, starts = self._session, {start for _, start in self._changes}
        nearby = Bucket.objects.filter(session=session, span__in=SPANS, start__in=starts)
        found = {(row.span, row.start): row for row in nearby}
        kept, emptied, empty = [], [], Bucket()
        for (span, start), change in self._changes.items():
            old = found.get((span, start)) or empty
            sums = {name: max(getattr(old, name) + change[name], 0) for name in _SUMS}
            peaks = {name: max(getattr(old, name), change[name]) for name in _PEAKS}
            if any(sums.values()):
                kept.append(Bucket(session=session, span=span, start=start, **sums, **peaks))
            elif old.pk:
                emptied.append(old.pk)
        Bucket.objects.bulk_create(
            kept,
            update_conflicts=True,
            unique_fields=["session", "span", "start"],
            update_fields=[*_SUMS, *_PEAKS],
        )
        if emptied:
            Bucket.objects.filter(pk__in=emptied).delete()


def add_usage(tenant_id: object, hour: datetime, **amounts: float) -> None:
    """Inside a transaction."""
    row = {"tenant_id": tenant_id, "hour": hour}
    if not Usage.objects.filter(**row).update(**{name: F(name) + more for name, more in amounts.items()}):
        Usage.objects.create(**row, **amounts)
