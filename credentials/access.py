"""The one place where an id or a name from outside becomes a credential, and who may grant one."""

from uuid import UUID

from django.db.models import QuerySet, Value
from django.db.models.functions import Lower

from credentials.models import Credential, Grant
from sandboxes.access import visible_sessions
from sandboxes.models import Session
from tenants.errors import Forbidden, Invalid, NotFound
from tenants.models import Member
from tenants.rights import Right


def visible_credentials(member: Member) -> QuerySet[Credential]:
    """Newest first."""
    member.require(Right.SEE)
    found = Credential.objects.filter(tenant_id=member.tenant_id)
    return found.select_related("tenant", "connection__created_by__user").order_by("-created_at", "-pk")


def access_credential(member: Member, credential_id: UUID, *, need: Right) -> Credential:
    credential = visible_credentials(member).filter(pk=credential_id).first()
    if credential is None:
        raise NotFound("No such credential.")
    member.require(need)
    return credential


def named(credentials: QuerySet[Credential], name: str) -> QuerySet[Credential]:
    """Capitals don't count, as in the constraint that keeps names apart."""
    return credentials.alias(lower=Lower("name")).filter(lower=Lower(Value(name.strip())))


def credential_named(member: Member, name: str, *, field: str) -> Credential:
    """By its name, or else by its id."""
    visible = visible_credentials(member)
    credential = named(visible, name).first()
    if credential is None:
        try:
            credential = visible.get(pk=UUID(name))
        except (ValueError, Credential.DoesNotExist):
            # It may be a secret in the wrong place, so it is not repeated.
            known = ", ".join(visible.order_by("name").values_list("name", flat=True)[:20])
            hint = f"The names include: {known}." if known else "There are none yet."
            raise Invalid(f"{field}: No credential has that name. {hint}", field=field) from None
    return credential


def why_not_grant(member: Member, credential: Credential) -> str:
    """Empty if they may."""
    if member.only_session:
        return "A key that is limited to one session can't grant credentials."
    if credential.admins_only and not member.may(Right.MANAGE):
        return f"Only an admin can grant “{credential}”."
    return why_not_revoke(member)


def why_not_revoke(member: Member) -> str:
    """Empty if they may take a grant from a session."""
    return "" if member.may(Right.WORK) else "You lack the right to work in sessions."


def require_may_grant(member: Member, credential: Credential) -> None:
    member.require(Right.WORK)
    if reason := why_not_grant(member, credential):
        raise Forbidden(reason)


def _with_relatives(grants: QuerySet[Grant]) -> QuerySet[Grant]:
    related = ("session", "credential__connection", "created_by__user")
    return grants.select_related(*related).order_by("-created_at", "-pk")


def grants_of_session(session: Session) -> QuerySet[Grant]:
    """Newest first, with those that have expired."""
    return _with_relatives(Grant.objects.filter(session=session))


def grants_of_credential(member: Member, credential: Credential) -> QuerySet[Grant]:
    return _with_relatives(Grant.objects.filter(credential=credential, session__in=visible_sessions(member)))


def access_grant(session: Session, grant_id: UUID) -> Grant:
    grant = grants_of_session(session).filter(pk=grant_id).first()
    if grant is None:
        raise NotFound("No such grant.")
    return grant
