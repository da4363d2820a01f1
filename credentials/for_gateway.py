"""What a session's gateway is told. Call these outside a transaction: `secret` may wait for a provider."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any
from uuid import UUID

from django.db.models import QuerySet
from django.utils import timezone

from credentials.actions.uses import note_uses
from credentials.limits import BINDINGS_SECONDS, SECRET_SECONDS
from credentials.models import Credential, Grant, Kind
from credentials.sealing import Sealer
from sandboxes.models import Session
from space_runtime.egress import Binding
from tenants.errors import Forbidden, Unavailable
from tenants.keys import KeyUnavailable
from tenants.prepared import prepared

__all__ = ["Granted", "Secret", "bindings", "note_uses", "secret"]

_GATEWAY_OPTIONS: dict[str, tuple[str, ...]] = {
    Kind.HEADER: ("header", "prefix"),
    Kind.QUERY: ("parameter",),
    Kind.AWS_SIGV4: ("region", "service"),
}


@dataclass(frozen=True)
class Granted:
    bindings: tuple[Binding, ...]
    env: dict[str, str]
    valid_for: float


@dataclass(frozen=True)
class Secret:
    values: dict[str, str] = field(repr=False)
    valid_for: float


@prepared
def _grants(session_id: UUID) -> QuerySet[Grant]:
    return Grant.objects.filter(session_id=session_id).select_related("credential").order_by("created_at")


def bindings(session: Session) -> Granted:
    grants = [grant for grant in _grants(session.pk) if not grant.expired]
    env: dict[str, str] = {}
    for grant in grants:
        defaults = grant.credential.default_variables
        env = {name: defaults[name] for name in defaults if name not in session.env_names} | env
        env |= grant.credential.variables
    ends = (grant.expires_at for grant in grants)
    return Granted(tuple(_binding(each.credential) for each in grants), env, _until(BINDINGS_SECONDS, *ends))


def _binding(credential: Credential) -> Binding:
    kind: Any = "bearer" if credential.kind == Kind.OAUTH2 else credential.kind
    options = {name: credential.options.get(name, "") for name in _GATEWAY_OPTIONS.get(kind, ())}
    options |= {"always": "yes"} if credential.options.get("always") else {}
    return Binding(
        str(credential.pk), credential.name, kind, credential.placeholder, credential.rules, options
    )


def secret(session: Session, credential_id: UUID | str) -> Secret:
    """Raises a SpaceError whose code is `not_granted`, `needs_sign_in` or `unavailable`."""
    grant = _grant(session, credential_id)
    try:
        values, fresh_until = current_values(grant.credential)
    except KeyUnavailable:
        raise Unavailable(
            "The tenant's encryption key can't be used now, so neither can its secrets."
        ) from None
    # Meanwhile it may have been revoked, or the secret may have become one for other hosts.
    again = _grant(session, credential_id)
    if again.credential.revision != grant.credential.revision:
        return secret(session, credential_id)
    return Secret(values, _until(SECRET_SECONDS, again.expires_at, fresh_until))


def current_values(credential: Credential) -> tuple[dict[str, str], datetime | None]:
    """What to send, and when to ask again at the latest."""
    if credential.kind == Kind.OAUTH2:
        from credentials.oauth.tokens import access_token

        token, fresh_until = access_token(credential)
        return {"secret": token}, fresh_until
    values = Sealer(credential).open("secret", credential.sealed_secret)
    if credential.kind == Kind.BASIC:
        values["username"] = credential.options["username"]
    return values, None


def _grant(session: Session, credential_id: UUID | str) -> Grant:
    live = Grant.objects.live().filter(session=session).select_related("credential__tenant")
    try:
        return live.get(credential_id=UUID(str(credential_id)))
    except (ValueError, Grant.DoesNotExist):
        raise Forbidden("This session is not granted that credential.", code="not_granted") from None


def _until(most: float, *ends: datetime | None) -> float:
    now = timezone.now()
    return max(0, min([most, *((end - now).total_seconds() for end in ends if end)]))
