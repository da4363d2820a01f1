"""Takes in a node's journal (docs/protocol.md). All here runs inside the transaction of its sender."""

from datetime import datetime, timedelta
from typing import Any
from uuid import UUID, uuid4

from django.utils import timezone

from sandboxes.models import EventKind, Session
from sandboxes.replies import moment
from snapshots.actions.collection import want_collection
from snapshots.buckets import Tally
from snapshots.models import CommandRecord, Recording
from space_runtime.wire import Message

MAX_RECORDING_BYTES = 256 * 2**20
# A command that ran for longer is marked as lengthy.
BRIEF = timedelta(minutes=1)

_OUTCOME = ("ended_at", "exit_code", "timed_out", "cut_short", "lengthy", "output", "output_bytes")
_ENDS_PROCESSES = (EventKind.PROCESSES_LOST, EventKind.FILES_LOST, EventKind.REWOUND)


def take_in(session: Session, journal: Message, **_: Any) -> None:
    tally = Tally(session)
    _take_commands(session, journal["commands"], tally)
    if journal["running"] is not None:
        _cut_short(session, but=journal["running"])
    for sample in journal["samples"]:
        tally.sample(_time(session, sample["at"]), sample["cpu"], sample["memory_mb"])
    _take_recordings(session, journal["recordings"])
    tally.save()
    # The journal itself is needed no more.
    want_collection(session)


def end_commands_with_sandbox(session: Session, kind: EventKind, **_: Any) -> None:
    """Those that a rewind brings back are reported again, and then run on."""
    if kind in _ENDS_PROCESSES:
        _cut_short(session, but=[])


def _time(session: Session, value: float) -> datetime:
    """A fork's commands may be older than it is, and a node's clock may run ahead."""
    return min(max(moment(value), session.created_at), timezone.now())


def _take_commands(session: Session, entries: list[Message], tally: Tally) -> None:
    known = session.command_records.filter(command_id__in=[entry["id"] for entry in entries])
    records = {record.command_id: record for record in known}
    new, updated = [], []
    for entry in entries:
        record, started_at = records.get(UUID(entry["id"])), _time(session, entry["started_at"])
        if record and record.exit_code is not None:
            # A rewind has brought back a command that had ended. How it ended then stays on record.
            session.command_records.filter(pk=record.pk).update(command_id=uuid4())
            record, started_at = None, max(started_at, session.state_changed_at)
        if record is None:
            said = {name: entry[name] for name in ("command", "source", "terminal", "background")}
            record = CommandRecord(session=session, command_id=entry["id"], started_at=started_at, **said)
            _set_outcome(session, record, entry)
            tally.command(record)
            new.append(record)
        else:
            _set_outcome(session, record, entry)
            tally.outcome(record)
            updated.append(record)
    CommandRecord.objects.bulk_create(new)
    CommandRecord.objects.bulk_update(updated, _OUTCOME)


def _set_outcome(session: Session, record: CommandRecord, entry: Message) -> None:
    record.ended_at, record.cut_short, record.lengthy = None, False, True
    if entry["ended_at"] is not None:
        record.ended_at = max(_time(session, entry["ended_at"]), record.started_at)
        record.lengthy = record.ended_at - record.started_at > BRIEF
        for name in ("exit_code", "timed_out", "output", "output_bytes"):
            setattr(record, name, entry[name])


def _cut_short(session: Session, *, but: list[str]) -> None:
    unended = session.command_records.filter(lengthy=True, ended_at=None)
    unended.exclude(command_id__in=but).update(ended_at=timezone.now(), cut_short=True)


def _take_recordings(session: Session, entries: list[Message]) -> None:
    if not entries:
        return
    total = session.recordings.order_by("-total_bytes").values_list("total_bytes", flat=True).first() or 0
    rows = []
    for entry in entries:
        total += entry["bytes"]
        times = {name: moment(entry[name]) for name in ("started_at", "ended_at")}
        said = {name: entry[name] for name in ("terminal", "bytes", "address")}
        rows.append(Recording(session=session, total_bytes=total, **times, **said))
    Recording.objects.bulk_create(rows)
    if total > MAX_RECORDING_BYTES:
        session.recordings.filter(total_bytes__lte=total - MAX_RECORDING_BYTES).delete()
