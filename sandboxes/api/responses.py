"""Replies that several routes share: downloads, and lists that aren't rows."""

import base64
from collections.abc import AsyncIterator, Iterator
from typing import Any
from urllib.parse import urlencode

from django.http import StreamingHttpResponse
from django.utils.http import content_disposition_header
from drf_spectacular.types import OpenApiTypes
from rest_framework.request import Request
from rest_framework.response import Response

from sandboxes.text import shown
from tenants.api.pagination import NewestFirst
from tenants.api.serializers import query
from tenants.errors import Invalid

OCTETS = "application/octet-stream"
RAW_REQUEST = {OCTETS: OpenApiTypes.BINARY}
RAW_REPLY = {(200, OCTETS): OpenApiTypes.BINARY}


class WholeList(NewestFirst):
    """Describes, for OpenAPI, a list that always fits on one page."""

    def get_schema_operation_parameters(self, view: Any) -> list[dict[str, Any]]:
        return []


def inert(chunks: AsyncIterator[bytes] | Iterator[bytes], content_type: str) -> StreamingHttpResponse:
    """Bytes from a sandbox, which no browser may run as a page or script of the portal's origin."""
    headers = {
        "Content-Security-Policy": "default-src 'none'; sandbox",
        "X-Content-Type-Options": "nosniff",
        "Cross-Origin-Resource-Policy": "same-origin",
        "Cache-Control": "no-store",
        # Asks a reverse proxy to pass each piece on as it comes.
        "X-Accel-Buffering": "no",
    }
    return StreamingHttpResponse(chunks, content_type=content_type, headers=headers)


def attachment(chunks: AsyncIterator[bytes] | Iterator[bytes], name: str) -> StreamingHttpResponse:
    response = inert(chunks, OCTETS)
    plain = "".join(c if c.isprintable() and c not in "/\\" else "_" for c in shown(name))
    response["Content-Disposition"] = str(content_disposition_header(True, plain or "download"))
    return response


def cursor(request: Request) -> str | None:
    """The name or path after which this page starts."""
    try:
        raw = base64.b64decode(query(request).get("cursor", ""), b"-_", validate=True)
    except ValueError:
        raw = b"\0"
    if b"\0" in raw:
        raise Invalid("cursor: Follow the `next` URL of an earlier page.", field="cursor")
    return raw.decode(errors="surrogateescape") or None


def page(request: Request, results: Any, last: str | None = None, status: int = 200) -> Response:
    """`last` is where the next page starts, if there is one."""
    following = None
    if last is not None:
        after = base64.urlsafe_b64encode(last.encode(errors="surrogateescape")).decode()
        fields = urlencode(query(request) | {"cursor": after}, errors="surrogateescape")
        following = request.build_absolute_uri(f"{request.path}?{fields}")
    return Response({"results": results, "next": following}, status=status)
