"""The OpenID Connect exchange, with allauth's client. It learns who someone is, and decides nothing."""

import secrets
import time
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode

import requests
from allauth.socialaccount.adapter import DefaultSocialAccountAdapter
from allauth.socialaccount.internal import jwtkit
from allauth.socialaccount.providers.oauth2.client import OAuth2Client, OAuth2Error
from allauth.socialaccount.providers.oauth2.utils import generate_code_challenge
from django.http import HttpRequest

from tenants import outbound
from tenants.errors import Forbidden, Invalid
from tenants.identity.sealing import unseal
from tenants.models import SsoProvider, normal_email

DISCOVERY_PATH = "/.well-known/openid-configuration"
MAX_SECONDS_AT_PROVIDER = 600
_MAX_UNDER_WAY = 5
_UNDER_WAY = "sso.under_way"
# What reading a reply of the wrong shape can raise.
_MALFORMED = (requests.RequestException, ValueError, LookupError, TypeError, AttributeError, RecursionError)


class SsoFailed(Forbidden):
    code = "sso_failed"


class GuardedAdapter(DefaultSocialAccountAdapter):  # type: ignore[misc]
    def get_requests_session(self) -> requests.Session:
        return outbound.new_session()


@dataclass(frozen=True)
class Claims:
    subject: str
    email: str  # Empty if the provider gave none, or says that it is unverified.


def discover(typed: str) -> tuple[str, dict[str, Any]]:
    """The issuer as the provider spells it, and its endpoints."""
    base = outbound.check_url(typed, field="issuer").removesuffix(DISCOVERY_PATH).rstrip("/")
    try:
        document = _get_json(base + DISCOVERY_PATH)
        issuer = document["issuer"]
        names = ["authorization_endpoint", "token_endpoint", "jwks_uri"]
        names += ["userinfo_endpoint"] if document.get("userinfo_endpoint") else []
        endpoints: dict[str, Any] = {name: outbound.check_url(document[name], field=name) for name in names}
        methods = document.get("token_endpoint_auth_methods_supported") or ["client_secret_basic"]
        endpoints["basic_auth"] = "client_secret_basic" in methods
        if issuer.rstrip("/") != base:
            raise Invalid(f"The provider calls itself {issuer[:200]!r}. Give that URL.")
    except (outbound.CallFailed, Invalid) as error:
        raise Invalid(f"issuer: {error}", field="issuer") from None
    except _MALFORMED:
        message = f"issuer: There is no OpenID Connect discovery document at {DISCOVERY_PATH} below it."
        raise Invalid(message, field="issuer") from None
    return issuer, endpoints


def begin(request: HttpRequest, provider: SsoProvider, callback_url: str, intent: dict[str, str]) -> str:
    """Where to send the browser. `take_state` gives the intent back."""
    state, nonce, pkce = secrets.token_urlsafe(24), secrets.token_urlsafe(24), generate_code_challenge()
    kept = {"provider": str(provider.pk), "nonce": nonce, "verifier": pkce.pop("code_verifier")}
    kept |= {"state": state, "callback_url": callback_url, "at": time.time(), **intent}
    request.session[_UNDER_WAY] = [*request.session.get(_UNDER_WAY, []), kept][-_MAX_UNDER_WAY:]
    query = {"response_type": "code", "scope": "openid email", "client_id": provider.client_id, **pkce}
    query |= {"redirect_uri": callback_url, "state": state, "nonce": nonce}
    endpoint = provider.endpoints["authorization_endpoint"]
    return f"{endpoint}{'&' if '?' in endpoint else '?'}{urlencode(query)}"


def take_state(request: HttpRequest, provider: SsoProvider) -> dict[str, Any]:
    """What this browser kept when it left for this provider. It works once."""
    under_way: list[dict[str, Any]] = request.session.get(_UNDER_WAY, [])
    for kept in under_way:
        if (kept["state"], kept["provider"]) == (request.GET.get("state"), str(provider.pk)):
            request.session[_UNDER_WAY] = [other for other in under_way if other is not kept]
            if time.time() - kept["at"] < MAX_SECONDS_AT_PROVIDER:
                return kept
    raise SsoFailed("This sign-in has expired, or began in another browser. Start again.")


def finish(request: HttpRequest, provider: SsoProvider, kept: dict[str, Any]) -> Claims:
    if not request.GET.get("code"):
        raise SsoFailed(f"The provider did not sign you in: {request.GET.get('error', 'no reason')[:64]}.")
    if request.GET.get("iss", provider.issuer) != provider.issuer:
        raise SsoFailed("The answer came from another provider than this tenant's.")
    try:
        tokens = _redeem(request, provider, kept)
        claims = _verify(provider, tokens["id_token"], kept["nonce"])
        subject = claims["sub"]
        if "email" not in claims and (url := provider.endpoints.get("userinfo_endpoint")):
            claims = _get_json(url, Authorization=f"Bearer {tokens['access_token']}")
        if claims["sub"] != subject or not (0 < len(subject) <= 255 and subject.isprintable()):
            raise ValueError
        unverified = str(claims.get("email_verified")).lower() == "false"
        return Claims(subject, "" if unverified else normal_email(claims.get("email") or ""))
    except outbound.CallFailed as error:
        raise SsoFailed(str(error)) from None
    except (OAuth2Error, *_MALFORMED):
        raise SsoFailed("The provider's answer could not be verified.") from None


def secret_purpose(provider: SsoProvider) -> str:
    return f"client secret of {provider.tenant_id}"


def _redeem(request: HttpRequest, provider: SsoProvider, kept: dict[str, Any]) -> dict[str, Any]:
    client = [provider.client_id, unseal(provider.sealed_secret, secret_purpose(provider))]
    if basic := provider.endpoints["basic_auth"]:
        client = [urlencode({"": part})[1:] for part in client]  # RFC 6749, 2.3.1.
    url = provider.endpoints["token_endpoint"]
    exchange = OAuth2Client(request, *client, "POST", url, kept["callback_url"], basic_auth=basic)
    try:
        return dict(exchange.get_access_token(request.GET["code"], kept["verifier"]))
    except OAuth2Error:
        raise SsoFailed(
            "The provider refused the portal. An owner should check the client's secret."
        ) from None


def _verify(provider: SsoProvider, id_token: str, nonce: str) -> dict[str, Any]:
    claims: dict[str, Any] = jwtkit.verify_and_decode(
        credential=id_token,
        keys_url=provider.endpoints["jwks_uri"],
        issuer=provider.issuer,
        audience=provider.client_id,
        lookup_kid=jwtkit.lookup_kid_jwk,
        verify_signature=True,
    )
    ours = claims["nonce"] == nonce and claims.get("azp", provider.client_id) == provider.client_id
    if not ours or "exp" not in claims:
        raise ValueError
    return claims


def _get_json(url: str, **headers: str) -> dict[str, Any]:
    with outbound.new_session() as session:
        reply = session.get(url, headers=headers)
    reply.raise_for_status()
    return dict(reply.json())
