"""Credentials and grants, in and out. Nothing that goes out has a field for a secret."""

from datetime import timedelta
from typing import Any

from django.conf import settings
from django.urls import reverse
from django.utils import timezone
from rest_framework import serializers

from credentials import limits
from credentials.models import Credential, Grant, Kind
from credentials.presets import PRESETS
from sandboxes.api.fields import ExactText
from sandboxes.api.serializers import OptionsSerializer
from tenants.models import MAX_NAME_LENGTH


def _secret(about: str) -> ExactText:
    return ExactText(
        required=False,
        allow_blank=True,
        write_only=True,
        max_length=limits.MAX_SECRET_LENGTH,
        help_text=about,
    )


def _text(about: str, most: int = limits.MAX_TEXT_LENGTH) -> ExactText:
    return ExactText(required=False, allow_blank=True, max_length=most, help_text=about)


def _texts(about: str, most: int) -> serializers.ListField:
    child = ExactText(max_length=limits.MAX_URL_LENGTH)
    return serializers.ListField(child=child, required=False, max_length=most, help_text=about)


class SecretSerializer(OptionsSerializer):
    secret = _secret("The token, password or secret access key. For `oauth2`, the client's secret, if any.")
    access_key_id = _secret("For `aws_sigv4`.")
    session_token = _secret("For `aws_sigv4` with temporary keys.")


class CredentialOptionsSerializer(OptionsSerializer):
    header = _text("For `header`: its name.")
    prefix = _text("For `header`: what comes before the secret, such as `Token`.")
    always = serializers.BooleanField(
        required=False, help_text="For `header`: set it whatever the client sent."
    )
    parameter = _text("For `query`: its name.")
    username = _text("For `basic`. It is no secret.")
    username_env = _text("For `basic`: a variable to hold the user name.")
    region = _text("For `aws_sigv4`. By default the one that the client signed for.")
    service = _text("For `aws_sigv4`. By default the one that the client signed for.")
    issuer = _text("For `oauth2`: where its endpoints are discovered.", limits.MAX_URL_LENGTH)
    authorization_url = _text("For `oauth2` without an issuer.", limits.MAX_URL_LENGTH)
    token_url = _text("For `oauth2` without an issuer.", limits.MAX_URL_LENGTH)
    client_id = _text("For `oauth2`.")
    client_auth = _text("For `oauth2`: how the client's secret is sent, `basic` (the default) or `post`.")
    scopes = _texts("For `oauth2`.", limits.MAX_SCOPES)


class CredentialChangesSerializer(SecretSerializer, CredentialOptionsSerializer):
    name = _text("What `credentials` calls it when a session is created.", MAX_NAME_LENGTH)
    hosts = _texts("Each is `host`, `*.domain` or `host:port`.", limits.MAX_HOSTS)
    methods = _texts("None means any.", limits.MAX_METHODS)
    paths = _texts("Each covers all below it. None means any.", limits.MAX_PATHS)
    env = _text("The variable that holds the placeholder.")
    admins_only = serializers.BooleanField(required=False, help_text="Members can't grant it.")
    test_url = _text("What a test fetches. It must be on one of its hosts.", limits.MAX_URL_LENGTH)


class NewCredentialSerializer(CredentialChangesSerializer):
    """`name`, `secret`, `hosts` and `env` are required, but for those that a preset gives."""

    kind = serializers.ChoiceField(Kind.choices, required=False, help_text="By default `bearer`.")
    preset = serializers.ChoiceField(
        list(PRESETS), required=False, help_text="Gives the other fields defaults."
    )


class CredentialSerializer(serializers.ModelSerializer[Credential]):
    hosts = serializers.ListField(child=serializers.CharField())
    methods = serializers.ListField(child=serializers.CharField())
    paths = serializers.ListField(child=serializers.CharField())
    options = CredentialOptionsSerializer()
    variables = serializers.DictField(child=serializers.CharField(), help_text="What a sandbox is given.")
    status = serializers.CharField(
        help_text="`ready`, `not_connected`, `needs_sign_in` or `provider_failing`."
    )
    url = serializers.SerializerMethodField(help_text="Its page, where an admin presses Connect.")
    problem = serializers.CharField(allow_null=True, help_text="Why it is not `ready`.")

    class Meta:
        model = Credential
        read_only_fields = [
            *("id", "name", "kind", "preset", "env", "placeholder", "admins_only", "test_url"),
            *("created_at", "rotated_at", "last_used_at", "last_status"),
        ]
        fields = [*read_only_fields, "hosts", "methods", "paths", "options", "variables", "status", "problem"]
        fields += ["url"]
        extra_kwargs = {"last_status": {"help_text": "The HTTP status that its last use was answered with."}}

    def get_url(self, credential: Credential) -> str:
        return str(settings.SPACE_PUBLIC_URL) + reverse("credentials:detail", args=[credential.pk])


class VerdictSerializer(serializers.Serializer[Any]):
    outcome = serializers.CharField(help_text="`accepted`, `rejected`, `unclear` or `unreachable`.")
    message = serializers.CharField()
    url = serializers.CharField(help_text="What was fetched.")
    status = serializers.IntegerField(allow_null=True, help_text="The reply's HTTP status.")


class PresetSerializer(serializers.Serializer[Any]):
    id = serializers.CharField()
    title = serializers.CharField()
    help = serializers.CharField()
    defaults = serializers.DictField(source="fields", help_text="Fields of a new credential.")


class PresetsSerializer(serializers.Serializer[Any]):
    results = PresetSerializer(many=True)
    next = serializers.URLField(allow_null=True)


class NewGrantSerializer(OptionsSerializer):
    credential = serializers.CharField(max_length=MAX_NAME_LENGTH, help_text="Its name or id.")
    expires_at = serializers.DateTimeField(required=False, help_text="By default it never expires.")
    expires_in = serializers.IntegerField(
        required=False, min_value=1, max_value=limits.MAX_GRANT_SECONDS, help_text="Or in seconds from now."
    )

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        if "expires_in" in attrs:
            if "expires_at" in attrs:
                raise serializers.ValidationError({"expires_in": "Give this or expires_at, not both."})
            attrs["expires_at"] = timezone.now() + timedelta(seconds=attrs.pop("expires_in"))
        return attrs


class GrantSerializer(serializers.ModelSerializer[Grant]):
    credential_name = serializers.CharField(source="credential.name")
    session_name = serializers.CharField(source="session.name")
    expired = serializers.BooleanField()

    class Meta:
        model = Grant
        read_only_fields = ["id", "credential", "session", "created_at", "expires_at", "last_used_at"]
        fields = [*read_only_fields, "credential_name", "session_name", "expired"]
