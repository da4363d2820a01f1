"""Signing in at an OAuth provider. What ties its two halves together is kept in the browser's own session."""

import secrets
import time
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from urllib.parse import urlsplit

from django.contrib.sessions.backends.base import SessionBase
from django.db import transaction

from credentials.actions.announcing import announce_to_holders
from credentials.actions.grants import take_turn
from credentials.limits import SIGN_IN_SECONDS
from credentials.models import Connection, Credential, Kind
from credentials.sealing import Sealer
from tenants import audit
from tenants.errors import Conflict, Invalid
from tenants.models import Member
from tenants.rights import Right

_SESSION_KEY = "credential_sign_ins"
_MOST_AT_ONCE = 10


@dataclass(frozen=True, repr=False)
class Attempt:
    credential: str
    revision: int
    redirect_uri: str
    verifier: str
    began: float


def begin(member: Member, credential: Credential, browser: SessionBase, redirect_uri: str) -> str:
    """Returns where to send the browser."""
    from credentials.oauth import provider

    _require_oauth(member, credential)
    state, verifier = secrets.token_urlsafe(32), secrets.token_urlsafe(48)
    attempt = Attempt(str(credential.pk), credential.revision, redirect_uri, verifier, time.time())
    attempts = [*browser.get(_SESSION_KEY, {}).items(), (state, asdict(attempt))]
    browser[_SESSION_KEY] = dict(attempts[-_MOST_AT_ONCE:])
    return provider.authorization_url(credential, redirect_uri, state, verifier)


def take_attempt(browser: SessionBase, state: str) -> Attempt:
    attempts = dict(browser.get(_SESSION_KEY, {}))
    found = attempts.pop(state, None)
    if found is None or time.time() - found["began"] > SIGN_IN_SECONDS:
        raise Invalid("That sign-in was not begun in this browser, or is over. Press Connect again.")
    browser[_SESSION_KEY] = attempts
    return Attempt(**found)


def finish(member: Member, credential: Credential, attempt: Attempt, answer: Mapping[str, str]) -> None:
    """`answer` is the query with which the provider sent the browser back."""
    from credentials.oauth import provider

    _require_oauth(member, credential)
    _require_unchanged(attempt)
    if "iss" in answer and not _is_its_provider(credential, answer["iss"]):
        raise Invalid("Another provider answered than this credential's.")
    if "error" in answer or not answer.get("code"):
        raise Invalid(str(provider.failure_for(answer.get("error"))))
    sealer = Sealer(credential)
    try:
        tokens = provider.redeem(credential, sealer, answer["code"], attempt.redirect_uri, attempt.verifier)
    except provider.ProviderFailed as error:
        raise Conflict(str(error), code="provider_failed") from None
    with transaction.atomic():
        take_turn(member.tenant_id)
        _require_unchanged(attempt)
        Connection.objects.filter(credential=credential).delete()
        Connection.objects.create(credential=credential, created_by=member, **tokens.as_columns(sealer))
        audit.record(member.tenant, "credential.connected", credential)
        announce_to_holders(credential)


@transaction.atomic
def disconnect(member: Member, credential: Credential) -> None:
    """Erases its tokens. Its grants stay, and work again after the next sign-in."""
    _require_oauth(member, credential)
    take_turn(member.tenant_id)
    if Connection.objects.filter(credential=credential).delete()[0]:
        audit.record(member.tenant, "credential.disconnected", credential, reason="requested")
    announce_to_holders(credential)


def _require_oauth(member: Member, credential: Credential) -> None:
    member.require(Right.MANAGE)
    if credential.kind != Kind.OAUTH2:
        raise Conflict("Only an OAuth 2 credential has a sign-in.", code="not_oauth")


def _require_unchanged(attempt: Attempt) -> None:
    """Whoever signs in has agreed to the hosts that they saw."""
    if not Credential.objects.filter(pk=attempt.credential, revision=attempt.revision).exists():
        raise Conflict("The credential was changed meanwhile. Look it over, and press Connect again.")


def _is_its_provider(credential: Credential, issuer: str) -> bool:
    """RFC 9207. Otherwise one provider could send the user on to another, and be handed that one's code."""
    if known := credential.options.get("issuer"):
        return bool(issuer == known)
    parts = urlsplit(credential.options["authorization_url"])
    return f"{issuer}/".startswith(f"{parts.scheme}://{parts.netloc}/")
