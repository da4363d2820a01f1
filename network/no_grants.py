"""A session with no credentials."""

from types import SimpleNamespace
from typing import Any

from tenants.errors import Forbidden


def bindings(session: object) -> Any:
    return SimpleNamespace(bindings=(), env={}, valid_for=None)


def secret(session: object, credential_id: str) -> Any:
    raise Forbidden("This session was not granted that credential.", code="not_granted")


def note_uses(session: object, exchanges: object) -> None:
    pass
