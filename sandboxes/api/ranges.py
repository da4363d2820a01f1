"""Times in a query string."""

from datetime import UTC, datetime
from typing import Any

from rest_framework import serializers

_EARLIEST, _LATEST = datetime(1970, 1, 1, tzinfo=UTC), datetime(9000, 1, 1, tzinfo=UTC)


class Time(serializers.DateTimeField):
    def __init__(self, **options: Any) -> None:
        super().__init__(required=False, help_text="ISO 8601, or Unix seconds.", **options)

    def to_internal_value(self, value: Any) -> datetime:
        try:
            moment = datetime.fromtimestamp(float(value), UTC)
        except (ValueError, OverflowError, OSError):
            # In a query string, the plus of an offset that wasn't escaped arrives as a space.
            day, time = str(value)[:11], str(value)[11:]
            moment = super().to_internal_value(day + time.replace(" ", "+"))
        return min(max(moment, _EARLIEST), _LATEST)


class RangeQuery(serializers.Serializer[Any]):
    def get_fields(self) -> dict[str, Any]:
        return {"from": Time(source="since"), "to": Time(source="until"), **super().get_fields()}

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        if attrs.get("since", _EARLIEST) > attrs.get("until", _LATEST):
            raise serializers.ValidationError({"to": ["This is before `from`."]})
        return attrs
