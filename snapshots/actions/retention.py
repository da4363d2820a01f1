"""Forgets what is older than its tenant keeps. Only rows go here; collection then frees their data."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from typing import Any

from django.db import transaction
from django.db.models import Exists, F, IntegerField, OuterRef, Q, QuerySet, Sum, Window
from django.db.models.functions import Least
from django.utils import timezone

from sandboxes import events
from sandboxes.models import Session
from snapshots.actions.collection import want_collection
from snapshots.actions.snapshots import remove
from snapshots.buckets import SPANS, Tally
from snapshots.models import CHOSEN, BisectionState, Bucket, CommandRecord, Recording, Snapshot, Trigger
from tenants import keys
from tenants.coordination import scope, turns
from tenants.models import Tenant

BATCH = 200
MAX_COMMANDS = 100_000
MAX_OUTPUT_BYTES = 512 * 2**20
_OUTPUT_KEPT = 64 * 1024
_TURN_SECONDS = 1


def dispensable(tenant: Tenant) -> QuerySet[Snapshot]:
    """The snapshots that nobody chose and nothing needs. A paused session's state is its head."""
    sessions = Session.objects.filter(tenant=tenant)
    return (
        Snapshot.objects.filter(session__tenant=tenant)
        .exclude(CHOSEN)
        .exclude(Exists(sessions.filter(pk=OuterRef("session"), head=OuterRef("pk"))))
        .exclude(Exists(sessions.filter(parent=OuterRef("pk"))))
        .exclude(trigger=Trigger.FORK, session__parent__isnull=False, parent=F("session__parent"))
        .exclude(session__in=sessions.filter(bisections__state=BisectionState.RUNNING))
    )


@contextmanager
def quietly(session: Session) -> Iterator[bool]:
    """A transaction with the session's turn, so beside no snapshot, fork or rewind. False if it is busy."""
    with (
        turns.turn(session.pk, _TURN_SECONDS) as taken,
        scope.within(session.tenant_id),
        transaction.atomic(),
    ):
        yield taken


def expire_due() -> None:
    # Nobody can name a snapshot to keep it while the key is away, so nothing expires then.
    for tenant in filter(keys.usable, Tenant.objects.all()):
        with scope.within(tenant.pk):
            expire(tenant, timezone.now() - timedelta(days=tenant.retention_days))
    for session in Session.objects.filter(journal_at__gte=timezone.now() - timedelta(minutes=10)):
        _bound_commands(session)


def _bound_commands(session: Session) -> None:
    """However young they are, the oldest commands go past one bound, and their output past another."""
    newest = session.command_records.order_by("-pk")
    if last := newest.values_list("pk", flat=True)[MAX_COMMANDS:].first():
        _in_batches(session, _drop_commands, newest.filter(pk__lte=last))
    with_output = newest.exclude(output=None)
    totals = with_output.annotate(
        total=Window(Sum(Least("output_bytes", _OUTPUT_KEPT, output_field=IntegerField())), order_by="-pk")
    )
    if last := totals.filter(total__gt=MAX_OUTPUT_BYTES).values_list("pk", flat=True).first():
        with_output.filter(pk__lte=last).update(output=None)
        want_collection(session)


def _in_batches(session: Session, drop: Callable[[Session, Any], int], old: QuerySet[Any]) -> None:
    more = True
    while more:
        with quietly(session) as taken:
            more = taken and drop(session, old) == BATCH


def expire(tenant: Tenant, cutoff: datetime) -> None:
    """Each batch is a transaction of its own. What a crash or a busy session leaves, the next call finds."""
    second = int(cutoff.timestamp())
    over = Q(*(Q(span=span, start__lte=second - span) for span in SPANS), _connector=Q.OR)
    ours = {"session__tenant": tenant}
    kinds: tuple[tuple[Callable[[Session, Any], int], QuerySet[Any]], ...] = (
        (_drop_snapshots, dispensable(tenant).filter(created_at__lt=cutoff)),
        (_drop_commands, CommandRecord.objects.filter(started_at__lt=cutoff, ended_at__lt=cutoff, **ours)),
        (_drop_recordings, Recording.objects.filter(ended_at__lt=cutoff, **ours)),
        (_drop_samples, Bucket.objects.filter(over, samples__gt=0, **ours)),
    )
    for drop, old in kinds:
        for session in Session.objects.filter(pk__in=old.values("session")):
            _in_batches(session, drop, old.filter(session=session))


def _drop_snapshots(session: Session, old: QuerySet[Snapshot]) -> int:
    if rows := list(old.order_by("created_at")[:BATCH]):
        remove(session, rows)
    return len(rows)


def _drop_commands(session: Session, old: QuerySet[CommandRecord]) -> int:
    tally = Tally(session)
    if rows := list(old.only("started_at", "exit_code").order_by("started_at")[:BATCH]):
        for row in rows:
            tally.command(row, -1)
        CommandRecord.objects.filter(pk__in=[row.pk for row in rows]).delete()
        tally.save()
        want_collection(session)
    return len(rows)


def _drop_recordings(session: Session, old: QuerySet[Recording]) -> int:
    count, _ = Recording.objects.filter(pk__in=old.values("pk")[:BATCH]).delete()
    if count:
        want_collection(session)
    return count


def _drop_samples(session: Session, old: QuerySet[Bucket]) -> int:
    """A bucket stays for as long as it counts a snapshot or command that is kept."""
    batch = Bucket.objects.filter(pk__in=list(old.values_list("pk", flat=True)[:BATCH]))
    count = batch.update(samples=0, cpu_sum=0, cpu_max=0, memory_mb=0)
    batch.filter(snapshots=0, commands=0).delete()
    events.note_change(session)
    return count
