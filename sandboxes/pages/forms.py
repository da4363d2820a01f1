"""Turns what was typed into the fields that the API's serializers check."""

from typing import Any

from django.http import QueryDict

from sandboxes.limits import LIMITS
from tenants.errors import Invalid

NEVER = "never"
IDLE_CHOICES = {300: "5 minutes", 1800: "30 minutes", 7200: "2 hours", 86400: "1 day", NEVER: "Never"}


def new_session_fields(form: QueryDict) -> dict[str, Any]:
    """A field that is left empty gets its default."""
    given = {name: value for name in form if (value := form.get(name, "").strip())}
    fields: dict[str, Any] = {name: given[name] for name in ("name", "template") if name in given}
    fields["env"] = parse_env(form.get("env", ""))
    fields["credentials"] = form.getlist("credentials")
    if hosts := given.get("hosts"):
        fields["egress"] = {"allow": [hosts]}
    return fields | limit_fields(form)


def limit_fields(form: QueryDict) -> dict[str, Any]:
    fields: dict[str, Any] = {
        "limits": {name: text for name in LIMITS if (text := form.get(name, "").strip())}
    }
    if idle := form.get("idle_timeout", "").strip():
        fields["idle_timeout"] = None if idle == NEVER else idle
    return fields


def parse_env(text: str) -> dict[str, str]:
    """Lines as in a .env file. No error repeats a line, which may hold a secret."""
    env = {}
    for number, line in enumerate(map(str.strip, text.split("\n")), start=1):
        if not line or line.startswith("#"):
            continue
        name, equals, value = (part.strip() for part in line.removeprefix("export ").partition("="))
        if not equals or len(name.split()) != 1:
            raise Invalid(f"env: Line {number} doesn't look like NAME=value.", field="env")
        quoted = len(value) > 1 and value[0] == value[-1] and value[0] in "'\""
        env[name] = value[1:-1] if quoted else value
    return env


def parse_labels(form: QueryDict, current: dict[str, str]) -> dict[str, str]:
    """From pairs of `name` and `value` fields. An empty pair is left out."""
    # A text field drops line ends, which a label that nobody touched must not lose.
    untouched = {(_one_line(name), _one_line(value)): (name, value) for name, value in current.items()}
    labels: dict[str, str] = {}
    for pair in zip(form.getlist("name"), form.getlist("value"), strict=False):
        name, value = untouched.get(pair, (pair[0].strip(), pair[1].strip()))
        if value and not name:
            raise Invalid("labels: Give each label a name.", field="labels")
        if name in labels:
            raise Invalid(f"labels: “{name}” is there twice.", field="labels")
        if name:
            labels[name] = value
    return labels


def _one_line(text: str) -> str:
    return text.replace("\r", "").replace("\n", "")
