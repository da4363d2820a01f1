"""Fields for what people send to a sandbox and what comes back from one."""

import math
from typing import Any

from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from sandboxes import text
from sandboxes.limits import MAX_ENV_BYTES, MAX_LABELS, MAX_PATH_BYTES

_MAX_NAME_BYTES = 255


class ExactText(serializers.CharField):
    """Kept as it was sent: not trimmed, and never made from a number."""

    def __init__(self, **options: Any) -> None:
        super().__init__(trim_whitespace=False, **options)

    def to_internal_value(self, data: Any) -> str:
        if not isinstance(data, str):
            self.fail("invalid")
        return data


class Bytes(ExactText):
    """Text that stands for bytes, so NUL is allowed, and a lone surrogate for a byte that isn't UTF-8."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.validators = []

    def to_internal_value(self, data: Any) -> str:
        value = super().to_internal_value(data)
        try:
            value.encode(errors="surrogateescape")
        except UnicodeEncodeError:
            raise serializers.ValidationError("This holds half of a surrogate pair.") from None
        return value


class Path(Bytes):
    def __init__(self, **options: Any) -> None:
        options.setdefault("help_text", "Absolute, or relative to /home/user.")
        super().__init__(**options)

    def to_internal_value(self, data: Any) -> str:
        path = super().to_internal_value(data)
        raw = path.encode(errors="surrogateescape")
        if b"\0" in raw:
            raise serializers.ValidationError("A path can't hold NUL.")
        if len(raw) > MAX_PATH_BYTES or any(len(name) > _MAX_NAME_BYTES for name in raw.split(b"/")):
            raise serializers.ValidationError(
                f"A path is at most {MAX_PATH_BYTES} bytes, and each name in it at most {_MAX_NAME_BYTES}."
            )
        return path


class Shown(serializers.CharField):
    def __init__(self, **options: Any) -> None:
        options.setdefault("help_text", "A byte that isn't UTF-8 is shown like `\\xe9`.")
        super().__init__(**options)

    def to_representation(self, value: str) -> str:
        return text.shown(value)


class Encoded(serializers.CharField):
    def __init__(self, **options: Any) -> None:
        options.setdefault("help_text", "The exact path, percent-encoded and ready for `?path=`.")
        super().__init__(**options)

    def to_representation(self, value: str) -> str:
        return text.encoded(value)


class Number(serializers.FloatField):
    def to_internal_value(self, data: Any) -> float:
        if isinstance(data, bool):
            self.fail("invalid")
        value = super().to_internal_value(data)
        if math.isnan(value):  # The text "nan" would pass every bound.
            self.fail("invalid")
        return value


@extend_schema_field({"type": "object", "additionalProperties": {"type": "string"}})
class Env(serializers.DictField):
    """Numbers are taken as their text. No error repeats a value, which may be a secret."""

    child = serializers.CharField(allow_blank=True, trim_whitespace=False)

    def to_internal_value(self, data: Any) -> dict[str, str]:
        env: dict[str, str] = super().to_internal_value(data)
        if any(not name or "=" in name for name in env):
            raise serializers.ValidationError("A variable's name can't be empty or hold `=`.")
        if sum(len(f"{name}={value}\0".encode()) for name, value in env.items()) > MAX_ENV_BYTES:
            raise serializers.ValidationError(f"Names and values may add up to {MAX_ENV_BYTES:,} bytes.")
        return env


class Labels(serializers.DictField):
    child = serializers.CharField(allow_blank=True, max_length=1000)

    def to_internal_value(self, data: Any) -> dict[str, str]:
        labels: dict[str, str] = super().to_internal_value(data)
        if len(labels) > MAX_LABELS or not all(1 <= len(name) <= 100 for name in labels):
            raise serializers.ValidationError(f"At most {MAX_LABELS} labels, named by 1 to 100 characters.")
        return labels
