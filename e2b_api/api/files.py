"""A sandbox's health, and its files' bytes."""

import time
from collections.abc import AsyncIterable
from typing import Any
from uuid import UUID

from asgiref.sync import async_to_sync
from django.http import HttpResponseBase
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from e2b_api import access
from e2b_api.api.base import InsideView
from e2b_api.api.connect import path_of
from e2b_api.api.requests import Lenient
from e2b_api.api.uploads import Parts, inflated
from e2b_api.limits import MAX_FILES_AT_ONCE
from e2b_api.models import Ticket
from sandboxes.actions import files
from sandboxes.api.fields import Path
from sandboxes.api.responses import attachment
from sandboxes.limits import MAX_METADATA_BYTES, MAX_METADATA_NAMES
from sandboxes.text import shown
from tenants import request_rate
from tenants.api.authentication import ApiRequest
from tenants.api.serializers import filters, query, validated
from tenants.bodies import upload
from tenants.errors import Invalid, TooLarge, Unauthenticated
from tenants.rights import Right

_METADATA = b"x-metadata-"


class _Which(Lenient):
    path = Path(required=False)
    username = serializers.CharField(required=False, max_length=64)


class HealthView(InsideView):
    def get(self, request: ApiRequest) -> Response:
        self.running(request, Right.SEE, wake=False)
        return Response(status=204)


class FilesView(InsideView):
    def ticket(self, request: Request, named: UUID | None) -> Ticket | None:
        asked = query(request)
        if "signature" not in asked or "X-Access-Token" in request.headers:
            return super().ticket(request, named)
        expiry, work = asked.get("signature_expiration", ""), "write" if request.method == "POST" else "read"
        # A colon would let one field's text pass for another's.
        if ":" in (user := asked.get("username", "")) or (expiry and not expiry[:20].isdecimal()):
            return None
        head, tail = f"{asked.get('path', '')}:{work}:{user}:", expiry and f":{expiry}"
        ticket = access.signer_of(asked["signature"], head, tail, named)
        if ticket and expiry and int(expiry[:20]) < time.time():
            raise Unauthenticated("signature is already expired")
        return ticket

    def get(self, request: ApiRequest) -> HttpResponseBase:
        session, asked = self.running(request, Right.READ).session, filters(_Which, request)
        path = path_of(asked.get("username"), asked.get("path", ""))
        download = files.read_file(session, path, wake=request.member.may(Right.WORK))
        return attachment(download.chunks, download.entry.name)

    def post(self, request: ApiRequest) -> Response:
        session, asked = self.running(request).session, filters(_Which, request)
        user, metadata, written = asked.get("username"), _metadata(request), []

        def write(name: str, content: AsyncIterable[bytes]) -> None:
            path = path_of(user, validated(_Which, {"path": asked.get("path") or name})["path"])
            entry = files.write_file(session, path, content, user=user, metadata=metadata)
            about: dict[str, Any] = {"name": shown(entry.name), "type": "file", "path": shown(entry.path)}
            written.append(about | ({"metadata": metadata} if metadata else {}))

        body: AsyncIterable[bytes] = upload(request)
        body = inflated(body) if request.headers.get("Content-Encoding") == "gzip" else body
        if request._request.content_type != "multipart/form-data":
            write("", body)
        else:
            parts = Parts(body, (request._request.content_params or {}).get("boundary", ""))
            while (name := async_to_sync(parts.next_name)()) is not None:
                if written and "path" in asked:
                    raise Invalid("With `path`, send one file.")
                if len(written) == MAX_FILES_AT_ONCE:
                    raise TooLarge(f"One upload has at most {MAX_FILES_AT_ONCE:,} files. Those are written.")
                if written:
                    request_rate.count_call(session.tenant, "POST", "")
                write(name, parts.content())
        return Response(written)


def _metadata(request: ApiRequest) -> dict[str, str]:
    """From the raw headers: Django drops those whose names have an underscore."""
    found = {
        name.removeprefix(_METADATA).decode("latin-1"): value.decode(errors="replace")
        for name, value in vars(request._request)["scope"]["headers"]
        if name.startswith(_METADATA)
    }
    if len(found) > MAX_METADATA_NAMES or sum(map(len, [*found, *found.values()])) > MAX_METADATA_BYTES:
        raise Invalid(
            f"A file's metadata has at most {MAX_METADATA_NAMES} names and {MAX_METADATA_BYTES} bytes."
        )
    return found
