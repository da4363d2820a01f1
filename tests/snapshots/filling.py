"""Long histories, written straight to the database of the Django that runs in this process."""

from datetime import timedelta
from uuid import uuid4

from django.db import transaction
from django.utils import timezone

from snapshots.buckets import Tally
from snapshots.models import CommandRecord, Snapshot, Trigger

MINUTE = timedelta(minutes=1)


@transaction.atomic
def fill_history(session, count, *, step=MINUTE, until=None):
    """Snapshots a `step` apart, each after a command and a sample. One command in 50 fails, and one
    snapshot in 500 is named. They all hold the session's own saved state. Returns them, oldest first."""
    session.created_at = (until or timezone.now()) - (count + 1) * step
    tally, snapshots, commands = Tally(session), [], []
    for number in range(1, count + 1):
        at = session.created_at + number * step
        command = CommandRecord(
            session=session,
            command_id=uuid4(),
            command=f"make step-{number}",
            source="api",
            started_at=at - step / 30,
            ended_at=at - step / 60,
            exit_code=int(number % 50 == 0),
        )
        snapshot = Snapshot(
            session=session,
            parent=snapshots[-1].pk if snapshots else None,
            name="" if number % 500 else f"milestone {number}",
            created_at=at,
            trigger=Trigger.ROLLING,
            manifest=session.manifest or "0" * 64,
            tree=session.tree or "0" * 64,
            has_memory=session.has_memory,
            authors=[str(command.command_id)],
            changed={"files": 1, "added": number % 40, "removed": number % 7, "partial": False},
        )
        tally.command(command)
        tally.snapshot(snapshot)
        tally.sample(at, number % 10 / 5, 100 + number % 64)
        commands.append(command)
        snapshots.append(snapshot)
    CommandRecord.objects.bulk_create(commands)
    Snapshot.objects.bulk_create(snapshots)
    session.head = snapshots[-1].pk
    session.save(update_fields=["created_at", "head"])
    tally.save()
    return snapshots
