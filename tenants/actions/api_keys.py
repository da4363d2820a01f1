import secrets
from collections.abc import Iterable
from datetime import datetime, timedelta
from uuid import UUID

from django.db import transaction
from django.utils import timezone

from tenants import audit
from tenants.actions.names import clean_name
from tenants.errors import Conflict, Forbidden, Invalid, Unauthenticated
from tenants.models import ApiKey, Member, Tenant
from tenants.models.api_keys import MAX_GENERATIONS
from tenants.scopes import OPERATE, SESSION_SCOPES, completed, held_by
from tenants.tokens import digest

# E2B's older SDKs accept no other shape than this and lowercase hex.
KEY_PREFIX = "e2b_"
MAX_KEYS_PER_MEMBER = 1000
SESSION_KEY_LIFE = timedelta(hours=1)
MAX_SESSION_KEY_LIFE = timedelta(days=7)
# An expired key stays listed for this long, so that its owner can see why a program stopped.
ENDED_KEYS_KEPT = timedelta(days=30)
_SHOWN_CHARACTERS = len(KEY_PREFIX) + 6


@transaction.atomic
def create_api_key(
    member: Member,
    name: str,
    *,
    scopes: Iterable[str] | None = None,
    expires_at: datetime | None = None,
    session_id: UUID | None = None,
) -> tuple[ApiKey, str]:
    """Returns the row and the key itself, which can never be shown again.

    What isn't given is as wide as the caller may make it. The caller has checked the session.
    """
    name, parent = clean_name(name), member.key
    _lock_keys_of(member.tenant_id)
    if parent:
        _check_parent(parent)
    if ApiKey.objects.live().filter(member=member).count() >= MAX_KEYS_PER_MEMBER:
        raise Conflict(
            f"A member has at most {MAX_KEYS_PER_MEMBER} keys. Revoke one first.", code="key_limit"
        )
    secret = KEY_PREFIX + secrets.token_hex(20)
    key = member.api_keys.create(
        name=name,
        prefix=secret[:_SHOWN_CHARACTERS],
        digest=digest(secret),
        scopes=_scopes(member, scopes, for_session=session_id is not None),
        expires_at=_expiry(parent, expires_at, for_session=session_id is not None),
        session_id=session_id,
        parent=parent,
        generation=parent.generation + 1 if parent else 1,
    )
    details = {"scopes": key.scopes, "expires_at": key.expires_at, "session": session_id}
    audit.record(member.tenant_id, "api_key.created", key, prefix=key.prefix, **details)
    return key, secret


def _lock_keys_of(tenant_id: UUID) -> None:
    """Or a key that is made while its parent is being revoked would live on."""
    Tenant.lock(tenant_id)


def _check_parent(parent: ApiKey) -> None:
    if not ApiKey.objects.live().filter(pk=parent.pk).exists():
        raise Unauthenticated("This API key has just been revoked, or has expired.")
    if parent.session_id:
        raise Forbidden("A key that is limited to one session can't make keys.", code="session_key")
    if parent.generation >= MAX_GENERATIONS:
        raise Forbidden(
            f"A line of keys that made one another is at most {MAX_GENERATIONS} long. Use an earlier key.",
            code="key_limit",
        )


def _scopes(member: Member, wanted: Iterable[str] | None, *, for_session: bool) -> list[str]:
    held = held_by(member)
    if wanted is None:
        wanted = [each for each in held if (each in SESSION_SCOPES if for_session else each != OPERATE)]
    if not (scopes := completed(wanted)):
        raise Invalid("scopes: Give at least one scope.", field="scopes")
    if for_session and not set(scopes) <= set(SESSION_SCOPES):
        raise Invalid(f"scopes: A key for one session can have {', '.join(SESSION_SCOPES)}.", field="scopes")
    if lacking := [scope for scope in scopes if scope not in held]:
        maker = "the key that makes it" if member.key else "you"
        raise Forbidden(
            f"scopes: A key can't be stronger than {maker}. Leave out: {', '.join(lacking)}.", field="scopes"
        )
    return scopes


def _expiry(parent: ApiKey | None, wanted: datetime | None, *, for_session: bool) -> datetime | None:
    now, latest = timezone.now(), parent.expires_at if parent else None
    if wanted is None:
        return min(filter(None, [latest, now + SESSION_KEY_LIFE if for_session else None]), default=None)
    if wanted <= now:
        raise Invalid("expires_at: Give a time in the future.", field="expires_at")
    if for_session and wanted > now + MAX_SESSION_KEY_LIFE:
        raise Invalid(f"A key for one session lasts at most {MAX_SESSION_KEY_LIFE.days} days.")
    if latest and wanted > latest:
        raise Forbidden(
            f"A key can't outlive the key that makes it, which expires at {latest:%Y-%m-%d %H:%M:%S} UTC."
        )
    return wanted


@transaction.atomic
def revoke_api_key(key: ApiKey) -> None:
    """With every key that it made: whoever stole it could have made those too."""
    tenant_id = key.member.tenant_id
    _lock_keys_of(tenant_id)
    for each in ApiKey.objects.family_of(key).filter(revoked_at=None).order_by("generation"):
        _revoke(tenant_id, each, **({} if each == key else {"with_key": key.pk}))


@transaction.atomic
def revoke_keys_of_session(tenant_id: UUID, session_id: UUID) -> None:
    for key in ApiKey.objects.filter(session_id=session_id, revoked_at=None):
        _revoke(tenant_id, key, with_session=session_id)


def _revoke(tenant_id: UUID, key: ApiKey, **why: UUID) -> None:
    ApiKey.objects.filter(pk=key.pk).update(revoked_at=timezone.now())
    ended = key.invitations.all().delete()[0]
    audit.record(tenant_id, "api_key.revoked", key, prefix=key.prefix, invitations_ended=ended, **why)


def forget_ended_keys() -> None:
    """The audit log and the usage records keep what they need of them."""
    long_ago = timezone.now() - ENDED_KEYS_KEPT
    ApiKey.objects.filter(expires_at__lte=long_ago).delete()
    ApiKey.objects.filter(revoked_at__lte=long_ago).delete()
