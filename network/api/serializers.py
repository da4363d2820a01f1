"""Switches, rules, the log and requests, in and out."""

from typing import Any

from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from network import limits, typed
from network.models import (
    AccessRequest,
    LogEntry,
    NetworkRule,
    NetworkSettings,
    Outcome,
    RequestState,
    RuleProtocol,
)
from network.policy import page_of, registry_hosts
from sandboxes.api.ranges import RangeQuery
from sandboxes.api.serializers import OptionsSerializer
from space_runtime.egress.hosts import MAX_TYPED_LENGTH
from tenants.api.serializers import StrictSerializer
from tenants.models import MAX_NAME_LENGTH

Plain = serializers.Serializer[Any]
_MAX_PASTED_LENGTH = 100_000
_SWITCHES = {
    "registries": "Sessions may read from the operator's package registries.",
    "public_internet": "Sessions may reach any public host on ports 80 and 443.",
    "admins_only": "Only admins and owners may add a session's rules, and only their rules count.",
}


def _texts(about: str, most: int, **options: Any) -> serializers.ListField:
    child = serializers.CharField(max_length=_MAX_PASTED_LENGTH)
    return serializers.ListField(child=child, max_length=most, help_text=about, **options)


class NetworkChangesSerializer(StrictSerializer):
    def get_fields(self) -> dict[str, Any]:
        return {
            name: serializers.BooleanField(required=False, help_text=about)
            for name, about in _SWITCHES.items()
        }


class NetworkSerializer(serializers.ModelSerializer[NetworkSettings]):
    registry_hosts = serializers.SerializerMethodField(help_text="What `registries` allows.")

    class Meta:
        model = NetworkSettings
        read_only_fields = list(_SWITCHES)
        fields = [*read_only_fields, "registry_hosts"]
        extra_kwargs = {name: {"help_text": about} for name, about in _SWITCHES.items()}

    def get_registry_hosts(self, settings: NetworkSettings) -> list[str]:
        return registry_hosts(settings.tenant_id)


class RuleChangesSerializer(StrictSerializer):
    note = serializers.CharField(required=False, allow_blank=True, max_length=limits.MAX_NOTE_LENGTH)


class NewRulesSerializer(OptionsSerializer, RuleChangesSerializer):
    hosts = _texts(
        "Each is `host`, `*.domain`, `host:port` or a URL.", limits.MAX_HOSTS_AT_ONCE, min_length=1
    )
    methods = _texts("By default any.", limits.MAX_METHODS, required=False)
    paths = _texts("By default any. Each covers all below it.", limits.MAX_PATHS, required=False)
    protocol = serializers.ChoiceField(RuleProtocol.choices, required=False, help_text="By default `auto`.")


class RuleSerializer(serializers.ModelSerializer[NetworkRule]):
    methods = serializers.ListField(child=serializers.CharField(), help_text="Empty for any.")
    paths = serializers.ListField(child=serializers.CharField(), help_text="Empty for any.")
    in_force = serializers.BooleanField(help_text="False for a member's rule while `admins_only` is on.")
    warning = serializers.CharField(
        allow_null=True, help_text="Why its host won't be reached, if that shows."
    )
    created_by = serializers.CharField(allow_null=True)

    class Meta:
        model = NetworkRule
        read_only_fields = ["id", "session", "host", "port", "protocol", "note", "created_at"]
        fields = [*read_only_fields, "methods", "paths", "in_force", "warning", "created_by"]
        extra_kwargs = {
            "session": {"help_text": "Null for a rule of the whole tenant."},
            "port": {"help_text": "Null for 80 and 443."},
        }


class TrafficSerializer(Plain):
    bytes = serializers.IntegerField(help_text="Through its gateway, in both directions, since its creation.")
    unlisted = serializers.IntegerField(help_text="Exchanges that came too fast to be put in the log.")


class LogQuery(RangeQuery):
    q = serializers.CharField(
        required=False, max_length=200, help_text="Words in the host or path, or a method, port or status."
    )
    host = serializers.CharField(required=False, max_length=MAX_TYPED_LENGTH)
    outcome = serializers.ChoiceField(Outcome.choices, required=False)
    credential = serializers.UUIDField(required=False)

    def validate_host(self, text: str) -> str:
        return typed.one_place(text, "host").host


class LogEntrySerializer(serializers.ModelSerializer[LogEntry]):
    protocol = serializers.CharField(help_text="`http`, `https`, `websocket`, `tcp` or `dns`.")
    open = serializers.BooleanField(source="is_open", help_text="It has not ended yet.")

    class Meta:
        model = LogEntry
        read_only_fields = [
            *("id", "created_at", "last_at", "count", "host", "port", "method", "path", "outcome"),
            *("reason", "message", "status", "credential", "sent", "received", "ms"),
        ]
        fields = [*read_only_fields, "protocol", "open"]
        extra_kwargs = {
            "count": {"help_text": "How many alike it stands for. Their bytes are added up."},
            "path": {"help_text": "Without its query."},
            "credential": {"help_text": "The one that the gateway added."},
            "ms": {"help_text": "The longest of them; null if its end is not known."},
        }


class NewAccessRequestSerializer(OptionsSerializer):
    host = serializers.CharField(required=False, max_length=MAX_TYPED_LENGTH, help_text="Either this,")
    credential = serializers.CharField(required=False, max_length=MAX_NAME_LENGTH, help_text="or this name.")
    reason = serializers.CharField(
        required=False, allow_blank=True, help_text=f"Cut after {limits.MAX_REASON_LENGTH} characters."
    )


class AccessRequestsQuery(Plain):
    state = serializers.ChoiceField(RequestState.choices, required=False)


class AccessRequestSerializer(serializers.ModelSerializer[AccessRequest]):
    state = serializers.CharField(help_text="`pending`, `approved` or `refused`.")
    decided_by = serializers.CharField(allow_null=True, help_text="Null if it was met in some other way.")
    url = serializers.SerializerMethodField(help_text="The page on which a person decides.")

    class Meta:
        model = AccessRequest
        read_only_fields = [
            "id",
            "session",
            "host",
            "credential",
            "reason",
            "created_at",
            "decided_at",
        ]
        fields = [*read_only_fields, "state", "decided_by", "url"]
        extra_kwargs = {"reason": {"help_text": "The agent's own words."}}

    @extend_schema_field(serializers.CharField())
    def get_url(self, request: AccessRequest) -> str:
        return page_of(request.session_id, "/access")


class ApprovalSerializer(OptionsSerializer):
    scope = serializers.ChoiceField(
        ["session", "tenant"], required=False, help_text="For whom a host is allowed: by default the session."
    )
    credential = serializers.CharField(
        required=False, max_length=MAX_NAME_LENGTH, help_text="Grant this one in place of the name asked for."
    )
