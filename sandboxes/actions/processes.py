"""What runs in a session now."""

from sandboxes import guests, replies
from sandboxes.models import Session
from sandboxes.replies import Process


def list_processes(session: Session) -> list[Process]:
    """A paused session is a 409 `paused`: its last snapshot has its processes."""
    return guests.reach(
        session, "process.list", {}, lambda s: s.replies(replies.process), wake=False, reads_only=True
    )
