"""From what people type or paste to what is stored. No error repeats its input, which may be a secret."""

import re
import unicodedata
from collections.abc import Iterable
from urllib.parse import quote, urlsplit

from credentials.models import PLACEHOLDER_PREFIX, Kind
from space_runtime.egress import BadHost, Place
from tenants.errors import Invalid

_UNSEEN = "\r\n\u200b\u2060\ufeff"
_BLANK = f"{_UNSEEN} \t\u00a0"
_TOKEN = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
_VARIABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
# What makes a sandbox work: its account, its shell, its loader, and its way to the gateway.
_RESERVED_VARIABLE = re.compile(
    r"PATH|HOME|USER|LOGNAME|SHELL|PWD|TERM|LANG|IFS|ENV|BASH_ENV|PS[0-4]|PROMPT_COMMAND|NODE_OPTIONS"
    r"|LC_\w+|LD_\w+|PYTHON(PATH|HOME)|(HTTPS?|ALL|NO|FTP|WSS?|NODE_USE_ENV)_PROXY|SSL_CERT_(FILE|DIR)"
    r"|\w+_CA_(BUNDLE|CERTS)|GIT_SSL_CAINFO|PIP_CERT|SPACE_SESSION\w*",
    re.I,
)
# These say where a request goes or where it ends.
_RESERVED_HEADER = re.compile(
    r"host|connection|keep-alive|upgrade|te|trailer|expect|range|(transfer|accept)-encoding"
    r"|(content|proxy|sec-websocket)-.*",
    re.I,
)


def refuse(field: str, why: str) -> Invalid:
    return Invalid(f"{field}: {why}", field=field)


def clean_secret(typed: str, kind: str, field: str = "secret") -> str:
    """A password may begin or end with a space or a quote. No token does."""
    secret = typed.strip(_UNSEEN if kind == Kind.BASIC else _BLANK)
    if kind != Kind.BASIC and len(secret) > 2 and secret[0] in "'\"" and secret.count(secret[0]) == 2:
        secret = secret[1:-1] if secret[-1] == secret[0] else secret
    if kind == Kind.BEARER:
        secret = re.sub(r"(?i)^(authorization: *)?bearer +", "", secret)
    if any(unicodedata.category(character) in ("Cc", "Cs", "Zl", "Zp") for character in secret):
        raise refuse(field, "It must be one line, without control characters. Was it wrapped when copied?")
    if kind not in (Kind.BASIC, Kind.QUERY) and not secret.isascii():
        raise refuse(field, "A header carries only ASCII. Was it shortened with … or • where you copied it?")
    if secret.startswith(PLACEHOLDER_PREFIX):
        raise refuse(field, "That is a placeholder from a sandbox. Give the real secret.")
    return secret if secret.strip() else ""


def clean_hosts(typed: Iterable[str]) -> list[str]:
    hosts = []
    for number, each in enumerate(typed, 1):
        try:
            hosts.append(str(Place.parse(each)))
        except BadHost as error:
            raise refuse("hosts", f"Entry {number}: {error}") from None
    if not hosts:
        raise refuse("hosts", "Give at least one host that may receive the secret.")
    return list(dict.fromkeys(hosts))


def clean_methods(typed: Iterable[str]) -> list[str]:
    methods = list(dict.fromkeys(each.strip().upper() for each in typed))
    if not all(re.fullmatch(r"[A-Z][A-Z-]{1,31}", method) for method in methods):
        raise refuse("methods", "Give HTTP methods such as GET and POST, or none for any.")
    return methods


def clean_paths(typed: Iterable[str]) -> list[str]:
    paths = []
    for each in map(str.strip, typed):
        try:
            path = urlsplit(each).path if "://" in each else re.split(r"[?#]", each)[0]
        except ValueError:
            raise refuse("paths", "Give paths such as /v1/models.") from None
        segments = [segment for segment in path.removesuffix("/**").split("/") if segment]
        if not path.isprintable() or {".", ".."} & set(segments) or any("**" in part for part in segments):
            raise refuse("paths", "A path covers all below it, and may hold no `.`, `..` or `**`.")
        paths.append(quote("/" + "/".join(segments), safe="/%*:@!$&'()+,;=~"))
    return list(dict.fromkeys(paths))


def clean_variable(typed: str, field: str) -> str:
    name = typed.strip().removeprefix("$")
    if not _VARIABLE.fullmatch(name):
        raise refuse(field, "Give a variable's name such as API_TOKEN: letters, digits and underscores.")
    if _RESERVED_VARIABLE.fullmatch(name):
        raise refuse(field, f"The sandbox needs {name} for itself. Choose another variable.")
    return name


def clean_header(typed: str) -> str:
    name = typed.strip().removesuffix(":")
    if not _TOKEN.fullmatch(name):
        raise refuse("header", "Give a header's name such as X-Api-Key.")
    if _RESERVED_HEADER.fullmatch(name):
        raise refuse("header", f"{name} steers the request itself, so it can't carry a secret.")
    return name


def clean_prefix(typed: str) -> str:
    """A word such as `Token` is a scheme, which a space follows. `key=` is kept as it is."""
    prefix = typed.lstrip()
    if not (prefix.isascii() and prefix.isprintable()):
        raise refuse("prefix", "A header carries only ASCII, on one line.")
    return f"{prefix} " if prefix[-1:].isalnum() else prefix


def clean_username(typed: str) -> str:
    if ":" in typed or not typed.strip().isprintable():
        raise refuse("username", "A user name is one line, and Basic authentication allows no colon in it.")
    return typed.strip()


def clean_word(typed: str, field: str, pattern: str, example: str) -> str:
    if not re.fullmatch(pattern, word := typed.strip(), re.ASCII):
        raise refuse(field, f"Give one such as {example}.")
    return word
