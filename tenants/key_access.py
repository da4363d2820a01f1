"""Whose API key this is, and which keys a member may have."""

from datetime import datetime, timedelta
from uuid import UUID

from django.db.models import QuerySet
from django.utils import timezone

from tenants.errors import NotFound
from tenants.models import ApiKey, Member
from tenants.prepared import prepared
from tenants.rights import Right
from tenants.tokens import digest

# A write for each request would make every call queue for the database's one writer.
LAST_USE_PRECISION = timedelta(minutes=1)


def _usable(now: datetime) -> QuerySet[ApiKey]:
    live = ApiKey.objects.live(now).filter(member__user__is_active=True)
    return live.select_related("member__tenant__quotas", "member__user")


@prepared
def _by_digest(hashed: str, now: datetime) -> QuerySet[ApiKey]:
    return _usable(now).filter(digest=hashed)


@prepared
def _by_id(key_id: UUID, now: datetime) -> QuerySet[ApiKey]:
    return _usable(now).filter(pk=key_id)


def member_for_key(secret: str) -> Member | None:
    return _member_of(_by_digest.first(digest(secret), timezone.now()))


def member_of_key(key_id: UUID) -> Member | None:
    return _member_of(_by_id.first(key_id, timezone.now()))


def _member_of(key: ApiKey | None) -> Member | None:
    if key is None:
        return None
    now = timezone.now()
    if key.last_used_at is None or now - key.last_used_at > LAST_USE_PRECISION:
        ApiKey.objects.filter(pk=key.pk).update(last_used_at=now)
    key.member.key = key
    return key.member


def visible_api_keys(member: Member) -> QuerySet[ApiKey]:
    """Those not revoked, newest first: with the right to manage, the whole tenant's, or else one's own.

    A key's own are itself and those that came from it, or a weak key could revoke its member's strong ones.
    """
    member.require(Right.SEE)
    keys = ApiKey.objects.filter(member__tenant=member.tenant, revoked_at=None)
    if not member.may(Right.MANAGE):
        keys = keys.family_of(member.key) if member.key else keys.filter(member=member)
    return keys.select_related("member__user", "parent").order_by("-created_at")


def access_api_key(member: Member, key_id: UUID) -> ApiKey:
    key = visible_api_keys(member).filter(pk=key_id).first()
    if key is None:
        raise NotFound("No such API key.")
    return key
