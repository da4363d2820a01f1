"""The root key wraps two keys for each tenant. A tenant's data key wraps the keys of its one-off sessions.

A wrapped key is a version byte, a 12-byte nonce, and the key under AES-256-GCM. The version, the purpose
and the tenant's id are authenticated with it, so it can't be moved to another column or tenant.
"""

import secrets

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from django.conf import settings

from tenants.errors import Unavailable
from tenants.models import Tenant

KEY_BYTES = 32
_VERSION = b"\x01"
_NONCE_BYTES = 12


class KeyUnavailable(Unavailable):
    code = "key_unavailable"


def new_key() -> bytes:
    return secrets.token_bytes(KEY_BYTES)


def give_keys(tenant: Tenant) -> None:
    """Sets the two keys of a tenant that is not saved yet."""
    tenant.wrapped_data_key = _seal(_root_key(), new_key(), "data", tenant)
    tenant.wrapped_credentials_key = _seal(_root_key(), new_key(), "credentials", tenant)


def data_key(tenant: Tenant) -> bytes:
    """Seals the tenant's snapshots. A node holds it while it works for that tenant."""
    return _open(_root_key(), bytes(tenant.wrapped_data_key), "data", tenant)


def credentials_key(tenant: Tenant) -> bytes:
    """Never leaves the portal."""
    return _open(_root_key(), bytes(tenant.wrapped_credentials_key), "credentials", tenant)


def wrap(tenant: Tenant, key: bytes) -> bytes:
    """Makes a one-off session's own key safe to keep in its row."""
    return _seal(_session_wrapping_key(tenant), key, "session", tenant)


def unwrap(tenant: Tenant, wrapped: bytes | memoryview) -> bytes:
    return _open(_session_wrapping_key(tenant), bytes(wrapped), "session", tenant)


def _session_wrapping_key(tenant: Tenant) -> bytes:
    return HKDF(SHA256(), KEY_BYTES, salt=None, info=b"space-portal session keys").derive(data_key(tenant))


def _root_key() -> bytes:
    try:
        key = bytes.fromhex((settings.SPACE_SECRETS_DIR / "root-key").read_text())
    except (OSError, ValueError):
        key = b""
    if len(key) != KEY_BYTES:
        raise KeyUnavailable("The root key is missing or damaged. Restore secrets/root-key from a backup.")
    return key


def _context(version: bytes, purpose: str, tenant: Tenant) -> bytes:
    return version + f"space-portal {purpose} key of {tenant.pk}".encode()


def _seal(outer: bytes, key: bytes, purpose: str, tenant: Tenant) -> bytes:
    nonce = secrets.token_bytes(_NONCE_BYTES)
    return _VERSION + nonce + AESGCM(outer).encrypt(nonce, key, _context(_VERSION, purpose, tenant))


def _open(outer: bytes, wrapped: bytes, purpose: str, tenant: Tenant) -> bytes:
    version, nonce, sealed = wrapped[:1], wrapped[1 : 1 + _NONCE_BYTES], wrapped[1 + _NONCE_BYTES :]
    try:
        return AESGCM(outer).decrypt(nonce, sealed, _context(version, purpose, tenant))
    except (InvalidTag, ValueError):
        raise KeyUnavailable(
            f"The tenant's {purpose} key doesn't open. Restore this database's own secrets/root-key."
        ) from None
