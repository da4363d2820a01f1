"""Which key wraps a tenant's two, and whether it may be used."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from django.conf import settings
from django.db import transaction
from django.utils import timezone

from tenants import audit, keys
from tenants.encryption import leases, root, scrubbing
from tenants.encryption.providers import (
    INSTALLATION,
    PROVIDERS,
    Provider,
    ProviderError,
    Refused,
    provider_of,
    sealed_credentials,
)
from tenants.encryption.typed import INPUTS, place_and_credentials
from tenants.errors import Conflict, Invalid, SpaceError
from tenants.models import KeyState, Member, OwnKey, Tenant
from tenants.rights import Right


@dataclass(frozen=True)
class KeyStatus:
    provider: str
    state: str
    usable: bool
    revoked_by: str | None
    problem: str | None
    confirmed_at: datetime | None
    wrapped_at: datetime
    lease_seconds: float
    place: dict[str, str] = field(default_factory=dict)


def key_status(member: Member) -> KeyStatus:
    """Where the key is, and what its provider said, is for those who manage the tenant."""
    member.require(Right.SEE)
    tenant = Tenant.objects.get(pk=member.tenant_id)
    own, lease = OwnKey.objects.filter(tenant=tenant).first(), leases.lease_of(tenant)
    state, usable = lease.state if lease else KeyState.AVAILABLE, keys.usable(tenant)
    revoked_by = "portal" if tenant.key_revoked_at else "provider" if state == KeyState.REVOKED else None
    manages = member.may(Right.MANAGE)
    return KeyStatus(
        provider=own.provider if own else INSTALLATION,
        state=KeyState.REVOKED if revoked_by else state if usable else KeyState.UNREACHABLE,
        usable=usable,
        revoked_by=revoked_by,
        problem=(lease.problem or None) if lease and manages else None,
        confirmed_at=lease.confirmed_at if lease else None,
        wrapped_at=tenant.key_wrapped_at or tenant.created_at,
        lease_seconds=settings.SPACE_KEY_LEASE_SECONDS,
        place=own.place if own and manages else {},
    )


def switch_key(member: Member, provider: str, **typed: str) -> None:
    """Takes the fields of `KeyChoiceSerializer`."""
    member.require(Right.OWN)
    place, credentials = place_and_credentials(provider, typed)
    chosen = None if provider == INSTALLATION else PROVIDERS[provider](member.tenant_id, place, credentials)
    with leases.changing(member.tenant_id):
        _rewrap(member.tenant, chosen, "encryption_key.switched")


def rotate_key(member: Member) -> None:
    """Wraps anew, under the newest version of the provider's key."""
    member.require(Right.OWN)
    with leases.changing(member.tenant_id):
        _rewrap(member.tenant, provider_of(_own_key(member)), "encryption_key.rotated")


def _rewrap(tenant: Tenant, provider: Provider | None, action: str) -> None:
    """Nothing is written until the new wrapping has been opened again, and then all in one transaction."""
    # A key that was revoked a moment ago must not be got round by leaving it.
    leases.renew(tenant.pk)
    tenant.refresh_from_db()
    pair, lease, own = keys.pair(tenant), None, None
    if (current := leases.lease_of(tenant)) and current.problem:
        raise Conflict(
            f"The present key must answer before it is left. {current.problem}", code="key_unreachable"
        )
    columns: dict[str, Any] = {}
    if provider:
        outer = keys.new_key()
        columns = pair.columns(tenant, outer)
        try:
            ciphertext = provider.encrypt(outer)
            lease = leases.fetch(Tenant(pk=tenant.pk, **columns), provider, ciphertext)
        except ProviderError as error:
            raise _unchanged(error) from None
        name = next(name for name, kind in PROVIDERS.items() if isinstance(provider, kind))
        own = OwnKey(tenant=tenant, provider=name, place=provider.place, ciphertext=ciphertext)
        own.sealed_credentials = sealed_credentials(provider)
    with transaction.atomic():
        columns = columns or pair.columns(tenant, root.root_keys()[0])
        standing = Tenant.objects.filter(pk=tenant.pk, key_revoked_at=None, deleted_at=None)
        if not standing.update(**columns, has_own_key=own is not None, key_wrapped_at=timezone.now()):
            raise Conflict("The key was revoked meanwhile. Nothing was changed.", code="key_revoked")
        OwnKey.objects.filter(tenant=tenant).delete()
        if own:
            own.save(force_insert=True)
        audit.record(
            tenant, action, provider=own.provider if own else INSTALLATION, **own.place if own else {}
        )
    leases.hold(tenant.pk, lease)
    tenant.refresh_from_db()
    scrubbing.scrub()


def replace_credentials(member: Member, **typed: str) -> None:
    """While the key works, only by others that work. While it doesn't, more than these may be at fault."""
    member.require(Right.OWN)
    with leases.changing(member.tenant_id):
        own = _own_key(member)
        if not any(each.secret for each in INPUTS[own.provider]):
            raise Conflict("A key file has no credentials.", code="no_credentials")
        kept = {each.name: own.place[each.name] for each in INPUTS[own.provider] if each.name in own.place}
        given = {name: text for name, text in typed.items() if text}
        place, credentials = place_and_credentials(own.provider, kept | given)
        place = own.place | place
        provider = PROVIDERS[own.provider](own.tenant_id, place, credentials)
        leases.renew(own.tenant_id)
        if key_status(member).state == KeyState.AVAILABLE:
            try:
                leases.fetch(own.tenant, provider, own.ciphertext)
            except ProviderError as error:
                raise _unchanged(error) from None
        with transaction.atomic():
            own.place, own.sealed_credentials = place, sealed_credentials(provider)
            own.save(update_fields=["place", "sealed_credentials"])
            audit.record(own.tenant, "encryption_key.credentials_replaced", provider=own.provider, **place)
        leases.renew(own.tenant_id)
    scrubbing.scrub()


def check_key(member: Member) -> None:
    """Asks the provider now, unless it is being asked already."""
    member.require(Right.MANAGE)
    leases.renew_once(member.tenant_id)


def revoke_key(member: Member) -> None:
    """Waits for no provider."""
    member.require(Right.OWN)
    with transaction.atomic():
        now = timezone.now()
        if Tenant.objects.filter(pk=member.tenant_id, key_revoked_at=None).update(key_revoked_at=now):
            audit.record(member.tenant, "encryption_key.revoked")
            transaction.on_commit(lambda: leases.note_revocation(member.tenant_id, now))


def restore_key(member: Member) -> None:
    """Takes back a revocation in the portal. The provider still has its own say."""
    member.require(Right.OWN)
    with transaction.atomic():
        tenant = Tenant.objects.filter(pk=member.tenant_id)
        if at := tenant.values_list("key_revoked_at", flat=True).first():
            tenant.update(key_revoked_at=None)
            audit.record(member.tenant, "encryption_key.restored")
            transaction.on_commit(lambda: leases.note_revocation(member.tenant_id, at, taken_back=True))
    member.tenant.key_revoked_at = None
    leases.renew(member.tenant_id)


def _own_key(member: Member) -> OwnKey:
    if own := OwnKey.objects.select_related("tenant").filter(tenant_id=member.tenant_id).first():
        return own
    message = "This tenant uses the installation's key, which the operator looks after."
    raise Conflict(message, code="no_own_key")


def _unchanged(error: ProviderError) -> SpaceError:
    code = "provider_refused" if isinstance(error, Refused) else "provider_unreachable"
    return Invalid(f"{error} Nothing was changed.", code=code)
