"""The form for each kind of credential, and from what was typed to the fields of the API."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from django.http import QueryDict

from credentials.kinds import PARTS
from credentials.models import Kind

_LISTS = ("hosts", "methods", "paths", "scopes")


@dataclass(frozen=True)
class Input:
    name: str
    label: str
    help: str = ""
    example: str = ""
    value: str = ""
    required: bool = False
    secret: bool = False
    choices: tuple[tuple[str, str], ...] = ()

    @property
    def wide(self) -> bool:
        return self.secret or self.name in ("hosts", "issuer", "scopes") or self.name.endswith("_url")


KIND_SUMMARIES = {
    Kind.BEARER: "Authorization: Bearer …",
    Kind.HEADER: "Any header, such as X-Api-Key",
    Kind.BASIC: "Basic authentication",
    Kind.QUERY: "A key in the URL",
    Kind.AWS_SIGV4: "S3 and services like it",
    Kind.OAUTH2: "Sign in at a provider",
}
_SECRET_LABELS: dict[str, str] = {
    Kind.BEARER: "Token",
    Kind.BASIC: "Password",
    Kind.AWS_SIGV4: "Secret access key",
    Kind.OAUTH2: "Client secret",
}
_SENDING = (("", "As Basic authentication"), ("post", "In the request's body"))
_ALL = (
    Input("name", "Name", "What a new session asks for it by.", required=True),
    Input("env", "Variable", "Holds its placeholder in the sandbox.", "API_TOKEN", required=True),
    Input(
        "hosts",
        "Hosts",
        "One on each line. Only these get the secret, and a grant lets the session reach them.",
        "api.example.com",
        required=True,
    ),
    Input("methods", "Methods", "Empty for any.", "GET, POST"),
    Input("paths", "Paths", "Empty for any. Each covers all below it.", "/v1/models, /repos/*/issues"),
    Input("test_url", "Test URL", "What Test fetches. Choose one that needs the secret."),
    Input("secret", "Secret", secret=True),
    Input("access_key_id", "Access key ID", secret=True),
    Input("session_token", "Session token", "Only for temporary keys.", secret=True),
    Input("header", "Header", example="X-Api-Key"),
    Input("prefix", "Prefix", "What comes before the secret, if anything.", "Token"),
    Input("parameter", "Parameter", example="api_key"),
    Input("username", "User name", "Members and the sandbox can read it."),
    Input("username_env", "Variable for the user name", "If programs expect one.", "API_USER"),
    Input("region", "Region", "Empty for the one that each client signs for.", "us-east-1"),
    Input("service", "Service", "Empty for any.", "s3"),
    Input(
        "issuer", "Issuer", "Its endpoints are discovered. Or give them below.", "https://login.example.com"
    ),
    Input("authorization_url", "Authorization URL"),
    Input("token_url", "Token URL"),
    Input("client_id", "Client ID"),
    Input("client_auth", "Send the client secret", choices=_SENDING),
    Input(
        "scopes", "Scopes", "Many providers renew tokens only with offline_access.", "openid offline_access"
    ),
)
_INPUTS = {each.name: each for each in _ALL}
_MAIN = ("name", "env", "hosts")
_MORE = ("methods", "paths", "test_url")
_RARE_OPTIONS = ("authorization_url", "token_url", "client_auth", "username_env", "service")


def secret_inputs(kind: str, *, required: bool) -> list[Input]:
    inputs = _inputs(kind, PARTS[kind].secrets, {})
    label = _SECRET_LABELS.get(kind, "Secret")
    inputs = [replace(each, label=label) if each.name == "secret" else each for each in inputs]
    return [replace(each, required=each.required and required) for each in inputs]


def layout(kind: str, values: Mapping[str, Any], settled: Mapping[str, Any]) -> dict[str, list[Input]]:
    """Options that a preset has settled, and rare ones, are folded away."""
    options = PARTS[kind].options
    known = {*settled, *(["issuer"] if "token_url" in settled else [])} - {"scopes"}
    folded = tuple(name for name in options if name in _RARE_OPTIONS or name in known)
    groups = {
        "main": _MAIN,
        "options": tuple(name for name in options if name not in folded),
        "more": (*folded, *_MORE),
    }
    return {group: _inputs(kind, names, values) for group, names in groups.items()}


def _inputs(kind: str, names: tuple[str, ...], values: Mapping[str, Any]) -> list[Input]:
    inputs = []
    for name in names:
        value = values.get(name, "")
        text = ("\n" if name == "hosts" else " ").join(value) if name in _LISTS else value
        required = _INPUTS[name].required or name in PARTS[kind].required
        inputs.append(replace(_INPUTS[name], value=text, required=required))
    return inputs


def typed_fields(form: QueryDict) -> dict[str, Any]:
    fields: dict[str, Any] = {name: form[name] for name in _INPUTS if name in form}
    for name in fields.keys() & _LISTS:
        # A comma with no space after it may be part of a path.
        fields[name] = re.sub(r",(?=\s|/|$)" if name == "paths" else ",", " ", fields[name]).split()
    return fields
