"""The API's description, as JSON and as a page."""

from functools import cache
from typing import Any

from django.conf import settings
from drf_spectacular.generators import SchemaGenerator
from drf_spectacular.utils import extend_schema
from drf_spectacular.views import SpectacularJSONAPIView, SpectacularSwaggerSplitView
from rest_framework.request import Request
from rest_framework.response import Response


@cache
def _api_document() -> Any:
    return SchemaGenerator().get_schema(public=True)  # type: ignore[no-untyped-call]


class ApiDocument(SpectacularJSONAPIView):
    """Made once: it takes a second, and anyone may ask for it."""

    @extend_schema(exclude=True)
    def get(self, request: Request) -> Response:
        return Response(_api_document())


class ApiDocs(SpectacularSwaggerSplitView):
    """The split view keeps its script out of the page, so only the rule for styles has to give."""

    @property
    def default_response_headers(self) -> dict[str, Any]:
        policy = settings.SPACE_CONTENT_SECURITY_POLICY
        return {"Content-Security-Policy": policy.replace("style-src", "style-src 'unsafe-inline'")}
