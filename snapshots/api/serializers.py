from typing import Any

from rest_framework import serializers

from sandboxes.api.fields import Encoded, Path, Shown
from sandboxes.api.serializers import OptionsSerializer, SessionSerializer
from snapshots.actions.branches import MAX_FORKS
from snapshots.models import Snapshot
from tenants.api.serializers import StrictSerializer
from tenants.models import MAX_NAME_LENGTH


class SizeOfChangeSerializer(serializers.Serializer[Any]):
    files = serializers.IntegerField()
    added = serializers.IntegerField(help_text="Lines.")
    removed = serializers.IntegerField(help_text="Lines.")
    partial = serializers.BooleanField(help_text="The change was too large to count to its end.")  # type: ignore[assignment]


class SnapshotSerializer(serializers.ModelSerializer[Snapshot]):
    authors = serializers.ListField(
        child=serializers.UUIDField(),
        help_text="The commands that may have made its changes, likeliest first.",
    )
    changed = SizeOfChangeSerializer(allow_null=True, help_text="Against its parent. Null until counted.")
    memory_loads = serializers.BooleanField(
        help_text="It has memory, of the backend that its session is on now."
    )

    class Meta:
        model = Snapshot
        read_only_fields = [
            *("id", "session", "name", "parent", "created_at", "trigger"),
            *("has_memory", "memory_error", "saved_on", "stall_ms", "stored_bytes"),
        ]
        fields = [*read_only_fields, "memory_loads", "authors", "changed"]
        extra_kwargs = {
            "memory_error": {"help_text": "Why memory was wanted and not saved."},
            "saved_on": {"help_text": "The backend that took it. Its memory loads on no other."},
            "stall_ms": {"help_text": "How long the sandbox stood still."},
            "stored_bytes": {"help_text": "What it added to the store."},
        }


class NewSnapshotSerializer(OptionsSerializer):
    name = serializers.CharField(default="", allow_blank=True, max_length=MAX_NAME_LENGTH)
    memory = serializers.BooleanField(default=True, help_text="False saves only the files.")


class SnapshotNameSerializer(StrictSerializer):
    name = serializers.CharField(allow_blank=True, max_length=MAX_NAME_LENGTH)


class RewindSerializer(StrictSerializer):
    snapshot = serializers.UUIDField()


class RewoundSessionSerializer(SessionSerializer):
    undo_snapshot = serializers.SerializerMethodField(help_text="Rewind to this to undo the rewind.")
    processes_lost = serializers.SerializerMethodField(help_text="Why processes did not come back, or null.")
    undo_processes_lost = serializers.SerializerMethodField(
        help_text="Why `undo_snapshot` lacks the processes that the rewind ended, or null."
    )

    class Meta(SessionSerializer.Meta):
        fields = [*SessionSerializer.Meta.fields, "undo_snapshot", "processes_lost", "undo_processes_lost"]

    def get_undo_snapshot(self, _session: object) -> str:
        return str(self.context["rewound"].undo_snapshot.pk)

    def get_processes_lost(self, _session: object) -> str | None:
        lost: str | None = self.context["rewound"].processes_lost
        return lost

    def get_undo_processes_lost(self, _session: object) -> str | None:
        lost: str | None = self.context["rewound"].undo_processes_lost
        return lost


class ForkSerializer(OptionsSerializer):
    snapshot = serializers.UUIDField(required=False, help_text="By default now.")
    count = serializers.IntegerField(default=1, min_value=1, max_value=MAX_FORKS)
    name = serializers.CharField(default="", allow_blank=True, max_length=MAX_NAME_LENGTH)


FOLDING = "Leave out dependencies, caches, version control and system files."


class ComparisonQuery(serializers.Serializer[Any]):
    def get_fields(self) -> dict[str, Any]:
        return {
            "from": serializers.UUIDField(required=False, help_text="A snapshot. By default its creation."),
            "to": serializers.UUIDField(required=False, help_text="A snapshot. By default now."),
            "path": Path(required=False, help_text="Only this file or folder."),
            "fold": serializers.BooleanField(default=False, help_text=FOLDING),
        }


class ChangeSerializer(serializers.Serializer[Any]):
    path = Shown()
    path_encoded = Encoded(source="path")
    change = serializers.CharField(help_text="`added`, `modified`, `deleted` or `renamed`.")
    old_path = Shown(allow_null=True, help_text="Where a renamed file was.")
