"""A sealed value is a version byte, a 12-byte nonce, and the value under AES-256-GCM.

The version, the purpose and the owner are authenticated with it, so it can't be moved to another use.
"""

import secrets
from collections.abc import Iterable
from dataclasses import dataclass, field
from uuid import UUID

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from tenants.errors import Unavailable
from tenants.models import Tenant

KEY_BYTES = 32
_VERSION = b"\x01"
_NONCE_BYTES = 12


class KeyUnavailable(Unavailable):
    code = "key_unavailable"


def new_key() -> bytes:
    return secrets.token_bytes(KEY_BYTES)


def encrypt(key: bytes, value: bytes, use: str) -> bytes:
    nonce = secrets.token_bytes(_NONCE_BYTES)
    return _VERSION + nonce + AESGCM(key).encrypt(nonce, value, _context(_VERSION, use))


def decrypt(keys: Iterable[bytes], sealed: bytes | memoryview, use: str) -> bytes | None:
    """With whichever of `keys` opens it."""
    sealed = bytes(sealed)
    version, nonce, body = sealed[:1], sealed[1 : 1 + _NONCE_BYTES], sealed[1 + _NONCE_BYTES :]
    for key in keys:
        try:
            return AESGCM(key).decrypt(nonce, body, _context(version, use))
        except (InvalidTag, ValueError):
            continue
    return None


def _context(version: bytes, use: str) -> bytes:
    return version + f"space-portal {use}".encode()


def seal(key: bytes, value: bytes, purpose: str, owner: UUID | str) -> bytes:
    return encrypt(key, value, f"{purpose} key of {owner}")


def unseal(keys: Iterable[bytes], sealed: bytes | memoryview, purpose: str, owner: UUID | str) -> bytes:
    if (value := decrypt(keys, sealed, f"{purpose} key of {owner}")) is None:
        raise KeyUnavailable(f"The {purpose} key doesn't open. Restore this database's own secrets/root-key.")
    return value


@dataclass(frozen=True)
class Pair:
    """A tenant's two keys. They never change, which is why a new wrapping rewrites no data."""

    data: bytes = field(repr=False)
    credentials: bytes = field(repr=False)

    @classmethod
    def of(cls, tenant: Tenant, outer: list[bytes]) -> "Pair":
        return cls(
            unseal(outer, tenant.wrapped_data_key, "data", tenant.pk),
            unseal(outer, tenant.wrapped_credentials_key, "credentials", tenant.pk),
        )

    def columns(self, tenant: Tenant, outer: bytes) -> dict[str, bytes]:
        return {
            "wrapped_data_key": seal(outer, self.data, "data", tenant.pk),
            "wrapped_credentials_key": seal(outer, self.credentials, "credentials", tenant.pk),
        }
