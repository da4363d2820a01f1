"""What is saved without being asked for: command snapshots, rolling snapshots and the journal.

The functions that save are called with the session's turn, and with a status that was read under it.
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta

from django.conf import settings
from django.db import transaction
from django.db.models import Count, Sum
from django.utils import timezone

from sandboxes import events, lifecycle, links, orders
from sandboxes.backoff import Backoff
from sandboxes.models import EventKind, Session, State
from sandboxes.storage import Room
from sandboxes.text import sentence
from space_runtime.wire import Message, WireError
from tenants.coordination import turns
from tenants.errors import SpaceError

log = logging.getLogger(__name__)

MAX_COMMAND_SNAPSHOTS_AN_HOUR = 3600
MAX_COMMAND_BYTES_AN_HOUR = 4 * 2**30
# While something runs, its use of CPU and memory reaches the timeline this often.
_JOURNAL_SECONDS = 15
_CATCH_UP_SECONDS = 3
_FAILED = "It could not be saved."
_MEMORY_FAILED = "Its files are being saved, but not its memory."
_NO_ROOM = "There is too little room to save its memory."


# Saves catch up soon after the store is back. Trying memory costs a stall, so that may rest for longer.
_saves, _memory_saves = Backoff(60), Backoff()


def _since(session: Session, moment: datetime | None) -> float:
    return (timezone.now() - max(moment or session.created_at, session.state_changed_at)).total_seconds()


def _can_save(session: Session, status: Message) -> bool:
    running = session.state == State.RUNNING and status["state"] == "running"
    return (
        running
        and status["epoch"] == session.epoch
        and not session.one_off
        and not _saves.resting(session.pk)
    )


def _command_due(session: Session, status: Message) -> bool:
    unsaved = status["unsaved"]
    # Another tree than ours means that the reply to its last snapshot was lost.
    if not session.rolling.interval or not (
        unsaved["command"] or unsaved.get("tree") not in (None, session.tree)
    ):
        return False
    room = Room.of(session.tenant)
    return room.for_files and not room.over_quota and _within_budget(session)


def _within_budget(session: Session) -> bool:
    """Any program can pose as a thousand commands a second. Rolling snapshots go on whatever this says."""
    hour = session.snapshots.filter(trigger="command", created_at__gte=timezone.now() - timedelta(hours=1))
    spent = hour.aggregate(count=Count("pk"), size=Sum("stored_bytes", default=0))
    return bool(spent["count"] < MAX_COMMAND_SNAPSHOTS_AN_HOUR and spent["size"] < MAX_COMMAND_BYTES_AN_HOUR)


def _journal_due(session: Session, status: Message) -> bool:
    waited = _since(session, session.journal_at)
    worked = status["unsaved"]["files"] and waited >= _JOURNAL_SECONDS and status["idle_seconds"] < waited
    return bool(status["unsaved"]["journal"] or worked) and Room.of(session.tenant).for_files


def _memory_wanted(session: Session, status: Message) -> bool:
    rolling = session.rolling
    if not session.saves_memory or not status["unsaved"]["memory"] or _memory_saves.resting(session.pk):
        return False
    if rolling.memory_interval == rolling.interval or session.memory_tried_at is None:
        return True
    return (timezone.now() - session.memory_tried_at).total_seconds() >= rolling.memory_interval


def _room_for_memory(session: Session, status: Message) -> bool:
    return Room.of(session.tenant).for_memory(status["usage"]["memory_mb"])


def memory_due(session: Session, status: Message) -> bool:
    return _memory_wanted(session, status) and _room_for_memory(session, status)


def news_due(session: Session, status: Message) -> bool:
    return _can_save(session, status) and (_command_due(session, status) or _journal_due(session, status))


def rolling_due(session: Session, status: Message) -> bool:
    interval = session.rolling.interval
    # Only sweeps look, so a little early is as near as a little late.
    early = min(5 if settings.SPACE_FLEET else 1, interval / 4)
    if (
        not interval
        or _since(session, session.rolled_at) < interval - early
        or not _can_save(session, status)
    ):
        return False
    return (
        bool(status["unsaved"]["files"] or memory_due(session, status)) and Room.of(session.tenant).for_files
    )


def save_news(session: Session, status: Message) -> None:
    if not _can_save(session, status):
        return
    with _backing_off(session):
        if _command_due(session, status):
            _record(session, orders.snapshot_if_changed(session, memory=False, freeze=False), "command")
        elif _journal_due(session, status):
            _record(session, orders.journal(session))


def roll(session: Session, status: Message) -> None:
    if not rolling_due(session, status):
        return
    # The changes of a command that has ended get a snapshot of their own, and it is the quick one.
    if status["unsaved"]["command"]:
        save_news(session, status)
    wanted, began = _memory_wanted(session, status), timezone.now()
    memory = wanted and _room_for_memory(session, status)
    with _backing_off(session):
        outcome = orders.snapshot_if_changed(session, memory=memory, freeze=True)
        with transaction.atomic():
            _record(session, outcome, "rolling")
            lifecycle.change(session, rolled_at=began)
            if memory:
                lifecycle.change(session, memory_tried_at=began, memory_stall_ms=outcome.stall_ms)
            if wanted:
                error = outcome.memory_error if memory else _NO_ROOM
                _show(session, error and f"{_MEMORY_FAILED} {error}")
        if outcome.memory_error:
            _memory_saves.failed(session.pk, 1.5 * session.rolling.interval)
        elif memory:
            _memory_saves.worked(session.pk)


def catch_up(session: Session, *, terminals: bool = False) -> None:
    """Take in what the node has not handed over yet, for a reader. It wakes nothing.

    With `terminals`, also output that is too little to count as news. If the session is busy or its
    node is away, the reader gets what has been recorded.
    """
    if session.state != State.RUNNING or session.one_off or not links.find(session.node_id):
        return
    with suppress(WireError, SpaceError), turns.turn(session.pk, _CATCH_UP_SECONDS) as taken:
        if not taken:
            return
        with lifecycle.exclusively(session):
            if not (status := orders.status(session)) or not _can_save(session, status):
                return
            if news_due(session, status):
                save_news(session, status)
            elif terminals and Room.of(session.tenant).for_files:
                _record(session, orders.journal(session))


@transaction.atomic
def _record(session: Session, outcome: orders.Outcome, trigger: str = "") -> None:
    if outcome.saved:
        lifecycle.record_saved(session, outcome.saved, trigger)
    else:
        lifecycle.record_journal(session, outcome.journal, outcome.stored_bytes)
    if outcome.journal is None:  # Nothing was new, which counts as having asked.
        lifecycle.change(session, journal_at=timezone.now())
    if trigger or not session.rolling.interval:
        _saves.worked(session.pk)
        if (session.snapshot_problem or "").startswith(_FAILED):
            _show(session, None)


@contextmanager
def _backing_off(session: Session) -> Iterator[None]:
    try:
        yield
    except (WireError, SpaceError) as error:
        # The reconciler sees to a sandbox that has gone, and a deleted session needs nothing.
        if error.code not in (
            links.NODE_AWAY,
            "unknown_session",
            "stale_epoch",
            "interrupted",
            "sandbox_died",
        ):
            log.warning("Session %s could not be saved: %s", session.pk, error.message)
            _saves.failed(session.pk, 5)
            _show(session, f"{_FAILED} {error.message}")


@transaction.atomic
def _show(session: Session, problem: str | None) -> None:
    problem = problem and sentence(problem)
    if problem != session.snapshot_problem:
        if problem and not session.snapshot_problem:
            events.record_state(session, EventKind.FAILED, problem)
        lifecycle.change(session, snapshot_problem=problem)
