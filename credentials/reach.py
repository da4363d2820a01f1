"""Where a credential's secret can go."""

from dataclasses import replace
from urllib.parse import urlsplit

from credentials.models import Credential
from space_runtime.egress import Place, normal_host

# They have no say in where a secret goes.
_HARMLESS_OPTIONS = ("username_env", "client_auth")


def is_wider(new: Credential, old: Credential) -> bool:
    """True unless every request that `new` gives the secret to would get it from `old`, in the same place."""
    places = [rule.place for rule in old.rules]
    if not all(any(_includes(place, rule.place) for place in places) for rule in new.rules):
        return True
    if old.methods and not (new.methods and set(new.methods) <= set(old.methods)):
        return True
    below = tuple(f"{path.rstrip('/')}/" for path in old.paths)
    if old.paths and not (new.paths and all(f"{path}/".startswith(below) for path in new.paths)):
        return True
    names = (new.options.keys() | old.options.keys()) - set(_HARMLESS_OPTIONS)
    return any(new.options.get(name) != old.options.get(name) for name in names)


def _includes(outer: Place, inner: Place) -> bool:
    return outer.names(inner.host) and set(inner.ports) <= set(outer.ports)


def may_be_tested_at(credential: Credential, url: str) -> bool:
    parts = urlsplit(url)
    host, port = normal_host(parts.hostname or ""), parts.port or 443
    # Some clients read a backslash as the end of the host.
    plain = parts.scheme == "https" and "\\" not in url
    rules = (replace(rule, methods=()) for rule in credential.rules)
    return plain and any(rule.allows_request(host, port, "GET", parts.path or "/") for rule in rules)
