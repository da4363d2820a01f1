from typing import Any
from uuid import UUID

from rest_framework import serializers

from sandboxes.api.fields import Encoded, Path, Shown
from snapshots.api.serializers import FOLDING
from snapshots.comparing.folding import KINDS
from snapshots.comparing.points import CREATION, NOW
from space_runtime.store.hunks import CONTEXT_LINES, MAX_TEXT_LINES


class PointField(serializers.CharField):
    def to_internal_value(self, data: Any) -> str:
        name = super().to_internal_value(data)
        try:
            return name if name in (CREATION, NOW) else str(UUID(name))
        except ValueError:
            raise serializers.ValidationError("Give a snapshot's id, `creation` or `now`.") from None


class RangeQuery(serializers.Serializer[Any]):
    def get_fields(self) -> dict[str, Any]:
        point = "A snapshot's id, `creation` or `now`."
        return {
            "from": PointField(
                required=False, help_text=f"{point} By default `creation`; with `with`, `now`."
            ),
            "to": PointField(required=False, help_text=f"{point} By default `now`."),
            "with": serializers.UUIDField(required=False, help_text="Another session, which `to` is of."),
            "pin": serializers.CharField(
                default="", max_length=500, help_text="From an earlier reply: the same `now`, for 5 minutes."
            ),
            **super().get_fields(),
        }


class ScopeQuery(RangeQuery):
    path = Path(required=False, help_text="Only this file or folder. Inside a folded one nothing is folded.")


class TreeQuery(ScopeQuery):
    fold = serializers.BooleanField(default=True, help_text=FOLDING)


class FileQuery(RangeQuery):
    path = Path()
    old_path = Path(required=False, help_text="For a renamed file, as the list gave it.")
    lines_around = serializers.IntegerField(default=CONTEXT_LINES, min_value=0, max_value=MAX_TEXT_LINES)


class ImageQuery(RangeQuery):
    path = Path()
    side = serializers.RegexField(r"^(old|new)\Z", default="new", help_text="`old` or `new`.")


class PatchQuery(TreeQuery):
    binary = serializers.BooleanField(default=True, help_text="Include binary and large files.")

    def get_fields(self) -> dict[str, Any]:
        # `root` can't be declared on the class, where every field has an attribute of that name.
        return super().get_fields() | {"root": Path(default="/", help_text="The folder in which it applies.")}


class SideSerializer(serializers.Serializer[Any]):
    type = serializers.CharField(help_text="`file`, `folder`, `link` or `other`.")
    size = serializers.IntegerField()
    mode = serializers.IntegerField(help_text="The permission bits.")
    target = Shown(allow_null=True)


class _FileSerializer(serializers.Serializer[Any]):
    path = Shown(source="change.path")
    path_encoded = Encoded(source="change.path")
    change = serializers.CharField(
        source="change.change", help_text="`added`, `modified`, `deleted` or `renamed`."
    )
    old_path = Shown(source="change.old_path", allow_null=True)
    old_path_encoded = Encoded(source="change.old_path", allow_null=True)
    too_deep = serializers.BooleanField(
        source="change.too_deep", help_text="A folder that stands for changes whose paths are too long."
    )
    old = SideSerializer(source="change.old", allow_null=True)
    new = SideSerializer(source="change.new", allow_null=True)


class ComparedFileSerializer(_FileSerializer):
    added = serializers.IntegerField(allow_null=True, help_text="Lines. Null if not text, or not counted.")
    removed = serializers.IntegerField(allow_null=True)


class ComparisonSerializer(serializers.Serializer[Any]):
    results = ComparedFileSerializer(many=True)
    next = serializers.URLField(allow_null=True)
    pin = serializers.CharField(allow_null=True)


class FoldSerializer(serializers.Serializer[Any]):
    path = Shown()
    path_encoded = Encoded(source="path")
    kind = serializers.CharField(help_text=", ".join(f"`{kind}`" for kind in KINDS))
    count = serializers.IntegerField(help_text="Of changes in it.")

    def get_fields(self) -> dict[str, Any]:
        return super().get_fields() | {"partial": serializers.BooleanField(help_text="There may be more.")}


class FoldsSerializer(serializers.Serializer[Any]):
    results = FoldSerializer(source="folds", many=True)
    next = serializers.URLField(default=None, allow_null=True)
    truncated = serializers.BooleanField(source="more", help_text="Narrow `path`, or list with `fold=false`.")


class DiffLineSerializer(serializers.Serializer[Any]):
    sign = serializers.CharField(help_text="`+`, `-` or a space.")
    old_number = serializers.IntegerField(allow_null=True)
    new_number = serializers.IntegerField(allow_null=True)
    text = serializers.CharField()


class HunkSerializer(serializers.Serializer[Any]):
    old_start = serializers.IntegerField()
    old_count = serializers.IntegerField()
    new_start = serializers.IntegerField()
    new_count = serializers.IntegerField()
    lines = DiffLineSerializer(many=True)


class TextFormSerializer(serializers.Serializer[Any]):
    encoding = serializers.CharField()
    bom = serializers.BooleanField()
    line_ending = serializers.CharField(allow_null=True, help_text="`LF`, `CRLF`, `CR` or `mixed`.")


class FileDiffSerializer(_FileSerializer):
    added = serializers.IntegerField(source="diff.added")
    removed = serializers.IntegerField(source="diff.removed")
    omitted = serializers.CharField(
        source="diff.omitted", allow_null=True, help_text="`binary` or `too_large`."
    )
    notes = serializers.ListField(child=serializers.CharField(), help_text="What the hunks don't show.")
    images = serializers.ListField(child=serializers.CharField(), help_text="The sides that are images.")
    old_text = TextFormSerializer(source="diff.old", allow_null=True)
    new_text = TextFormSerializer(source="diff.new", allow_null=True)
    hunks = HunkSerializer(source="diff.hunks", many=True)
