from abc import ABC, abstractmethod
from base64 import b64decode
from typing import Any, ClassVar
from uuid import UUID

import requests

from tenants import outbound

_MAX_QUOTED = 300


class ProviderError(Exception):
    """Its text is a sentence that the tenant may see."""


class Refused(ProviderError):
    """The provider answered, and the answer was no."""


class SignedOut(Refused):
    """It no longer knows the portal's credentials, which may merely have expired."""


class Unreachable(ProviderError):
    """No answer says anything about the key."""


class Provider(ABC):
    """`place` says which key, and may be shown. `credentials` never is."""

    label: ClassVar[str]

    def __init__(self, tenant_id: UUID, place: dict[str, str], credentials: dict[str, str]) -> None:
        self.tenant_id = tenant_id
        self.place = dict(place)
        self.credentials = credentials

    @abstractmethod
    def encrypt(self, key: bytes) -> str: ...

    @abstractmethod
    def decrypt(self, ciphertext: str) -> bytes: ...

    def _post(self, url: str, body: bytes, headers: dict[str, str]) -> tuple[int, dict[str, Any]]:
        """The status and the JSON object, which is empty if something else came."""
        try:
            with outbound.new_session() as session:
                reply = session.post(url, data=body, headers=headers)
        except outbound.CallFailed as error:
            raise Unreachable(str(error)) from None
        except (requests.RequestException, ValueError):
            raise Unreachable(f"{self.label} could not be called at that address.") from None
        try:
            found = reply.json()
        except (ValueError, RecursionError):
            found = None
        return reply.status_code, found if isinstance(found, dict) else {}

    def _quote(self, said: object) -> str:
        """What a server says may repeat what it was sent."""
        text = str(said)
        for secret in filter(None, self.credentials.values()):
            text = text.replace(secret, "…")
        line = " ".join(text[: 4 * _MAX_QUOTED].split())
        return "".join(filter(str.isprintable, line))[:_MAX_QUOTED].rstrip(".")

    def _text(self, value: object) -> str:
        if not (
            isinstance(value, str) and 0 < len(value) <= 8192 and value.isascii() and value.isprintable()
        ):
            raise Unreachable(f"What answered at that address is not {self.label}.")
        return value

    def _bytes(self, value: object) -> bytes:
        try:
            return b64decode(self._text(value), validate=True)
        except ValueError:
            raise Unreachable(f"What answered at that address is not {self.label}.") from None
