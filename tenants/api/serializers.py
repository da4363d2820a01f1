"""Checking what callers send, and writing replies, with serializers that are made once."""

from collections.abc import Mapping
from functools import cache
from typing import Any
from urllib.parse import parse_qsl

from django.http import HttpRequest
from rest_framework import serializers
from rest_framework.request import Request

from tenants.errors import Invalid

_MAX_QUERY_FIELDS = 100


class StrictSerializer(serializers.Serializer[Any]):
    """Refuses a field that it doesn't know: a mistyped limit must not be silently ignored."""

    def to_internal_value(self, data: Any) -> Any:
        if not isinstance(data, Mapping):
            raise serializers.ValidationError({"non_field_errors": ["Expected a JSON object."]})
        known = [name for name, field in self.fields.items() if not field.read_only]
        if (unknown := next((name for name in data if name not in known), None)) is not None:
            hint = f"The fields are {', '.join(known)}." if known else "This call takes none."
            raise serializers.ValidationError({unknown: [f"Unknown field. {hint}"]})
        for name, value in data.items():
            # DRF checks text values for these, but not the keys of a dictionary.
            if isinstance(value, Mapping) and not all(map(_is_plain_text, value)):
                raise serializers.ValidationError({name: ["Keys may not hold NUL or a lone surrogate."]})
        return super().to_internal_value(data)


def _is_plain_text(text: str) -> bool:
    return "\0" not in text and text.encode(errors="replace").decode() == text


@cache
def _shared(
    serializer: type[serializers.Serializer[Any]], *, partial: bool = False
) -> serializers.Serializer[Any]:
    """Making its fields takes longer than using them. It must keep nothing of a call."""
    return serializer(partial=partial)


def validated(
    serializer: type[serializers.Serializer[Any]], data: Any, *, partial: bool = False
) -> dict[str, Any]:
    """The checked fields of `request.data` or `query(request)`."""
    if data is None:
        raise Invalid("Expected a JSON object.")
    return dict(_shared(serializer, partial=partial).run_validation(data))


def represented(serializer: type[serializers.Serializer[Any]], subject: Any) -> dict[str, Any]:
    """As `serializer(subject).data`, for the replies whose delay counts."""
    return _shared(serializer).to_representation(subject)


def query(request: HttpRequest | Request) -> dict[str, str]:
    """The query string. Unlike Django's, it keeps the bytes of a file name that isn't UTF-8."""
    try:
        pairs = parse_qsl(
            request.META.get("QUERY_STRING", ""),
            keep_blank_values=True,
            errors="surrogateescape",
            max_num_fields=_MAX_QUERY_FIELDS,
        )
    except ValueError:
        raise Invalid(f"A query string has at most {_MAX_QUERY_FIELDS} fields.") from None
    return dict(pairs)


def filters(serializer: type[serializers.Serializer[Any]], request: HttpRequest | Request) -> dict[str, Any]:
    """The checked query string. A field that is left blank, as a form sends it, counts as absent."""
    return validated(serializer, {name: value for name, value in query(request).items() if value})
