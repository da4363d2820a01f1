"""Nodes, as their operator sees and sets them."""

from typing import Any

from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from dashboard import health
from sandboxes.actions import nodes
from sandboxes.api.fields import Labels
from sandboxes.models import Node
from tenants.api.serializers import StrictSerializer


def _limit(about: str) -> Any:
    return serializers.IntegerField(
        required=False, allow_null=True, min_value=1, max_value=10**9, help_text=about
    )


class NodeChangesSerializer(StrictSerializer):
    labels = Labels(required=False, help_text="Sessions choose nodes by these, with `node_labels`.")
    max_sessions = _limit("Null for as many as its memory takes.")
    max_memory_mb = _limit("The most that its sessions' memory limits may add up to, or null.")


class NewNodeSerializer(NodeChangesSerializer):
    name = serializers.RegexField(
        r"^[A-Za-z0-9][A-Za-z0-9._-]*\Z",
        max_length=63,
        error_messages={"invalid": "Use letters, digits, dots, dashes and underscores."},
    )
    tenant = serializers.UUIDField(
        required=False, allow_null=True, help_text="It then runs only this tenant's."
    )


class DrainSerializer(StrictSerializer):
    force = serializers.BooleanField(
        required=False, help_text="Also move sessions that lose processes by it."
    )


class NodeSecretSerializer(StrictSerializer):
    secret_sha256 = serializers.RegexField(
        r"^[0-9a-f]{64}\Z", help_text="Of the token that it will dial with."
    )


class JoinedNodeSerializer(serializers.Serializer[Any]):
    id = serializers.UUIDField()
    name = serializers.CharField()


class OperatedNodeSerializer(serializers.ModelSerializer[Node]):
    state = serializers.SerializerMethodField(help_text=", ".join(nodes.STATES))
    sessions = serializers.IntegerField(source="awake", help_text="Those that have a sandbox there.")
    labels = Labels()
    backends = serializers.SerializerMethodField()
    problems = serializers.ListField(child=serializers.DictField(child=serializers.CharField()))
    health = serializers.SerializerMethodField(help_text="Its machine's last figures; null unless connected.")

    class Meta:
        model = Node
        read_only_fields = [
            *("id", "name", "created_at", "local", "tenant", "max_sessions", "max_memory_mb", "version"),
            *("draining_since", "drain_forced", "join_expires_at", "leased_until"),
        ]
        fields = [*read_only_fields, "state", "sessions", "labels", "backends", "problems", "health"]

    def get_state(self, node: nodes.ListedNode) -> str:
        return nodes.state_of(node)

    def get_backends(self, node: Node) -> list[str]:
        return [backend["name"] for backend in node.backends]

    @extend_schema_field(serializers.DictField(child=serializers.FloatField(), allow_null=True))
    def get_health(self, node: nodes.ListedNode) -> dict[str, float] | None:
        return health.last_figures(node) if nodes.state_of(node) == "connected" else None


class InvitedNodeSerializer(OperatedNodeSerializer):
    token = serializers.CharField(help_text="For `space node --join`. It works once, and is shown only now.")

    class Meta(OperatedNodeSerializer.Meta):
        fields = [*OperatedNodeSerializer.Meta.fields, "token"]
