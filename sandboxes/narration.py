"""The events that tell a session's owner what a step of its life kept, and what it cost."""

from sandboxes import events
from sandboxes.models import EventKind, PauseReason, Session
from sandboxes.orders import Saved
from space_runtime.wire import Message

# What follows these pauses says itself what became of the processes.
_PASSING = (PauseReason.SHUTDOWN, PauseReason.MOVING, PauseReason.SWITCHING)


def paused(session: Session, reason: PauseReason, saved: Saved) -> None:
    message = str(reason.label)
    if session.held and reason not in _PASSING:
        message += " Its files are saved. Its processes wait frozen, and are lost if the server stops."
    if saved.memory_error:
        message += f" {saved.memory_error}"
    if reason == PauseReason.TIME_LIMIT:
        events.record(session, EventKind.LIMIT, message, limit="time", snapshot=saved.id)
    elif reason == PauseReason.BUDGET:
        events.record(session, EventKind.LIMIT, message, limit="budget", snapshot=saved.id)
    else:
        kind = EventKind.IDLE_PAUSE if reason == PauseReason.IDLE else EventKind.PAUSED
        events.record(session, kind, message, snapshot=saved.id)


def took_its_files(status: Message | None) -> bool:
    return status is not None and status.get("files_lost") is True


def died(session: Session, status: Message | None, saved: Saved) -> None:
    why = (status or {}).get("reason") or ""
    if took_its_files(status):
        message = f"Its sandbox stopped, with its processes and the files that were not yet saved. {why}"
        events.record(session, EventKind.FILES_LOST, message.strip(), snapshot=saved.id)
    else:
        message = f"Its sandbox stopped, so its processes were lost. Its files are saved. {why}"
        events.record(session, EventKind.PROCESSES_LOST, message.strip(), snapshot=saved.id)


def death_while_held(status: Message | None) -> str:
    """Nothing has run since the pause saved its files."""
    why = (status or {}).get("reason") or ""
    return f"Its sandbox stopped, so its processes were lost. It goes on from its pause. {why}".strip()


def vanished(session: Session) -> None:
    since = "its last snapshot" if session.manifest else "its template"
    message = f"Its node no longer has its sandbox, so it will go on from {since}. Later work is lost."
    events.record(session, EventKind.FILES_LOST, message, snapshot=session.head)


def moved(session: Session, details: dict[str, str]) -> None:
    message = f"It was moved from the {details['from']} backend to {details['to']}, with its files."
    events.record(session, EventKind.MOVED, message, snapshot=session.head, details=details)


def ended_by_a_move(session: Session) -> None:
    why = "Only files move to another backend, so its programs were ended and /tmp was emptied."
    events.record(session, EventKind.PROCESSES_LOST, why)


def stayed(session: Session, tried: str, why: str) -> str:
    return f"It did not start on {tried}, so it stays on {session.backend}. {why}"
