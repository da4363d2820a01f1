"""A provider's endpoints, from its issuer (OpenID Connect Discovery, or RFC 8414)."""

from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

import requests

from credentials.cleaning import refuse
from credentials.limits import MAX_URL_LENGTH
from tenants import outbound
from tenants.errors import Invalid

_ENDPOINTS = {"authorization_url": "authorization_endpoint", "token_url": "token_endpoint"}
_INSTEAD = "Check it, or give authorization_url and token_url instead."


def with_endpoints(options: dict[str, Any], earlier: dict[str, Any]) -> dict[str, Any]:
    """What was typed just now counts for more than what is discovered."""
    missing = [name for name in _ENDPOINTS if name not in options]
    if "issuer" not in options:
        if missing:
            raise refuse(missing[0], "Give an issuer, or both authorization_url and token_url.")
        return options
    if options["issuer"] == earlier.get("issuer") and not missing:
        return options
    typed = {name: value for name, value in options.items() if value != earlier.get(name)}
    typed.pop("issuer", None)
    return options | _discover(options["issuer"]) | typed


def _discover(typed: str) -> dict[str, str]:
    issuer = typed.partition("/.well-known/")[0].rstrip("/")
    document = _document(issuer)
    if str(document.get("issuer")).rstrip("/") != issuer:
        raise refuse("issuer", f"The provider there goes by another issuer. {_INSTEAD}")
    found = {"issuer": document["issuer"]}
    for name, key in _ENDPOINTS.items():
        url = str(document.get(key))
        try:
            found[name] = outbound.check_url(url if len(url) <= MAX_URL_LENGTH else "", field=name)
        except Invalid:
            raise refuse("issuer", f"The provider names no https URL as its {key}.") from None
    methods = str(document.get("token_endpoint_auth_methods_supported"))
    if "client_secret_post" in methods and "client_secret_basic" not in methods:
        found["client_auth"] = "post"
    return found


def _document(issuer: str) -> dict[str, Any]:
    parts = urlsplit(issuer)
    places = (
        f"{issuer}/.well-known/openid-configuration",
        f"{parts.scheme}://{parts.netloc}/.well-known/oauth-authorization-server{parts.path}",
    )
    with outbound.new_session() as session:
        for url in places:
            try:
                reply = session.get(url, headers={"Accept": "application/json"})
            except outbound.CallFailed as error:
                raise refuse("issuer", str(error)) from None
            except requests.RequestException:
                break
            with suppress(ValueError, RecursionError):
                if reply.ok and isinstance(document := reply.json(), dict):
                    return document
    raise refuse("issuer", f"No provider describes itself there. {_INSTEAD}")
