"""The timeline, commands, moments, recordings and usage, in and out."""

from typing import Any

from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from network.models import Outcome
from sandboxes.actions.terminals import DEFAULT_TERMINAL
from sandboxes.api.ranges import RangeQuery, Time
from sandboxes.api.serializers import EventSerializer
from snapshots import neighbours
from snapshots.actions.history import authored_by
from snapshots.actions.moments import nearest_with_memory
from snapshots.actions.usage import STEPS
from snapshots.api.serializers import ChangeSerializer, SizeOfChangeSerializer, SnapshotSerializer
from snapshots.models import CommandRecord, Snapshot, Source, Trigger

Plain = serializers.Serializer[Any]


class TimelineQuery(RangeQuery):
    unless_version = serializers.IntegerField(
        required=False, help_text="A 204 while `version` is still this."
    )


class SnapshotsQuery(RangeQuery):
    trigger = serializers.CharField(required=False, source="triggers", help_text="One or more, with commas.")
    named = serializers.BooleanField(required=False)
    memory = serializers.BooleanField(required=False)

    def validate_trigger(self, text: str) -> list[str]:
        names = [name.strip() for name in text.split(",")]
        if not set(names) <= set(Trigger.values):
            raise serializers.ValidationError(f"Choose from: {', '.join(Trigger.values)}.")
        return names


class HistoryQuery(RangeQuery):
    q = serializers.CharField(
        required=False, source="search", max_length=200, help_text="Words in the command."
    )
    source = serializers.ChoiceField(Source.choices, required=False)  # type: ignore[assignment]
    failed = serializers.BooleanField(required=False)


class UsageQuery(RangeQuery):
    by = serializers.ChoiceField(list(STEPS), default="hour")


class RecordingQuery(RangeQuery):
    terminal = serializers.CharField(default=DEFAULT_TERMINAL, max_length=200)


class ScreenQuery(Plain):
    terminal = serializers.CharField(default=DEFAULT_TERMINAL, max_length=200)
    at = Time()


class PreviewQuery(Plain):
    snapshot = serializers.UUIDField()


class CommandRecordSerializer(serializers.ModelSerializer[CommandRecord]):
    id = serializers.UUIDField(source="command_id")
    command = serializers.CharField(read_only=True)
    has_output = serializers.BooleanField()

    class Meta:
        model = CommandRecord
        read_only_fields = [
            *("command", "source", "terminal", "background", "started_at", "ended_at"),
            *("exit_code", "timed_out", "cut_short", "output_bytes"),
        ]
        fields = ["id", *read_only_fields, "has_output"]
        extra_kwargs = {"cut_short": {"help_text": "It never ended: its sandbox was rewound or lost."}}


class CommandRecordDetailSerializer(CommandRecordSerializer):
    snapshots = serializers.SerializerMethodField(help_text="Those that may hold its changes.")
    just_before = serializers.SerializerMethodField(help_text="The snapshot to rewind to, to undo it.")

    class Meta(CommandRecordSerializer.Meta):
        fields = [*CommandRecordSerializer.Meta.fields, "snapshots", "just_before"]

    def get_just_before(self, record: CommandRecord) -> str | None:
        found = neighbours.just_before(record)
        return str(found.pk) if found else None

    def get_snapshots(self, record: CommandRecord) -> list[str]:
        return [str(snapshot.pk) for snapshot in authored_by(record)]


class RecordedOutputSerializer(Plain):
    output = serializers.CharField(help_text="Its last 64 KiB. It may hold a terminal's escape sequences.")
    output_bytes = serializers.IntegerField(help_text="All that it wrote.")
    truncated = serializers.BooleanField()


class SnapshotDetailSerializer(SnapshotSerializer):
    nearest_with_memory = serializers.SerializerMethodField(help_text="Itself, an earlier snapshot, or null.")

    class Meta(SnapshotSerializer.Meta):
        fields = [*SnapshotSerializer.Meta.fields, "nearest_with_memory"]

    @extend_schema_field(serializers.UUIDField(allow_null=True))
    def get_nearest_with_memory(self, snapshot: Snapshot) -> str | None:
        return str(found.pk) if (found := nearest_with_memory(snapshot)) else None


class PointSerializer(SnapshotSerializer):
    class Meta(SnapshotSerializer.Meta):
        fields = ["id", "parent", "name", "created_at", "trigger", "changed", "authors"]
        fields += ["has_memory", "memory_loads"]


class BucketSerializer(Plain):
    at = serializers.DateTimeField(help_text="Its start.")
    snapshots = serializers.IntegerField()
    commands = serializers.IntegerField()
    failed = serializers.IntegerField()
    files = serializers.IntegerField()
    added = serializers.IntegerField()
    removed = serializers.IntegerField()
    cpu = serializers.FloatField(allow_null=True, help_text="Cores, on average while something ran.")
    cpu_max = serializers.FloatField(allow_null=True)
    memory_mb = serializers.IntegerField(allow_null=True, help_text="The peak.")


class StretchSerializer(Plain):
    def get_fields(self) -> dict[str, Any]:
        return {
            "from": serializers.DateTimeField(),
            "to": serializers.DateTimeField(),
            **super().get_fields(),
        }


class NetworkMarkSerializer(StretchSerializer):
    outcome = serializers.ChoiceField(Outcome.choices)
    exchanges = serializers.IntegerField()
    hosts = serializers.IntegerField(help_text="How many different ones.")
    host = serializers.CharField(help_text="One of them.")


class TimelineSerializer(StretchSerializer):
    version = serializers.IntegerField(help_text="Rises with each change.")
    created_at = serializers.DateTimeField()
    now = serializers.DateTimeField()
    state = serializers.CharField()
    head = serializers.UUIDField(allow_null=True)
    snapshots = PointSerializer(many=True)
    all_snapshots = serializers.BooleanField(help_text="If false, only named and manual ones and the newest.")
    commands = CommandRecordSerializer(many=True)
    all_commands = serializers.BooleanField(help_text="If false, only those that failed or ran for long.")
    events = EventSerializer(many=True)
    all_events = serializers.BooleanField(help_text="If false, only the newest.")
    network = NetworkMarkSerializer(many=True, help_text="Its network log, by outcome and stretch of time.")
    bucket_seconds = serializers.IntegerField()
    buckets = BucketSerializer(many=True, help_text="Those in which something happened.")
    idle = StretchSerializer(many=True)
    abandoned = StretchSerializer(many=True, help_text="What rewinds have undone.")


class ProcessSerializer(Plain):
    pid = serializers.IntegerField()
    parent = serializers.IntegerField()  # type: ignore[assignment]
    name = serializers.CharField()
    command = serializers.CharField()
    user = serializers.CharField()
    memory_bytes = serializers.IntegerField()
    cpu_ms = serializers.IntegerField()


class PaintedSerializer(Plain):
    cols = serializers.IntegerField()
    rows = serializers.IntegerField()
    screen = serializers.CharField(help_text="Base64 of the bytes that paint it on a blank terminal.")


class ScreenSerializer(PaintedSerializer):
    name = serializers.CharField()


class PastScreenSerializer(PaintedSerializer):
    terminal = serializers.CharField()
    at = serializers.DateTimeField()
    recorded = serializers.BooleanField(help_text="False if nothing from before then is kept.")


class RecordingSerializer(Plain):
    terminal = serializers.CharField()
    started_at = serializers.DateTimeField()
    ended_at = serializers.DateTimeField()
    bytes = serializers.IntegerField()


class FrameSerializer(Plain):
    at = serializers.FloatField(help_text="Unix seconds.")
    kind = serializers.CharField(help_text="`output`, `screen` (reset, then write), `size` or `closed`.")
    cols = serializers.IntegerField()
    rows = serializers.IntegerField()
    data = serializers.CharField(help_text="Base64.")  # type: ignore[assignment]


class RewindPreviewSerializer(Plain):
    snapshot = SnapshotSerializer()
    processes_restart = serializers.BooleanField(
        help_text="It holds only files, or another backend's memory."
    )
    nearest_with_memory = SnapshotSerializer(allow_null=True)
    undo_keeps_processes = serializers.BooleanField(help_text="Whether an undo should bring today's back.")
    command_count = serializers.IntegerField(help_text="How many commands would be undone.")
    commands = CommandRecordSerializer(many=True, help_text="The newest 50 of them.")
    changed = SizeOfChangeSerializer(help_text="From the snapshot to now.")
    changes = ChangeSerializer(many=True, help_text="The first 100 of those.")


class RelativeSerializer(Plain):
    id = serializers.UUIDField()
    name = serializers.CharField()
    state = serializers.CharField()
    created_at = serializers.DateTimeField()
    parent_session = serializers.UUIDField(allow_null=True)
    parent = serializers.UUIDField(allow_null=True, help_text="The snapshot that it was forked from.")  # type: ignore[assignment]
    forked_at = serializers.DateTimeField(allow_null=True, help_text="When that was taken.")
    depth = serializers.IntegerField()


class FamilySerializer(Plain):
    results = RelativeSerializer(many=True, source="members", help_text="Depth first, from the root.")
    next = serializers.URLField(allow_null=True, default=None)
    truncated = serializers.BooleanField()


class UsageSerializer(Plain):
    at = serializers.DateTimeField(help_text="The start of the hour or day.")
    running_seconds = serializers.FloatField()
    cpu_seconds = serializers.FloatField()
    commands = serializers.IntegerField()
    failed = serializers.IntegerField()
    snapshots = serializers.IntegerField()
    stored_bytes = serializers.IntegerField(help_text="At its end.")
