"""Events, webhooks and deliveries, in and out."""

import re
from typing import Any

from rest_framework import serializers

from events.models import Delivery, EventType, FeedEvent, Webhook
from sandboxes.api.serializers import OptionsSerializer

_ABOUT_TYPES = "Types, or families such as `session`. None means all."


def known_types(typed: list[str]) -> list[str]:
    words = (word.lower().removesuffix(".*") for each in typed for word in re.split(r"[,\s]+", each))
    wanted = [word for word in dict.fromkeys(words) if word not in ("", "*")]
    known = {part for kind in EventType.values for part in (kind, kind.partition(".")[0])}
    if not known.issuperset(wanted):
        raise serializers.ValidationError(f"Choose from: {', '.join(EventType.values)}.")
    return wanted


class FeedEventSerializer(serializers.ModelSerializer[FeedEvent]):
    timestamp = serializers.DateTimeField(source="created_at")

    class Meta:
        model = FeedEvent
        read_only_fields = ["id", "number", "type", "data"]
        fields = [*read_only_fields, "timestamp"]
        extra_kwargs = {"number": {"help_text": "Rises by one with each of the tenant's events."}}


class StreamQuery(OptionsSerializer):
    after = serializers.IntegerField(required=False, min_value=0, help_text="An event's number.")
    types = serializers.CharField(
        required=False, max_length=1000, help_text=f"{_ABOUT_TYPES} Split by commas."
    )
    session = serializers.UUIDField(required=False)

    def validate_types(self, types: str) -> list[str]:
        return known_types([types])


class FeedQuery(StreamQuery):
    limit = serializers.IntegerField(default=100, min_value=1, max_value=1000)


class FeedPageSerializer(serializers.Serializer[Any]):
    results = FeedEventSerializer(many=True)
    next = serializers.URLField(allow_null=True)
    cursor = serializers.IntegerField(help_text="The `after` with which to ask for later ones.")


class WebhookChangesSerializer(OptionsSerializer):
    url = serializers.CharField(required=False, max_length=2000)
    types = serializers.ListField(
        child=serializers.CharField(max_length=1000), required=False, max_length=50, help_text=_ABOUT_TYPES
    )
    enabled = serializers.BooleanField(required=False)

    def validate_types(self, types: list[str]) -> list[str]:
        return known_types(types)


class NewWebhookSerializer(WebhookChangesSerializer):
    url = serializers.CharField(max_length=2000)
    enabled = None  # type: ignore[assignment]


class WebhookSerializer(serializers.ModelSerializer[Webhook]):
    url = serializers.CharField()
    types = serializers.ListField(child=serializers.CharField())

    class Meta:
        model = Webhook
        read_only_fields = ["id", "created_at", "enabled", "problem", "succeeded_at", "rotated_at"]
        fields = [*read_only_fields, "url", "types"]
        extra_kwargs = {"problem": {"help_text": "Why it switched itself off."}}


class WebhookWithSecretSerializer(WebhookSerializer):
    secret = serializers.SerializerMethodField(help_text="Shown only this once.")

    class Meta(WebhookSerializer.Meta):
        fields = [*WebhookSerializer.Meta.fields, "secret"]

    def get_secret(self, _webhook: object) -> str:
        return str(self.context["secret"])


class AttemptSerializer(serializers.Serializer[Any]):
    at = serializers.CharField()
    status = serializers.IntegerField(allow_null=True)
    error = serializers.CharField(allow_null=True)
    ms = serializers.IntegerField()


class DeliverySerializer(serializers.ModelSerializer[Delivery]):
    event = FeedEventSerializer()
    state = serializers.CharField(help_text="`pending`, `delivered` or `failed`.")
    attempts = AttemptSerializer(many=True)

    class Meta:
        model = Delivery
        read_only_fields = ["id", "created_at", "due_at"]
        fields = [*read_only_fields, "state", "event", "attempts"]
