"""The routes that belong to no app: static files and the API docs."""

import gzip
import hashlib
import mimetypes
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from django.conf import settings
from django.contrib.staticfiles import finders
from django.core.exceptions import SuspiciousFileOperation
from django.http import HttpRequest, HttpResponse
from django.utils.cache import get_conditional_response
from django.views.decorators.http import require_safe
from drf_spectacular.generators import SchemaGenerator
from drf_spectacular.utils import extend_schema
from drf_spectacular.views import SpectacularJSONAPIView, SpectacularSwaggerSplitView
from rest_framework.request import Request
from rest_framework.response import Response

from tenants.errors import NotFound

# Not the machine's own table, which may call JavaScript plain text.
_TYPES = mimetypes.MimeTypes()
_TYPES.add_type("text/javascript", ".js")
_TYPES.add_type("font/woff2", ".woff2")


class _Asset(NamedTuple):
    plain: bytes
    gzipped: bytes
    etag: str


@lru_cache(maxsize=256)
def _load(path: Path, modified_ns: int) -> _Asset:
    content = path.read_bytes()
    return _Asset(content, gzip.compress(content, 6), f'W/"{hashlib.sha256(content).hexdigest()[:32]}"')


@require_safe
def static_file(request: HttpRequest, name: str) -> HttpResponse:
    """Serves straight from the package, so there is no collected copy to go stale after an upgrade."""
    try:
        found = finders.find(name)
    except (SuspiciousFileOperation, ValueError):
        found = None
    if not found or not (path := Path(found)).is_file():
        raise NotFound("No such file.")
    asset = _load(path, path.stat().st_mtime_ns)
    compress = "gzip" in request.headers.get("Accept-Encoding", "")
    response = HttpResponse(
        asset.gzipped if compress else asset.plain,
        content_type=_TYPES.guess_type(path.name)[0] or "application/octet-stream",
        headers={"ETag": asset.etag, "Cache-Control": "no-cache", "Vary": "Accept-Encoding"},
    )
    if compress:
        response["Content-Encoding"] = "gzip"
    return get_conditional_response(request, etag=asset.etag, response=response) or response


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
