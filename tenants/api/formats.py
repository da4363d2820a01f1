"""JSON in and out."""

import json
import math
from collections.abc import Iterable, Mapping
from typing import IO, Any

from django.conf import settings
from rest_framework.negotiation import BaseContentNegotiation
from rest_framework.parsers import BaseParser
from rest_framework.renderers import BaseRenderer, JSONRenderer
from rest_framework.request import Request
from rest_framework.utils.encoders import JSONEncoder

from tenants.bodies import upload
from tenants.errors import Invalid


def encode_json(data: Any) -> bytes:
    """A file name's bytes that aren't UTF-8 are lone surrogates, which only an escape can carry."""
    text = json.dumps(data, cls=JSONEncoder, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
    return text.encode(errors="backslashreplace")


def _finite(text: str) -> float:
    if not math.isfinite(value := float(text)):
        raise ValueError("numbers must be finite")
    return value


class JsonParser(BaseParser):
    media_type = "application/json"

    def parse(
        self, stream: IO[Any], media_type: str | None = None, parser_context: Mapping[str, Any] | None = None
    ) -> Any:
        assert parser_context is not None
        content = upload(parser_context["request"], settings.SPACE_MAX_JSON_BYTES).read()
        try:
            return json.loads(content.strip() or b"{}", parse_constant=_finite, parse_float=_finite)
        except RecursionError:
            raise Invalid("The JSON body is nested too deeply.", code="invalid_json") from None
        except ValueError as error:
            raise Invalid(f"The body is not valid JSON: {error}.", code="invalid_json") from None


class JsonRenderer(JSONRenderer):
    def render(
        self,
        data: Any,
        accepted_media_type: str | None = None,
        renderer_context: Mapping[str, Any] | None = None,
    ) -> bytes:
        return b"" if data is None else encode_json(data)


class AlwaysJson(BaseContentNegotiation):
    """Ignores Content-Type and Accept: `curl -d` calls its JSON a form, and there is no other format."""

    def select_parser(self, request: Request, parsers: Iterable[BaseParser]) -> BaseParser | None:
        return next(iter(parsers), None)

    def select_renderer(
        self, request: Request, renderers: Iterable[BaseRenderer], format_suffix: str | None = None
    ) -> tuple[BaseRenderer, str]:
        renderer = next(iter(renderers))
        return renderer, renderer.media_type
