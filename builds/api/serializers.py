"""Templates, in and out."""

import re
from typing import Any

from rest_framework import serializers

from builds.limits import MAX_COMMANDS
from sandboxes.api.fields import Env, ExactText
from sandboxes.api.serializers import EgressSerializer, LimitsSerializer, OptionsSerializer
from sandboxes.limits import MAX_COMMAND_BYTES, MAX_GRANTS
from sandboxes.models import BASE_TEMPLATE, Template
from sandboxes.templates import BUILT_IN
from tenants.isolation import Level
from tenants.models import MAX_NAME_LENGTH


class TemplateNameSerializer(OptionsSerializer):
    name = serializers.CharField(max_length=60, help_text="Using a name again makes a newer version.")

    def validate_name(self, name: str) -> str:
        if not re.fullmatch(r"[a-z0-9][a-z0-9._-]*", name := name.lower()):
            raise serializers.ValidationError("Use letters, digits, dots, dashes and underscores.")
        if name in (BASE_TEMPLATE, *BUILT_IN) or re.fullmatch(r"[0-9a-f-]{32,}", name):
            raise serializers.ValidationError("That is a built-in template's name, or looks like an id.")
        return name


class NewTemplateSerializer(TemplateNameSerializer):
    """It starts from `base`, `snapshot` or `image`, and then runs `commands`."""

    base = serializers.CharField(required=False, max_length=MAX_NAME_LENGTH, help_text="Another template.")
    snapshot = serializers.UUIDField(required=False, help_text="Its files, without its memory.")
    image = serializers.CharField(required=False, max_length=400, help_text="`registry/name:tag`.")
    username = serializers.CharField(required=False, max_length=400, help_text="For the image's registry.")
    password = ExactText(
        required=False, max_length=10_000, write_only=True, help_text="Erased after the build."
    )
    commands = serializers.ListField(child=ExactText(), required=False, max_length=MAX_COMMANDS)
    env = Env(required=False, help_text="For the commands only. Write lasting ones to /etc/environment.")
    credentials = serializers.ListField(
        child=serializers.CharField(max_length=MAX_NAME_LENGTH), required=False, max_length=MAX_GRANTS
    )
    egress = EgressSerializer(required=False)
    limits = LimitsSerializer(required=False)
    backend = serializers.CharField(required=False, max_length=32)
    minimum_isolation = serializers.ChoiceField(Level.choices, required=False)

    def validate_commands(self, commands: list[str]) -> list[str]:
        if any(len(command.encode()) > MAX_COMMAND_BYTES for command in commands):
            raise serializers.ValidationError(f"Each is at most {MAX_COMMAND_BYTES:,} bytes.")
        return [command.replace("\r\n", "\n") for command in commands]

    def validate(self, fields: dict[str, Any]) -> dict[str, Any]:
        origins: list[str] = [name for name in ("base", "snapshot", "image") if name in fields]
        if len(origins) > 1:
            raise serializers.ValidationError({origins[1]: "Give only one of base, snapshot and image."})
        if not fields.get("commands") and origins in ([], ["base"]):
            raise serializers.ValidationError({"commands": "Give commands, a snapshot or an image."})
        if "password" in fields and "image" not in fields:
            raise serializers.ValidationError({"password": "It is for an image's registry."})
        return fields


class TemplateSerializer(serializers.ModelSerializer[Template]):
    state = serializers.CharField(help_text="`queued`, `building`, `ready` or `failed`.")
    origin = serializers.CharField(
        source="build.origin", help_text="`template`, `snapshot`, `image` or `archive`."
    )
    origin_name = serializers.CharField(source="build.origin_name")
    memory_backend = serializers.SerializerMethodField(
        help_text="If it holds running processes, the only backend on which they come back."
    )

    class Meta:
        model = Template
        read_only_fields = ["id", "name", "digest", "message", "created_at", "ended_at"]
        fields = [*read_only_fields, "state", "origin", "origin_name", "memory_backend"]
        extra_kwargs = {
            "digest": {"help_text": "Names its content, once it is ready."},
            "message": {"help_text": "Why it failed."},
        }

    def get_memory_backend(self, template: Template) -> str | None:
        return template.saved_on if template.has_memory else None


class LogQuery(OptionsSerializer):
    offset = serializers.IntegerField(
        default=0, min_value=0, max_value=2**31, help_text="Characters already seen."
    )


class BuildLogSerializer(serializers.Serializer[Any]):
    text = serializers.CharField()
    next_offset = serializers.IntegerField()
    ended = serializers.BooleanField(help_text="No more will come.")
