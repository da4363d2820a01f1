"""Finishing a step that was cut short: a session's row and its node are brought to agree."""

from sandboxes import events, lifecycle, narration, orders
from sandboxes.models import EventKind, PauseReason, Session, State
from space_runtime.wire import Message


def settle(session: Session) -> Message | None:
    """Bring the row and the node to agree, as running or as paused.

    Returns the node's status if the session is running and nothing had to be repaired. The status is
    fetched with the turn, so it is never older than the row.
    """
    if session.state == State.STARTING:
        lifecycle.finish_start(session)
        return None
    if session.state == State.PAUSING:
        lifecycle.finish_pause(session)
        return None
    if session.state == State.REWINDING:
        # Nothing was replaced yet and the caller was not told of success, so the session goes on as it was.
        lifecycle.change(session, state=State.RUNNING)
    status = orders.status(session)
    if status:
        events.record_notices(session, status)
        if status["epoch"] > session.epoch:
            lifecycle.change(session, epoch=status["epoch"])  # The database came back from a backup.
    if agree(session, status):
        return status if session.state == State.RUNNING else None
    if session.state == State.RUNNING:
        _repair_running(session, status)
    elif not session.held:
        lifecycle.release(session)
    elif status is None or status["state"] == "stopped":
        lifecycle.let_go(session, narration.death_while_held(status))
    else:
        lifecycle.pause(session, PauseReason.REQUESTED)
    return None


def agree(session: Session, status: Message | None) -> bool:
    found = status["state"] if status else None
    if session.state == State.PAUSED:
        return found == ("frozen" if session.held else None)
    return session.state == State.RUNNING and found == "running"


def _repair_running(session: Session, status: Message | None) -> None:
    if status is None:
        lifecycle.give_up(session)
    elif status["state"] == "stopped":
        lifecycle.pause(session, PauseReason.STOPPED)
    # The row stays as it is: if this fails, the node still has the only copy of the newest files.
    else:
        lifecycle.audit_order(session, "start", reason="repair")
        if lost := orders.start(session).processes_lost:
            events.record(session, EventKind.PROCESSES_LOST, lost)


def settle_unless_paused(session: Session) -> None:
    """A paused session is wholly in the store, so work on it needs no node."""
    if session.state != State.PAUSED:
        settle(session)
