"""Contexts live in the sandbox's memory, so a rewind or a fork takes them along."""

from uuid import UUID, uuid4

from cells import replies
from cells.replies import Context
from sandboxes import guests
from sandboxes.models import Session
from sandboxes.replies import nothing
from tenants import audit


def list_contexts(session: Session, *, wake: bool = False) -> list[Context]:
    """Each language's own, then the others, oldest first."""
    return guests.reach(
        session,
        "context.list",
        {},
        lambda stream: stream.replies(replies.context),
        wake=wake,
        reads_only=True,
    )


def create_context(session: Session, *, language: str = "python", cwd: str | None = None) -> Context:
    args = {"id": str(uuid4()), "language": language, "cwd": cwd}
    audit.record(session.tenant, "context.created", session, context=args["id"], language=language)
    return guests.call(session, "context.create", args, replies.context)


def interrupt_context(session: Session, context_id: str, cell: UUID | None = None) -> Context:
    """Returns once its cell has ended. With `cell`, no other is stopped."""
    audit.record(session.tenant, "context.interrupted", session, context=context_id)
    return guests.call(
        session, "context.interrupt", {"id": context_id, "cell": cell and str(cell)}, replies.context
    )


def restart_context(session: Session, context_id: str) -> Context:
    audit.record(session.tenant, "context.restarted", session, context=context_id)
    return guests.call(session, "context.restart", {"id": context_id}, replies.context)


def delete_context(session: Session, context_id: str) -> None:
    audit.record(session.tenant, "context.deleted", session, context=context_id)
    guests.call(session, "context.delete", {"id": context_id}, nothing)
