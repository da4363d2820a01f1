"""Tells a session's owner what was lost with its node, and notes what may still be rescued."""

from datetime import datetime

from sandboxes import events
from sandboxes.fleet import leases
from sandboxes.models import EventKind, Session, State, Stray


def record(session: Session) -> None:
    node = session.node
    if session.state == State.STARTING:  # Nobody has worked in it yet.
        if session.held:
            events.record(session, EventKind.PROCESSES_LOST, f"Node “{node}” was lost, with its processes.")
        return
    rescuable = not (session.one_off or node.revoked_at)
    if rescuable:
        as_it_is = {"epoch": session.epoch, "head": session.head, "tree": session.tree}
        Stray.objects.get_or_create(session=session, node=node, defaults=as_it_is)
    saved_at = _saved_at(session)
    heard_at = max((node.leased_until or saved_at) - leases.length(), saved_at)
    seconds = round((heard_at - saved_at).total_seconds())
    origin = "its last snapshot" if session.manifest else "its template"
    message = (
        f"Node “{node}” was lost, so the session went back to {origin}. About {_in_words(seconds)} of work, "
        f"from {saved_at:%H:%M:%S} UTC on, are lost."
    )
    if not session.wakes_with_memory:
        message += " No memory was saved with that, so its processes are lost too."
    if rescuable:
        message += " If the node comes back, its unsaved files are kept as a snapshot."
    details = {"node": node.name, "to_at": saved_at.isoformat(), "lost_seconds": seconds}
    events.record(session, EventKind.FILES_LOST, message, snapshot=session.head, details=details)


def _saved_at(session: Session) -> datetime:
    """A resume or a rewind also leaves nothing unsaved."""
    taken = session.snapshots.filter(pk__in=[session.head]).values_list("created_at", flat=True).first()
    started = session.events.filter(kind__in=(EventKind.RESUMED, EventKind.REWOUND)).order_by("-created_at")
    moments = (taken, started.values_list("created_at", flat=True).first(), session.created_at)
    return max(each for each in moments if each)


def _in_words(seconds: int) -> str:
    return f"{seconds} s" if seconds < 120 else f"{round(seconds / 60):,} minutes"
