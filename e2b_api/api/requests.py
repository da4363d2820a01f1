"""What the control plane is sent. A field that it doesn't know is ignored, unless it is about the network."""

from typing import Any

from rest_framework import serializers
from rest_framework.serializers import BooleanField, CharField, DictField, IntegerField, ListField

from credentials.limits import MAX_SECRET_LENGTH
from e2b_api.actions.network import Wish
from e2b_api.actions.secrets import REFERENCE
from e2b_api.limits import DEFAULT_SECONDS, MAX_SECONDS
from e2b_api.models import AtDeadline
from sandboxes.api.fields import Env, ExactText, Labels
from sandboxes.api.serializers import LimitsSerializer, OptionsSerializer, without_nulls
from sandboxes.limits import MAX_SESSION_RULES
from snapshots.actions.branches import MAX_FORKS
from tenants.api.serializers import validated
from tenants.models import MAX_NAME_LENGTH


class Lenient(OptionsSerializer):
    def to_internal_value(self, data: Any) -> Any:
        data = without_nulls(data)
        known = {name: data[name] for name in data if name in self.fields} if isinstance(data, dict) else data
        checked = super().to_internal_value(known)
        return {
            name: value for name, value in checked.items() if not isinstance(self.fields[name], NotServed)
        }


class NotServed(serializers.Field[Any, Any, Any, Any]):
    def __init__(self, **options: Any) -> None:
        super().__init__(**{"required": False, **options})

    def to_internal_value(self, data: Any) -> None:
        if data:
            raise serializers.ValidationError("Space Portal doesn't serve this.")


def _hosts() -> ListField:
    return ListField(child=CharField(max_length=400), default=list, max_length=MAX_SESSION_RULES)


class _Transform(OptionsSerializer):
    headers = DictField(child=ExactText(max_length=MAX_SECRET_LENGTH), default=dict)


class _Rule(OptionsSerializer):
    transform = _Transform(required=False)


class NetworkSerializer(OptionsSerializer):
    allowOut = _hosts()
    denyOut = _hosts()
    rules = DictField(child=ListField(child=_Rule(), max_length=100), default=dict)
    allow_internet_access = BooleanField(default=True)
    egressProxy = NotServed()
    maskRequestHost = NotServed()
    httpsPorts = NotServed()
    # These change nothing here: ports are always private and reached on loopback, and the gateway resolves.
    allowPublicTraffic = BooleanField(required=False)
    exposeLocalhostPorts = serializers.JSONField(required=False)
    dnsServers = ListField(required=False)


def network_wish(data: Any, *, internet: bool = True) -> Wish:
    fields = validated(NetworkSerializer, data)
    headers = {
        (host, name.lower()): value
        for host, rules in fields["rules"].items()
        for rule in rules
        for name, value in rule.get("transform", {}).get("headers", {}).items()
    }
    internet &= fields["allow_internet_access"]
    return Wish.of(fields["allowOut"], fields["denyOut"], headers, internet=internet)


class TimeoutSerializer(Lenient):
    timeout = IntegerField(default=DEFAULT_SECONDS, min_value=0, max_value=MAX_SECONDS)


class ConnectSerializer(TimeoutSerializer):
    cpuCount = NotServed()
    memoryMB = NotServed()
    memory = BooleanField(default=True)

    def validate_memory(self, memory: bool) -> bool:
        if not memory:
            raise serializers.ValidationError("To start without its memory, pause it without its memory.")
        return memory


class _AutoResume(Lenient):
    enabled = BooleanField(default=False)


class NewSandboxSerializer(TimeoutSerializer):
    templateID = CharField(max_length=MAX_NAME_LENGTH)
    metadata = Labels(default=dict)
    envVars = Env(default=dict)
    cpuCount = IntegerField(required=False)
    memoryMB = IntegerField(required=False)
    autoPause = BooleanField(default=False)
    autoPauseMemory = BooleanField(default=True)
    autoResume = _AutoResume(required=False)
    allow_internet_access = BooleanField(default=True)
    network = DictField(default=dict)
    iam = NotServed()
    volumeMounts = NotServed()
    pausedRetentionSeconds = NotServed()

    def validate_envVars(self, env: dict[str, str]) -> dict[str, str]:
        if any(REFERENCE in value for value in env.values()):
            raise serializers.ValidationError("Secrets are filled in only in the headers of `network.rules`.")
        return env

    def validate(self, fields: dict[str, Any]) -> dict[str, Any]:
        pause = AtDeadline.PAUSE if fields["autoPauseMemory"] else AtDeadline.PAUSE_FILES
        limits = {
            ours: fields[name]
            for name, ours in {"cpuCount": "cpus", "memoryMB": "memory_mb"}.items()
            if name in fields
        }
        return {
            "template_id": fields["templateID"],
            "env": fields["envVars"],
            "labels": fields["metadata"],
            "limits": validated(LimitsSerializer, limits),
            "wish": network_wish(fields["network"], internet=fields["allow_internet_access"]),
            "seconds": fields["timeout"],
            "at_deadline": pause if fields["autoPause"] else AtDeadline.KILL,
            "auto_resume": fields["autoPause"] and fields.get("autoResume", {}).get("enabled", False),
        }


class ForkRequest(TimeoutSerializer):
    count = IntegerField(default=1, min_value=1, max_value=MAX_FORKS)


class SavingSerializer(Lenient):
    name = CharField(default="", allow_blank=True, max_length=MAX_NAME_LENGTH)
    memory = BooleanField(default=True)


class PageQuery(Lenient):
    limit = IntegerField(default=100, min_value=1, max_value=1000)
    nextToken = serializers.DateTimeField(required=False)


class SandboxesQuery(PageQuery):
    state = CharField(default="running,paused")
    metadata = CharField(default="", max_length=20_000)
    order = serializers.ChoiceField(["asc", "desc"], default="desc")
    startedAfter = serializers.DateTimeField(required=False)
    template = CharField(required=False)


class SnapshotsQuery(PageQuery):
    sandboxID = CharField(required=False)
    name = CharField(required=False)


class MetricsQuery(Lenient):
    start = IntegerField(required=False, min_value=0, max_value=2**40)
    end = IntegerField(required=False, min_value=0, max_value=2**40)


class SecretValueSerializer(Lenient):
    value = ExactText(max_length=MAX_SECRET_LENGTH)
    metadata = Labels(required=False)


class NewSecretSerializer(SecretValueSerializer):
    randomizedPlaceholder = NotServed()
    name = serializers.RegexField(r"^[\w.-]+\Z", max_length=MAX_NAME_LENGTH)
