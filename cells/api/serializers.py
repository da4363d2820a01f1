"""Cells, contexts and packages, in and out."""

from typing import Any

from rest_framework import serializers

from cells.actions.packages import MANAGERS
from cells.actions.running import Finished, Outcome
from cells.limits import INSTALL_SECONDS, LANGUAGES, MAX_CODE_BYTES, MAX_PACKAGES, TYPESCRIPT
from sandboxes.api.command_serializers import output_encoding
from sandboxes.api.fields import Env, ExactText, Number, Path
from sandboxes.api.serializers import OptionsSerializer
from sandboxes.limits import COMMAND_SECONDS, MAX_COMMAND_SECONDS
from snapshots.api.serializers import ChangeSerializer
from tenants.api.serializers import represented

_SHORT_NAMES = {
    "py": "python",
    "python3": "python",
    "js": "javascript",
    "node": "javascript",
    "ts": TYPESCRIPT,
}


class Language(serializers.ChoiceField):
    def to_internal_value(self, data: Any) -> Any:
        name = str(data).strip().lower()
        if (name := _SHORT_NAMES.get(name, name)) not in self.choices:
            raise serializers.ValidationError(f"Choose from: {', '.join(self.choices)}.")
        return name


def seconds(default: int) -> Number:
    about = f"Seconds; by default {default}."
    return Number(required=False, min_value=0.001, max_value=MAX_COMMAND_SECONDS, help_text=about)


def _stream() -> serializers.BooleanField:
    return serializers.BooleanField(default=False, help_text="Reply with one JSON event on each line.")


class CodeSerializer(OptionsSerializer):
    code = ExactText(allow_blank=True)
    language = Language(
        [*LANGUAGES, TYPESCRIPT], required=False, help_text="By default the context's, or else Python."
    )
    timeout = seconds(COMMAND_SECONDS)

    def validate_code(self, code: str) -> str:
        if len(code.encode()) > MAX_CODE_BYTES:
            raise serializers.ValidationError(f"At most {MAX_CODE_BYTES:,} bytes. Upload data as a file.")
        return code


class NewCellSerializer(CodeSerializer):
    env = Env(required=False, help_text="For this cell only.")
    stream = _stream()

    def get_fields(self) -> dict[str, Any]:
        # As an attribute, it would hide the serializer's own.
        about = "A context's id. By default the language's own."
        return super().get_fields() | {
            "context": serializers.CharField(required=False, max_length=64, help_text=about)
        }


class CellErrorSerializer(serializers.Serializer[Any]):
    name = serializers.CharField()
    message = serializers.CharField()
    traceback = serializers.CharField()


class FinishedSerializer(serializers.Serializer[Any]):
    started_at = serializers.DateTimeField()
    ended_at = serializers.DateTimeField()
    execution_count = serializers.IntegerField(help_text="How many cells its interpreter has run.")
    timed_out = serializers.BooleanField()
    truncated = serializers.BooleanField(help_text="Output or results beyond the limits were dropped.")
    restarted = serializers.BooleanField(help_text="The last interpreter had died, so it ran in a new one.")
    limit = serializers.CharField(allow_null=True, help_text="The limit that struck while it ran.")
    changes = ChangeSerializer(
        many=True, allow_null=True, help_text="The files that changed while it ran. Null if unknown."
    )
    more_changes = serializers.BooleanField()


class CellSerializer(FinishedSerializer):
    id = serializers.UUIDField(help_text="Also its id in the session's history.")
    context_id = serializers.CharField()
    stdout = serializers.CharField()
    stderr = serializers.CharField()
    results = serializers.ListField(
        child=serializers.DictField(), help_text="Each maps MIME types to forms of one result."
    )
    value = serializers.CharField(allow_null=True, help_text="The last expression's value, as text.")
    error = CellErrorSerializer(allow_null=True)


def finished_fields(finished: Finished) -> dict[str, Any]:
    page = finished.changes
    return vars(finished.ending) | {
        "changes": page and page.changes,
        "more_changes": bool(page and page.more),
    }


def cell_data(outcome: Outcome) -> dict[str, Any]:
    value = next((each.data.get("text/plain") for each in reversed(outcome.results) if each.main), None)
    about = {"id": outcome.cell.id, "context_id": outcome.cell.context.id, "value": value}
    results = {"results": [each.data for each in outcome.results]}
    return represented(CellSerializer, vars(outcome) | finished_fields(outcome.finished) | about | results)


class NewContextSerializer(OptionsSerializer):
    language = Language([*LANGUAGES, TYPESCRIPT], default="python")
    cwd = Path(required=False)

    def validate_language(self, language: str) -> str:
        return "javascript" if language == TYPESCRIPT else language


class InterruptSerializer(OptionsSerializer):
    cell = serializers.UUIDField(required=False, help_text="Stop this cell or none.")


class ContextSerializer(serializers.Serializer[Any]):
    id = serializers.CharField()
    language = serializers.CharField()
    cwd = serializers.CharField(help_text="Where its interpreter starts.")
    busy = serializers.BooleanField()
    execution_count = serializers.IntegerField()


class PackagesSerializer(OptionsSerializer):
    manager = serializers.ChoiceField(list(MANAGERS), default="pip")
    packages = serializers.ListField(
        child=serializers.CharField(max_length=400),
        min_length=1,
        max_length=MAX_PACKAGES,
        help_text="As the manager takes them, such as `pandas>=2`.",
    )
    timeout = seconds(INSTALL_SECONDS)

    def validate_packages(self, packages: list[str]) -> list[str]:
        if any(name.startswith("-") for name in packages):
            raise serializers.ValidationError("These are names. To give options, run a command.")
        return packages

    def validate(self, fields: dict[str, Any]) -> dict[str, Any]:
        return {"timeout": INSTALL_SECONDS} | fields


class InstallSerializer(PackagesSerializer):
    stream = _stream()
    encoding = output_encoding()
