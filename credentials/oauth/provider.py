"""Talking to a provider. Its own words are never shown or kept, since they may repeat what was sent."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

import requests
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.requests_client import OAuth2Session
from django.utils import timezone

from credentials.limits import MAX_GRANT_SECONDS, MAX_SECRET_LENGTH
from credentials.models import Credential
from credentials.presets import PRESETS
from credentials.sealing import Sealer
from tenants import outbound

_RENEW_EARLY_SECONDS = 60
# The last two are GitHub's words.
_SIGN_IN_ERRORS = (
    *("invalid_grant", "login_required", "consent_required", "interaction_required"),
    *("bad_refresh_token", "bad_verification_code"),
)
_CLIENT_ERRORS = ("invalid_client", "unauthorized_client", "incorrect_client_credentials")
_OTHER_ERRORS = (
    *("invalid_request", "invalid_scope", "unsupported_grant_type", "unsupported_response_type"),
    *("server_error", "temporarily_unavailable", "redirect_uri_mismatch"),
)


class ProviderFailed(Exception):
    """It may work later, with the same tokens. The text is safe to show."""


class SignInEnded(ProviderFailed):
    """Only a new sign-in helps."""


@dataclass(frozen=True)
class Tokens:
    access: str = field(repr=False)
    refresh: str = field(repr=False)
    seconds: float | None

    def as_columns(self, sealer: Sealer) -> dict[str, Any]:
        """For a Connection."""
        now = timezone.now()
        expires_at = renew_at = None
        if self.seconds is not None:
            expires_at = now + timedelta(seconds=self.seconds)
            renew_at = expires_at - timedelta(seconds=min(_RENEW_EARLY_SECONDS, self.seconds / 2))
        return {
            "sealed_tokens": sealer.seal("tokens", {"access": self.access, "refresh": self.refresh}),
            "renewable": bool(self.refresh),
            "obtained_at": now,
            "expires_at": expires_at,
            "renew_at": renew_at if self.refresh else None,
            "problem": None,
        }


def failure_for(code: object) -> ProviderFailed:
    if code in _SIGN_IN_ERRORS:
        return SignInEnded("The provider no longer accepts this sign-in.")
    if code in _CLIENT_ERRORS:
        return ProviderFailed(
            "The provider refuses the client's id or secret, or the way that they are sent."
        )
    if code == "access_denied":
        return SignInEnded("Access was refused at the provider.")
    return ProviderFailed(f"The provider answered with {code if code in _OTHER_ERRORS else 'an error'}.")


def authorization_url(credential: Credential, redirect_uri: str, state: str, verifier: str) -> str:
    options = credential.options
    scopes = options.get("scopes", [])
    # OpenID Connect ignores offline_access unless the user is asked.
    extra = {"prompt": "consent"} if {"openid", "offline_access"} <= set(scopes) else {}
    if preset := PRESETS.get(credential.preset):
        extra |= preset.authorization_parameters
    with OAuth2Session(
        options["client_id"], scope=scopes or None, redirect_uri=redirect_uri, code_challenge_method="S256"
    ) as client:
        return str(client.create_authorization_url(options["authorization_url"], state, verifier, **extra)[0])


def redeem(credential: Credential, sealer: Sealer, code: str, redirect_uri: str, verifier: str) -> Tokens:
    fields = {"code": code, "redirect_uri": redirect_uri, "code_verifier": verifier}
    url = credential.options["token_url"]
    return _ask(
        credential, sealer, lambda client: client.fetch_token(url, grant_type="authorization_code", **fields)
    )


def renew(credential: Credential, sealer: Sealer, refresh_token: str) -> Tokens:
    url = credential.options["token_url"]
    tokens = _ask(credential, sealer, lambda client: client.refresh_token(url, refresh_token))
    return Tokens(tokens.access, tokens.refresh or refresh_token, tokens.seconds)


def _ask(credential: Credential, sealer: Sealer, call: Callable[[Any], Any]) -> Tokens:
    secret = sealer.open("secret", credential.sealed_secret).get("secret")
    method = f"client_secret_{credential.options.get('client_auth', 'basic')}" if secret else "none"
    client = OAuth2Session(credential.options["client_id"], secret, token_endpoint_auth_method=method)
    try:
        with outbound.guard(client):
            return _tokens_in(call(client))
    except outbound.CallFailed as error:
        raise ProviderFailed(str(error)) from None
    except AuthlibBaseError as error:
        raise failure_for(error.error) from None
    except requests.HTTPError as error:
        status = getattr(error.response, "status_code", "an error")
        raise ProviderFailed(f"The provider answered with HTTP {status}.") from None
    except (requests.RequestException, ValueError, TypeError, OverflowError, RecursionError):
        raise ProviderFailed("The provider's answer holds no bearer token.") from None


def _tokens_in(reply: dict[str, Any]) -> Tokens:
    access, refresh = reply.get("access_token"), reply.get("refresh_token") or ""
    if not (isinstance(access, str) and isinstance(refresh, str) and re.fullmatch(r"[!-~]+", access)):
        raise ValueError
    if max(len(access), len(refresh)) > MAX_SECRET_LENGTH:
        raise ValueError
    seconds = None
    with suppress(KeyError, TypeError, ValueError):
        # Some providers say 0 of a token that never expires.
        if (said := float(reply["expires_in"])) > 0:
            seconds = min(said, MAX_GRANT_SECONDS)
    return Tokens(access, refresh, seconds)
