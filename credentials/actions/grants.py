"""Which session may use which credential, and until when."""

from datetime import datetime
from typing import Any
from uuid import UUID

from django.db import transaction
from django.utils import timezone

from credentials import access
from credentials.actions.announcing import announce
from credentials.models import Credential, Grant
from sandboxes.limits import MAX_GRANTS
from sandboxes.models import Session
from tenants import audit
from tenants.errors import Conflict, Invalid, NotFound
from tenants.models import Member, Tenant
from tenants.rights import Right


def take_turn(tenant_id: UUID) -> None:
    """One change to a tenant's credentials and grants at a time, so that its checks hold at the commit."""
    Tenant.lock(tenant_id)


@transaction.atomic
def grant(
    member: Member, session: Session, credential: Credential, expires_at: datetime | None = None
) -> Grant:
    """Granting again sets a new expiry."""
    made = _grant(member, session, credential, expires_at, field="credential")
    made.loans.update(expires_at=expires_at)
    announce(session.tenant_id, [session.pk, *made.loans.values_list("session_id", flat=True)])
    return made


def _grant(
    member: Member, session: Session, credential: Credential, expires_at: datetime | None, *, field: str
) -> Grant:
    take_turn(member.tenant_id)
    current = Credential.objects.filter(pk=credential.pk, tenant_id=member.tenant_id).first()
    if current is None or not Session.objects.filter(pk=session.pk, tenant_id=member.tenant_id).exists():
        raise NotFound("No such session or credential.")
    access.require_may_grant(member, current)
    if expires_at is not None and expires_at <= timezone.now():
        raise Invalid("expires_at: Give a time in the future.", field="expires_at")
    if Grant.objects.live().filter(session=session).exclude(credential=current).count() >= MAX_GRANTS:
        raise Conflict(f"A session has at most {MAX_GRANTS} grants. Revoke one first.", code="grant_limit")
    refuse_clash(session, current, field=field)
    return _record(session, current, created_by=member, expires_at=expires_at)


def _record(session: Session, credential: Credential, **fields: Any) -> Grant:
    made, _ = Grant.objects.update_or_create(session=session, credential=credential, defaults=fields)
    until = made.expires_at and made.expires_at.isoformat()
    audit.record(session.tenant_id, "credential.granted", credential, **_naming(session), expires_at=until)
    return made


def _naming(session: Session) -> dict[str, Any]:
    return {"session": session.pk, "session_name": session.name}


def refuse_clash(session: Session, credential: Credential, *, field: str) -> None:
    others = Grant.objects.live().filter(session=session).exclude(credential=credential)
    setters = dict.fromkeys(session.env_names, "its own environment")
    for other in others.select_related("credential"):
        setters |= dict.fromkeys(other.credential.variables, f"“{other.credential}”")
    for name in credential.variables:
        if name in setters:
            why = (
                f"“{credential}” sets {name}, which the session “{session}” already has from {setters[name]}."
            )
            raise Conflict(f"{field}: {why}", code="variable_clash", field=field)


@transaction.atomic
def revoke_grant(member: Member, grant: Grant) -> None:
    """Whoever may work in the session may give up one of its rights."""
    member.require(Right.WORK)
    take_turn(member.tenant_id)
    holders = [grant.session_id, *grant.loans.values_list("session_id", flat=True)]
    if Grant.objects.filter(pk=grant.pk).delete()[0]:
        audit.record(member.tenant_id, "credential.grant_revoked", grant.credential, **_naming(grant.session))
    announce(member.tenant_id, holders)


def inheritable(member: Member, origin: Session) -> list[Grant]:
    """The grants of `origin` that this member could have made."""
    held = Grant.objects.live().filter(session=origin).select_related("credential")
    return [each for each in held if not access.why_not_grant(member, each.credential)]


def grant_to_new_session(
    session: Session, member: Member | None, origin: Session | None, credentials: list[str] | None, **_: Any
) -> None:
    """A fork's grants end when its origin's would. Without a member, only the named ones are lent."""
    if origin is None:
        for name in dict.fromkeys(credentials or ()):
            assert member is not None
            credential = access.credential_named(member, name, field="credentials")
            _grant(member, session, credential, None, field="credentials")
        return
    take_turn(session.tenant_id)
    if member is None:
        lent = Grant.objects.live().filter(session=origin, credential__name__in=credentials or ())
        for each in lent.select_related("credential"):
            _record(session, each.credential, expires_at=each.expires_at, lent_from=each)
        return
    for each in inheritable(member, origin):
        if credentials is None or each.credential.name in credentials:
            _record(session, each.credential, expires_at=each.expires_at, created_by=member)
