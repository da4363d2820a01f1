"""Tools that create, find and delete sessions."""

from typing import Any

from rest_framework import serializers

from sandboxes.access import visible_sessions
from sandboxes.actions import sessions
from sandboxes.api.serializers import NewSessionSerializer, OptionsSerializer
from sandboxes.filters import MAX_SEARCH_LENGTH, Filters
from sandboxes.models import Session
from tenants.models import Member
from tenants.rights import Right
from toolbox.tool import InSession, tool

_LISTED = 50


class _NewSession(OptionsSerializer):
    def get_fields(self) -> dict[str, Any]:
        offered = NewSessionSerializer().get_fields()
        offered[
            "template"
        ].help_text = "`base`, or `data` for numpy, pandas and matplotlib, or another's name."
        return {name: offered[name] for name in ("name", "template", "credentials", "minimum_isolation")}


class _Search(OptionsSerializer):
    search = serializers.CharField(
        default="", allow_blank=True, max_length=MAX_SEARCH_LENGTH, help_text="Words in its name or labels."
    )


def describe_session(session: Session) -> str:
    return f"{session.pk} {session.state}, template {session.template}: {session.name}"


@tool(_NewSession, Right.WORK, "POST sessions")
def create_session(member: Member, **options: Any) -> str:
    """Start an isolated Linux sandbox with Python, Node, SQL, git and a C compiler. Returns its id first,
    which the other tools take as `session`. It pauses when idle, and wakes with its state when used."""
    return describe_session(sessions.create_session(member, **options))


@tool(_Search, Right.SEE, "GET sessions")
def list_sessions(member: Member, search: str) -> str:
    """List the newest sessions."""
    found = Filters(q=search).narrow(visible_sessions(member))[:_LISTED]
    return "\n".join(map(describe_session, found)) or "There are none."


@tool(InSession, Right.WORK, "DELETE")
def delete_session(member: Member, session: Session) -> str:
    """Delete a session with all its files and snapshots. This can't be undone."""
    sessions.delete_session(session)
    return "Deleted."
