"""One action on many sessions. Each has its own outcome, and a failure stops none of the others."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from uuid import UUID

from sandboxes.access import access_session
from sandboxes.actions.sessions import delete_session, pause_session, resume_session
from sandboxes.threads import several
from tenants.errors import SpaceError
from tenants.models import Member
from tenants.rights import Right

ACTIONS = {"pause": pause_session, "resume": resume_session, "delete": delete_session}
MAX_SESSIONS = 100
_AT_ONCE = 4


@dataclass
class Outcome:
    id: UUID
    name: str | None = None
    state: str | None = None
    error: SpaceError | None = None


def act_on_many(member: Member, action: str, sessions: Sequence[UUID]) -> list[Outcome]:
    """In the order given, without repeats."""
    member.require(Right.WORK)
    return several([partial(_act, member, action, each) for each in dict.fromkeys(sessions)], _AT_ONCE)


def _act(member: Member, action: str, session_id: UUID) -> Outcome:
    outcome = Outcome(session_id)
    try:
        session = access_session(member, session_id, need=Right.WORK)
        outcome.name = session.name
        ACTIONS[action](session)
        outcome.state = "deleted" if action == "delete" else session.state
    except SpaceError as error:
        outcome.error = error
    return outcome
