"""The installation's root key, and the key under it that seals secrets which belong to no tenant.

The file holds one key a line: the current one, and during a rotation those that it replaces.
Whoever wraps under it reads it inside the transaction that writes, so a rotation can't miss the row.
"""

from collections.abc import Callable

from django.conf import settings
from django.db import transaction
from django.db.models import QuerySet

from tenants import audit
from tenants.encryption.sealing import KEY_BYTES, KeyUnavailable, Pair, new_key, seal, unseal
from tenants.models import InstallationKey, Tenant

_OWNER = "this installation"


def root_keys() -> list[bytes]:
    try:
        keys = [bytes.fromhex(line) for line in (settings.SPACE_SECRETS_DIR / "root-key").read_text().split()]
    except (OSError, ValueError):
        keys = []
    if {len(key) for key in keys} != {KEY_BYTES}:
        raise KeyUnavailable("The root key is missing or damaged. Restore secrets/root-key from a backup.")
    return keys


def is_in_use() -> bool:
    """Whether anything is wrapped by it. Raises if that doesn't open."""
    if InstallationKey.objects.exists():
        return bool(installation_key())
    tenant = _wrapped_tenants().first()
    return bool(tenant and Pair.of(tenant, root_keys()))


def seal_secret(purpose: str, secret: bytes) -> bytes:
    """For a small secret that must open without any tenant's key. Opening takes the same `purpose`."""
    return seal(installation_key(), secret, purpose, _OWNER)


def open_secret(purpose: str, sealed: bytes | memoryview) -> bytes:
    return unseal([installation_key()], sealed, purpose, _OWNER)


def installation_key() -> bytes:
    try:
        return unseal(root_keys(), InstallationKey.objects.get().wrapped, "installation", _OWNER)
    except (InstallationKey.DoesNotExist, KeyUnavailable):
        pass  # It is not made yet, or a rotation came between the two reads.
    with transaction.atomic():
        keys = root_keys()
        fresh = seal(keys[0], new_key(), "installation", _OWNER)
        row, _ = InstallationKey.objects.get_or_create(pk=1, defaults={"wrapped": fresh})
        return unseal(keys, row.wrapped, "installation", _OWNER)


def _wrapped_tenants() -> QuerySet[Tenant]:
    return Tenant.objects.filter(has_own_key=False, deleted_at=None).order_by("created_at")


def rotate(write: Callable[[str], None]) -> int:
    """`write` replaces the file durably. Run one at a time. Returns how many tenants were rewrapped."""
    is_in_use()
    keys = [new_key(), *root_keys()]
    write("\n".join(key.hex() for key in keys))
    count = rewrap()
    write(keys[0].hex())
    return count


@transaction.atomic
def rewrap() -> int:
    """Under the file's first key. When this returns, the others are no longer needed."""
    keys = root_keys()
    tenants = list(_wrapped_tenants())
    for tenant in tenants:
        Tenant.objects.filter(pk=tenant.pk).update(**Pair.of(tenant, keys).columns(tenant, keys[0]))
        audit.record(tenant, "root_key.rotated")
    InstallationKey.objects.update(wrapped=seal(keys[0], installation_key(), "installation", _OWNER))
    # Every row, as it was written, must open without them.
    for tenant in _wrapped_tenants():
        Pair.of(tenant, keys[:1])
    unseal(keys[:1], InstallationKey.objects.get().wrapped, "installation", _OWNER)
    return len(tenants)
