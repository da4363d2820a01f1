import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from functools import partial
from typing import Any
from urllib.parse import urlencode
from uuid import UUID

from django.conf import settings
from django.http import HttpResponseBase
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework.response import Response
from rest_framework.views import APIView

from events.actions import feed
from events.api.serializers import FeedEventSerializer, FeedPageSerializer, FeedQuery, StreamQuery
from sandboxes.api.responses import inert
from sandboxes.threads import in_thread
from tenants.api.authentication import ApiRequest
from tenants.api.formats import encode_json
from tenants.api.serializers import filters, query, validated
from tenants.rights import Right

_EVENT_STREAM = "text/event-stream"
_BATCH = 200

_tagged = extend_schema(tags=["events"])


@_tagged
class FeedView(APIView):
    @extend_schema(summary="List events, oldest first", parameters=[FeedQuery], responses=FeedPageSerializer)
    def get(self, request: ApiRequest) -> Response:
        request.member.require(Right.SEE)
        wanted = filters(FeedQuery, request)
        batch = feed.read(request.member.tenant_id, wanted.pop("after", 0), **wanted)
        later = request.build_absolute_uri(
            f"{request.path}?{urlencode(query(request) | {'after': batch.cursor})}"
        )
        page = {"results": batch.events, "next": later if batch.more else None, "cursor": batch.cursor}
        return Response(FeedPageSerializer(page).data)


async def _messages(tenant_id: UUID, after: int, wanted: dict[str, Any]) -> AsyncIterator[bytes]:
    with feed.listening(tenant_id) as news:
        while True:
            # An id with no data keeps the connection alive, and tells the client where to resume.
            yield f"id: {after}\n\n".encode()
            news.clear()
            batch = await in_thread(partial(feed.read, tenant_id, after, _BATCH, **wanted))
            for event in batch.events:
                yield b"id: %d\ndata: %s\n\n" % (event.number, encode_json(FeedEventSerializer(event).data))
            after = batch.cursor
            if not batch.more:
                with suppress(TimeoutError):
                    await asyncio.wait_for(news.wait(), settings.SPACE_PING_INTERVAL)


@_tagged
class StreamView(APIView):
    @extend_schema(
        summary="Follow events, as server-sent events",
        description="From now, or from `after` or the `Last-Event-ID` header.",
        parameters=[StreamQuery],
        responses={(200, _EVENT_STREAM): OpenApiTypes.STR},
    )
    def get(self, request: ApiRequest) -> HttpResponseBase:
        request.member.require(Right.SEE)
        tenant_id, wanted = request.member.tenant_id, filters(StreamQuery, request)
        if resumed := request.headers.get("Last-Event-ID"):
            wanted |= validated(StreamQuery, {"after": resumed})
        after = wanted.pop("after") if "after" in wanted else feed.latest_number(tenant_id)
        feed.read(tenant_id, after, 1)  # A bad cursor is refused before the reply begins.
        feed.require_room(tenant_id)
        return inert(_messages(tenant_id, after, wanted), _EVENT_STREAM)
