"""What a tool is, and how one is described and called."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from rest_framework import serializers

from sandboxes.access import access_session
from sandboxes.api.serializers import OptionsSerializer
from sandboxes.text import shown
from tenants.api.serializers import validated
from tenants.errors import Invalid
from tenants.models import Member
from tenants.rights import Right
from tenants.session_keys import SESSION, ClosedToSessionKey, is_open
from toolbox.answers import Answer, shortened

_JSON_TYPES: dict[type, str] = {
    serializers.BooleanField: "boolean",
    serializers.IntegerField: "integer",
    serializers.FloatField: "number",
    serializers.ListField: "array",
}


class InSession(OptionsSerializer):
    session = serializers.UUIDField(required=False, help_text="The session's id.")


@dataclass(frozen=True)
class Tool:
    # Takes the member, and the checked arguments by name. Its name and docstring are what a model reads.
    work: Callable[..., Answer | str]
    arguments: type[serializers.Serializer[Any]]
    need: Right
    # The REST call that does the same, which decides whether a key that is limited to one session may.
    method: str
    route: str

    @property
    def name(self) -> str:
        return self.work.__name__

    @property
    def description(self) -> str:
        return " ".join((self.work.__doc__ or "").split())

    def offered_to(self, member: Member) -> bool:
        return member.may(self.need) and (not member.only_session or is_open(self.method, self.route))

    def schema(self, member: Member) -> dict[str, Any]:
        fields = dict(self.arguments().fields)
        if member.only_session:
            fields.pop("session", None)
        return {
            "type": "object",
            "properties": {name: _schema(field) for name, field in fields.items()},
            "required": [name for name, field in fields.items() if field.required or name == "session"],
            "additionalProperties": False,
        }

    def call(self, member: Member, arguments: Any) -> Answer:
        member.require(self.need)
        if not self.offered_to(member):
            raise ClosedToSessionKey
        fields = validated(self.arguments, arguments)
        if issubclass(self.arguments, InSession):
            if not (session_id := fields.get("session") or member.only_session):
                raise Invalid("session: Give the id from create_session or list_sessions.", field="session")
            fields["session"] = access_session(member, session_id, need=self.need)
        answer = self.work(member, **fields)
        answer = Answer(answer) if isinstance(answer, str) else answer
        return replace(answer, text=shortened(shown(answer.text)))


def tool(
    arguments: type[serializers.Serializer[Any]], need: Right, rest_call: str
) -> Callable[[Callable[..., Answer | str]], Tool]:
    """`rest_call` is like `POST /code`, below a session, or `POST sessions`."""
    method, _, route = rest_call.partition(" ")
    return lambda work: Tool(work, arguments, need, method, route if route == "sessions" else SESSION + route)


def _schema(field: Any) -> dict[str, Any]:
    kind = next((name for known, name in _JSON_TYPES.items() if isinstance(field, known)), "string")
    described = {
        "type": kind,
        "description": field.help_text,
        "enum": list(getattr(field, "choices", ())) or None,
        "items": _schema(field.child) if kind == "array" else None,
        "minimum": getattr(field, "min_value", None),
        "maximum": getattr(field, "max_value", None),
    }
    return {name: value for name, value in described.items() if value is not None}
