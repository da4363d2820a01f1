"""Keys that are limited to one session."""

from typing import Any

from sandboxes.models import Session
from tenants.actions.api_keys import create_api_key, revoke_keys_of_session
from tenants.models import ApiKey, Member


def create_session_key(member: Member, session: Session, name: str = "", **wish: Any) -> tuple[ApiKey, str]:
    """Takes the fields of `SessionKeyWishSerializer`."""
    return create_api_key(member, name or f"Agent in {session.pk.hex[:8]}", session_id=session.pk, **wish)


def revoke_with_session(session: Session, **_: Any) -> None:
    revoke_keys_of_session(session.tenant_id, session.pk)
