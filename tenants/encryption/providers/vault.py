import json
import time
from base64 import b64encode
from contextlib import suppress
from typing import Any
from uuid import UUID

from tenants.encryption.providers.base import Provider, ProviderError, Refused, SignedOut, Unreachable

_RENEW_TOKEN_SECONDS = 300
# A missing or retired key, a token without the right, and a mount that is gone. A sealed Vault says 503.
_REFUSALS = (400, 403, 404)

_token_renewed_at: dict[UUID, float] = {}


class VaultTransit(Provider):
    label = "Vault Transit"

    def encrypt(self, key: bytes) -> str:
        return self._text(self._transit("encrypt", plaintext=b64encode(key).decode()).get("ciphertext"))

    def decrypt(self, ciphertext: str) -> bytes:
        key = self._bytes(self._transit("decrypt", ciphertext=ciphertext).get("plaintext"))
        self._keep_token_alive()
        return key

    def _keep_token_alive(self) -> None:
        """A periodic token lasts for as long as it is renewed. Any other kind is none the worse for it."""
        now = time.monotonic()
        if now - _token_renewed_at.get(self.tenant_id, -_RENEW_TOKEN_SECONDS) >= _RENEW_TOKEN_SECONDS:
            _token_renewed_at[self.tenant_id] = now
            with suppress(ProviderError):
                self._call("auth/token/renew-self")

    def _transit(self, operation: str, **body: str) -> dict[str, Any]:
        return self._call(f"{self.place['mount']}/{operation}/{self.place['key']}", **body)

    def _call(self, path: str, **body: str) -> dict[str, Any]:
        headers = {"X-Vault-Token": self.credentials["token"], "Content-Type": "application/json"}
        if namespace := self.place.get("namespace"):
            headers["X-Vault-Namespace"] = namespace
        status, reply = self._post(f"{self.place['address']}/v1/{path}", json.dumps(body).encode(), headers)
        if status == 200:
            return reply["data"] if isinstance(reply.get("data"), dict) else {}
        # A proxy in between can say 403 or 404 too, but not in Vault's words.
        if not isinstance(errors := reply.get("errors"), list):
            raise Unreachable(f"Something other than Vault answered, with status {status}.")
        said = self._quote("; ".join(map(str, errors))) or f"status {status}"
        if status in _REFUSALS:
            raise (SignedOut if "invalid token" in said else Refused)(f"Vault refused: {said}.")
        raise Unreachable(f"Vault can't serve now: {said}.")
