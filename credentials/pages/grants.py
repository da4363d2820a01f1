from typing import Any
from uuid import UUID

from django.http import HttpResponse
from django.shortcuts import render

from credentials import access
from credentials.actions import grants
from credentials.api.serializers import NewGrantSerializer
from credentials.models import Credential
from sandboxes.access import access_session, visible_sessions
from sandboxes.models import Session
from tenants.access import PageRequest
from tenants.api.serializers import validated
from tenants.errors import Invalid
from tenants.models import Member
from tenants.pages.replies import done, page
from tenants.rights import Right

_LENGTHS = {"": "Until revoked", "900": "15 minutes", "3600": "1 hour", "86400": "1 day", "604800": "7 days"}
_SESSIONS_OFFERED = 200


def session_grants(member: Member, session: Session) -> dict[str, Any]:
    """The context of credentials/session_grants.html."""
    return {
        "session": session,
        "grants": access.grants_of_session(session),
        "cannot_grant": access.why_not_revoke(member),
    }


def choices(member: Member) -> list[tuple[Credential, str]]:
    """Each credential, with why this member can't grant it."""
    visible = access.visible_credentials(member).order_by("name")
    return [(credential, access.why_not_grant(member, credential)) for credential in visible]


def _grant(request: PageRequest, session: Session, name: str) -> HttpResponse:
    fields = validated(
        NewGrantSerializer, {"credential": name, "expires_in": request.POST.get("expires_in") or None}
    )
    credential = access.credential_named(request.member, fields["credential"], field="credential")
    grants.grant(request.member, session, credential, fields.get("expires_at"))
    return done("Granted.")


@page("GET", "POST")
def grant_to_session(request: PageRequest, id: UUID) -> HttpResponse:
    session = access_session(request.member, id, need=Right.WORK)
    if request.method == "POST":
        return _grant(request, session, request.POST.get("credential", ""))
    context = {"session": session, "choices": choices(request.member), "lengths": _LENGTHS.items()}
    return render(request, "credentials/grant.html", context)


@page("GET", "POST")
def grant_credential(request: PageRequest, id: UUID) -> HttpResponse:
    credential = access.access_credential(request.member, id, need=Right.WORK)
    if request.method == "POST":
        try:
            session_id = UUID(request.POST.get("session", ""))
        except ValueError:
            raise Invalid("session: Choose a session.", field="session") from None
        return _grant(request, access_session(request.member, session_id, need=Right.WORK), credential.name)
    sessions = visible_sessions(request.member)[:_SESSIONS_OFFERED]
    context = {"credential": credential, "sessions": sessions, "lengths": _LENGTHS.items()}
    return render(request, "credentials/grant.html", context)


@page("POST")
def revoke(request: PageRequest, id: UUID, grant_id: UUID) -> HttpResponse:
    session = access_session(request.member, id, need=Right.WORK)
    grants.revoke_grant(request.member, access.access_grant(session, grant_id))
    return done("Grant revoked.")
