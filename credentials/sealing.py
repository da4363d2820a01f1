"""Secrets at rest: JSON, sealed with the credentials key so that it opens in no other row or column."""

import json
from typing import Literal

from credentials.models import Credential
from tenants import keys
from tenants.encryption.sealing import decrypt, encrypt
from tenants.errors import Unavailable

Purpose = Literal["secret", "tokens"]


class Sealer:
    """Holds the key for one piece of work. Make it outside a transaction: it may ask a key service."""

    def __init__(self, credential: Credential) -> None:
        self._key = keys.credentials_key(credential.tenant)
        self._row = f"of credential {credential.pk} of {credential.tenant_id}"

    def seal(self, purpose: Purpose, values: dict[str, str]) -> bytes:
        return encrypt(self._key, json.dumps(values).encode(), f"{purpose} {self._row}")

    def open(self, purpose: Purpose, sealed: bytes | memoryview) -> dict[str, str]:
        if (text := decrypt([self._key], sealed, f"{purpose} {self._row}")) is None:
            raise Unavailable("The credential's stored secret is damaged. Enter it again.")
        return dict(json.loads(text))
