"""Sessions and their events, in and out."""

from collections.abc import Mapping
from typing import Any

from django.db.models import prefetch_related_objects
from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from sandboxes.api.fields import Env, Labels, Number
from sandboxes.limits import IDLE_SECONDS, LIMITS, MAX_GRANTS, MAX_SESSION_RULES, YEAR
from sandboxes.models import Event, Session
from tenants.api.serializers import StrictSerializer
from tenants.isolation import Level
from tenants.models import MAX_NAME_LENGTH


def _limit(name: str, kind: Any = serializers.IntegerField, about: str = "") -> Any:
    bounds = LIMITS[name]
    return kind(
        required=False,
        min_value=bounds.least,
        max_value=bounds.most,
        allow_null=bounds.default is None,
        help_text=about or f"By default the tenant's, else {bounds.default}.",
    )


class LimitsSerializer(StrictSerializer):
    memory_mb = _limit("memory_mb")
    cpus = _limit("cpus", Number)
    processes = _limit("processes")
    disk_mb = _limit("disk_mb")
    run_seconds = _limit("run_seconds", about="It is paused after running this long at a stretch.")


class SessionDefaultsSerializer(StrictSerializer):
    limits = LimitsSerializer(required=False)
    idle_timeout = serializers.IntegerField(
        required=False,
        allow_null=True,
        min_value=1,
        max_value=YEAR,
        help_text=f"Seconds unused until it pauses, or null. By default the tenant's, else {IDLE_SECONDS}.",
    )


class SessionChangesSerializer(SessionDefaultsSerializer):
    name = serializers.CharField(required=False, max_length=MAX_NAME_LENGTH)
    labels = Labels(required=False)
    snapshot_interval = serializers.IntegerField(
        required=False,
        allow_null=True,
        min_value=0,
        max_value=YEAR,
        help_text="Seconds between rolling snapshots. Null is the default; 0 stops all automatic ones.",
    )
    record_terminals = serializers.BooleanField(required=False, help_text="By default true.")


class EgressSerializer(StrictSerializer):
    allow = serializers.ListField(
        child=serializers.CharField(),
        required=False,
        max_length=MAX_SESSION_RULES,
        help_text="Each is `host`, `*.domain` or `host:port`.",
    )
    only = serializers.BooleanField(required=False, help_text="Leave out the tenant's rules and switches.")


class OptionsSerializer(StrictSerializer):
    def to_internal_value(self, data: Any) -> Any:
        return super().to_internal_value(without_nulls(data))


class RouteSerializer(OptionsSerializer):
    backend = serializers.CharField(
        required=False, allow_blank=True, max_length=32, help_text="A name from `GET /backends`."
    )
    minimum_isolation = serializers.ChoiceField(
        Level.choices, required=False, help_text="In place of a backend's name, the least level that will do."
    )


class NewSessionSerializer(SessionChangesSerializer):
    name = serializers.CharField(required=False, allow_blank=True, max_length=MAX_NAME_LENGTH)
    template = serializers.CharField(
        required=False, allow_blank=True, max_length=MAX_NAME_LENGTH, help_text="A name, id or digest."
    )
    wait_for_template = serializers.BooleanField(
        required=False, help_text="With false, a template that is being built gives 409 `template_building`."
    )
    backend = RouteSerializer().fields["backend"]
    minimum_isolation = RouteSerializer().fields["minimum_isolation"]
    node_labels = Labels(required=False, help_text="It runs only on nodes that have all of these labels.")
    env = Env(required=False, help_text="Stored encrypted and never returned. The sandbox can read it.")
    credentials = serializers.ListField(
        child=serializers.CharField(max_length=MAX_NAME_LENGTH),
        required=False,
        max_length=MAX_GRANTS,
        help_text="The names of the credentials to grant it.",
    )
    egress = EgressSerializer(required=False)
    one_off = serializers.BooleanField(
        required=False, help_text="Destroy it, with all its data, when its first command ends."
    )

    def to_internal_value(self, data: Any) -> Any:
        return super().to_internal_value(without_nulls(data, but="idle_timeout"))


def without_nulls(data: Any, but: str = "") -> Any:
    """Clients commonly send null for an option that they leave out."""
    if not isinstance(data, Mapping):
        return data
    return {name: value for name, value in data.items() if value is not None or name == but}


class RollingSerializer(serializers.Serializer[Any]):
    interval = serializers.FloatField(help_text="Seconds between rolling snapshots; 0 if there are none.")
    memory_interval = serializers.FloatField(
        help_text="Longer than `interval` if saving memory stalls it much."
    )
    problem = serializers.CharField(allow_null=True, help_text="Why it is not being saved in full.")


class SessionEgressSerializer(serializers.Serializer[Any]):
    allow = serializers.ListField(
        child=serializers.CharField(), help_text="The hosts of its own rules, which may have further limits."
    )


class _Sessions(serializers.ListSerializer[Any]):
    def to_representation(self, data: Any) -> Any:
        sessions = list(data)
        prefetch_related_objects(sessions, "network_rules", "tenant__network", "grants__credential")
        return super().to_representation(sessions)


class SessionSerializer(serializers.ModelSerializer[Session]):
    labels = Labels()
    node = serializers.CharField(source="node.name", help_text="The node that runs it, or ran it last.")
    node_labels = Labels()
    limits = LimitsSerializer()
    env_names = serializers.ListField(child=serializers.CharField())
    isolation = serializers.CharField()
    saves_memory = serializers.BooleanField(help_text="If false, its snapshots hold only files.")
    must_move = serializers.BooleanField(
        help_text="Its `level` is below the tenant's minimum, so it can't run."
    )
    enforcement = serializers.DictField(
        child=serializers.CharField(), help_text="For each limit: `enforced`, `watched` or `unenforced`."
    )
    losses = serializers.ListField(child=serializers.CharField(), help_text="What its backend lacks here.")
    rolling = RollingSerializer()
    recording = serializers.BooleanField(
        help_text="Whether both it and its tenant let terminals be recorded."
    )
    storage_warning = serializers.CharField(allow_null=True)
    egress = serializers.SerializerMethodField()
    credentials = serializers.SerializerMethodField(help_text="The names of those that it is granted.")

    class Meta:
        model = Session
        list_serializer_class = _Sessions
        read_only_fields = [
            *("id", "name", "state", "pause_reason", "held", "backend", "level", "template", "one_off"),
            *("parent", "parent_session", "created_at", "state_changed_at", "idle_timeout"),
            *("head", "template_digest", "own_rules_only", "snapshot_interval", "record_terminals"),
        ]
        fields = [*read_only_fields, "labels", "env_names", "limits", "enforcement", "isolation", "losses"]
        fields += ["rolling", "recording", "storage_warning", "egress", "credentials", "node", "node_labels"]
        fields += ["started_warm", "saves_memory", "must_move"]
        extra_kwargs = {
            "held": {"help_text": "Paused with its processes frozen on its node, since they can't be saved."},
            "started_warm": {
                "read_only": True,
                "help_text": "Its last start took a sandbox from the warm pool.",
            },
            "head": {"help_text": "The snapshot that its present state comes from."},
            "parent": {"help_text": "The snapshot that it was forked from."},
        }

    @extend_schema_field(SessionEgressSerializer)
    def get_egress(self, session: Session) -> dict[str, list[str]]:
        """The rows are the `network` app's."""
        return {"allow": sorted({str(rule) for rule in session.network_rules.all() if rule.in_force})}

    def get_credentials(self, session: Session) -> list[str]:
        return sorted(grant.credential.name for grant in session.grants.all() if not grant.expired)


class EventSerializer(serializers.ModelSerializer[Event]):
    class Meta:
        model = Event
        fields = read_only_fields = ["id", "created_at", "kind", "message", "limit", "snapshot", "details"]
