"""What each kind of credential is made of."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from credentials import cleaning
from credentials.cleaning import refuse
from credentials.models import Kind


@dataclass(frozen=True)
class Parts:
    secrets: tuple[str, ...] = ("secret",)
    options: tuple[str, ...] = ()
    required: tuple[str, ...] = ("secret",)


PARTS: dict[str, Parts] = {
    Kind.BEARER: Parts(),
    Kind.HEADER: Parts(options=("header", "prefix", "always"), required=("secret", "header")),
    Kind.BASIC: Parts(options=("username", "username_env"), required=("secret", "username")),
    Kind.QUERY: Parts(options=("parameter",), required=("secret", "parameter")),
    Kind.AWS_SIGV4: Parts(
        ("access_key_id", "secret", "session_token"), ("region", "service"), ("access_key_id", "secret")
    ),
    # Its secret is the client's, and a public client has none.
    Kind.OAUTH2: Parts(
        options=("issuer", "authorization_url", "token_url", "client_id", "client_auth", "scopes"),
        required=("client_id",),
    ),
}
SECRETS = frozenset(name for parts in PARTS.values() for name in parts.secrets)
OPTIONS = frozenset(name for parts in PARTS.values() for name in parts.options)


def _url(typed: str, field: str) -> str:
    from tenants.outbound import check_url

    return check_url(typed, field=field).partition("#")[0]


def _scopes(typed: list[str]) -> list[str]:
    words = " ".join(typed).replace(",", " ").split()
    return [cleaning.clean_word(word, "scopes", r"[!#-\[\]-~]+", "openid") for word in dict.fromkeys(words)]


def _word(field: str, pattern: str, example: str) -> Callable[[str], str]:
    return partial(cleaning.clean_word, field=field, pattern=pattern, example=example)


_CLEANERS: dict[str, Callable[[Any], Any]] = {
    "header": cleaning.clean_header,
    "always": bool,
    "prefix": cleaning.clean_prefix,
    "username": cleaning.clean_username,
    "username_env": partial(cleaning.clean_variable, field="username_env"),
    "parameter": _word("parameter", r"[\w.~-]+", "api_key"),
    "region": _word("region", r"[\w-]+", "us-east-1"),
    "service": _word("service", r"[\w.-]+", "s3"),
    "client_id": _word("client_id", r"[ -~]+", "the provider shows for your app"),
    "client_auth": _word("client_auth", "basic|post", "basic or post"),
    "scopes": _scopes,
    **{name: partial(_url, field=name) for name in ("issuer", "authorization_url", "token_url")},
}


def clean_options(kind: str, fields: Mapping[str, Any]) -> dict[str, Any]:
    parts = PARTS[kind]
    for name in sorted((SECRETS | OPTIONS) - {*parts.secrets, *parts.options}):
        if fields.get(name):
            raise refuse(name, f"A credential of the kind {kind} has none.")
    options = {name: _CLEANERS[name](fields[name]) for name in parts.options if fields.get(name)}
    return _complete(kind, parts.options, options)


def clean_secrets(kind: str, fields: Mapping[str, Any]) -> dict[str, str]:
    names = PARTS[kind].secrets
    values = {name: cleaning.clean_secret(fields.get(name, ""), kind, name) for name in names}
    if key_id := values.get("access_key_id"):
        cleaning.clean_word(key_id, "access_key_id", r"[\w.@+-]+", "AKIAIOSFODNN7EXAMPLE")
    return _complete(kind, names, values)


def _complete(kind: str, names: tuple[str, ...], values: dict[str, Any]) -> dict[str, Any]:
    for name in names:
        if name in PARTS[kind].required and not values.get(name):
            raise refuse(name, f"A credential of the kind {kind} needs one.")
    return {name: value for name, value in values.items() if value}
