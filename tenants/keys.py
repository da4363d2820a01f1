"""A tenant's two keys, for the apps that seal things. Every call raises `KeyUnavailable` while they are out
of use, so ask again for each piece of work and keep neither a key nor what it opened (docs/encryption.md).
"""

from collections.abc import Callable

from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from django.db import transaction

from tenants.encryption import leases
from tenants.encryption.leases import forfeits_unsaved_work, is_known, refusal, saving, seconds_left
from tenants.encryption.root import installation_key, open_secret, root_keys, seal_secret
from tenants.encryption.sealing import KEY_BYTES, KeyUnavailable, Pair, new_key, seal, unseal
from tenants.models import Member, Tenant
from tenants.rights import Right

__all__ = [
    "KEY_BYTES",
    "KeyUnavailable",
    "forfeits_unsaved_work",
    "installation_key",
    "is_known",
    "new_key",
    "open_secret",
    "refusal",
    "saving",
    "seal_secret",
    "seconds_left",
]

_ADMITTED = "_admitted_with_key"


def give_keys(tenant: Tenant) -> None:
    """Sets the two keys of a tenant that is not saved yet. Call it in the transaction that saves it."""
    for name, wrapped in Pair(new_key(), new_key()).columns(tenant, root_keys()[0]).items():
        setattr(tenant, name, wrapped)


def usable(tenant: Tenant) -> bool:
    """Cheap, and right for a row that was read long ago."""
    return refusal(tenant) is None


def require(tenant: Tenant) -> None:
    if error := refusal(tenant):
        raise error


def admit(member: Member, need: Right) -> None:
    """Reading and working take the key, and what they leave open ends when it goes."""
    if need in (Right.READ, Right.WORK):
        require(member.tenant)
        vars(member)[_ADMITTED] = True


def require_if_admitted(member: Member) -> None:
    """A download of the audit log, say, goes on without the key."""
    if vars(member).get(_ADMITTED):
        require(member.tenant)


def data_key(tenant: Tenant) -> bytes:
    """Seals the tenant's snapshots. A node holds it while it works for that tenant."""
    return pair(tenant).data


def credentials_key(tenant: Tenant) -> bytes:
    """Never leaves the portal."""
    return pair(tenant).credentials


def pair(tenant: Tenant) -> Pair:
    try:
        return _pair(tenant)
    except KeyUnavailable as error:
        if error.code != KeyUnavailable.code or tenant._state.adding:
            raise
    # They may have been rewrapped since the row was read, which the transaction keeps from happening again.
    with transaction.atomic():
        return _pair(Tenant.objects.filter(pk=tenant.pk).first() or tenant)


def _pair(tenant: Tenant) -> Pair:
    require(tenant)
    lease = leases.lease_of(tenant)
    return (lease and lease.keys) or Pair.of(tenant, root_keys())


def wrap(tenant: Tenant, value: bytes) -> bytes:
    """Makes a small value, such as a one-off session's own key, safe to keep in a row."""
    return seal(_row_key(tenant), value, "session", tenant.pk)


def unwrap(tenant: Tenant, wrapped: bytes | memoryview) -> bytes:
    return unwrapper(tenant)(wrapped)


def unwrapper(tenant: Tenant) -> Callable[[bytes | memoryview], bytes]:
    """`unwrap` for many rows of one request."""
    key = _row_key(tenant)
    return lambda wrapped: unseal([key], wrapped, "session", tenant.pk)


def _row_key(tenant: Tenant) -> bytes:
    return HKDF(SHA256(), KEY_BYTES, salt=None, info=b"space-portal session keys").derive(data_key(tenant))
