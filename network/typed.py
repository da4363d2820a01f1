"""Rules as people type them. No error repeats a host, since a pasted URL may hold a password."""

import re
from collections.abc import Iterable
from urllib.parse import urlsplit

from network.limits import MAX_HOSTS_AT_ONCE, MAX_METHODS, MAX_PATH_LENGTH, MAX_PATHS
from space_runtime.egress import BadHost, Place, Rule
from space_runtime.egress.rules import Protocol
from tenants.errors import Invalid

# Within a URL's path or query a comma separates nothing, unless another URL follows it.
_WORD = re.compile(r"(?:[a-z][a-z0-9+.-]{0,30}://[^\s/?#]*@)?[^\s,;]+", re.I)
_TAIL = re.compile(r"(?<![/:])[/?#](?!/)(?:(?![,;][a-z]{1,30}://)\S)*", re.I)
_METHOD = re.compile(r"[A-Z][A-Z_-]{0,31}")


def _invalid(field: str, message: str) -> Invalid:
    return Invalid(f"{field}: {message}", field=field)


def _hosts_in(text: str) -> list[str]:
    return _WORD.findall(_TAIL.sub(" ", text))


def places(typed: Iterable[str], field: str) -> list[Place]:
    """Each text may hold several, between spaces, commas or line ends."""
    words = [word for text in typed for word in _hosts_in(text) or [text]]
    if len(words) > MAX_HOSTS_AT_ONCE:
        raise _invalid(field, f"Give at most {MAX_HOSTS_AT_ONCE} hosts at once.")
    found = []
    for number, word in enumerate(words, 1):
        try:
            found.append(Place.parse(word))
        except BadHost as error:
            raise _invalid(field, f"Entry {number}: {error}" if len(words) > 1 else str(error)) from None
    return list(dict.fromkeys(found))


def one_place(typed: str, field: str) -> Place:
    found = places([typed], field)
    if len(found) > 1:
        raise _invalid(field, "Give one host.")
    return found[0]


def rules(
    hosts: Iterable[str], methods: Iterable[str] = (), paths: Iterable[str] = (), protocol: Protocol = "auto"
) -> list[Rule]:
    found, verbs, prefixes = places(hosts, "hosts"), _methods(methods), _paths(paths)
    if not found:
        raise _invalid("hosts", "Give a host, such as api.example.com.")
    if protocol == "tcp":
        if verbs or prefixes:
            raise _invalid("protocol", "Plain TCP is passed on unread, so it can't have methods or paths.")
        if any(place.port is None for place in found):
            raise _invalid("hosts", "Plain TCP needs a port, as in db.example.com:5432.")
    return [Rule(place, verbs, prefixes, protocol) for place in found]


def _methods(typed: Iterable[str]) -> tuple[str, ...]:
    found = {word for text in typed for word in re.findall(r"[^\s,;]+", text.upper()) or [text]}
    if len(found) > MAX_METHODS or not all(map(_METHOD.fullmatch, found)):
        raise _invalid("methods", f"Give up to {MAX_METHODS} HTTP methods, such as GET, or none for any.")
    return tuple(sorted(found))


def _paths(typed: Iterable[str]) -> tuple[str, ...]:
    found = {
        _path(word.rstrip(",") or word) for text in typed for word in re.split(r"\s+|,(?=/)", text) if word
    }
    if len(found) > MAX_PATHS:
        raise _invalid("paths", f"Give at most {MAX_PATHS} paths.")
    return tuple(sorted(found))


def _path(word: str) -> str:
    try:
        path = urlsplit(word).path if "://" in word else word
    except ValueError:
        raise _invalid("paths", "Give a path such as /v1/models.") from None
    if "?" in word or "#" in word:
        raise _invalid("paths", "A rule can't look at a query. Give the path alone.")
    if len(path) > MAX_PATH_LENGTH:
        raise _invalid("paths", f"A path has at most {MAX_PATH_LENGTH} characters.")
    segments = [segment for segment in path.split("/") if segment]
    if {".", ".."} & set(segments):
        raise _invalid("paths", "A path can't have . or .. as a segment.")
    return "/" + "/".join(segments)
