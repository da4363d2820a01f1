"""Secrets at rest: a version byte, a 12-byte nonce, and JSON under AES-256-GCM with the credentials key.

The version, the purpose, the tenant and the credential's id are authenticated with it, so it opens in no
other row or column.
"""

import json
import secrets
from typing import Literal

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from credentials.models import Credential
from tenants import keys
from tenants.errors import Unavailable

Purpose = Literal["secret", "tokens"]

_VERSION = b"\x01"
_NONCE_BYTES = 12


class Sealer:
    """Holds the key for one piece of work. Make it outside a transaction: it may ask a key service."""

    def __init__(self, credential: Credential) -> None:
        self._cipher = AESGCM(keys.credentials_key(credential.tenant))
        self._row = f"of credential {credential.pk} of {credential.tenant_id}"

    def seal(self, purpose: Purpose, values: dict[str, str]) -> bytes:
        nonce = secrets.token_bytes(_NONCE_BYTES)
        context = self._context(_VERSION, purpose)
        return _VERSION + nonce + self._cipher.encrypt(nonce, json.dumps(values).encode(), context)

    def open(self, purpose: Purpose, sealed: bytes | memoryview) -> dict[str, str]:
        sealed = bytes(sealed)
        version, nonce, rest = sealed[:1], sealed[1 : 1 + _NONCE_BYTES], sealed[1 + _NONCE_BYTES :]
        try:
            return dict(json.loads(self._cipher.decrypt(nonce, rest, self._context(version, purpose))))
        except (InvalidTag, ValueError):
            raise Unavailable("The credential's stored secret is damaged. Enter it again.") from None

    def _context(self, version: bytes, purpose: Purpose) -> bytes:
        return version + f"space-portal {purpose} {self._row}".encode()
