"""Lists are `{"results": [...], "next": URL or null}`, paged with `?cursor=` and `?limit=`."""

from typing import Any

from django.core.exceptions import ValidationError
from django.db.models import QuerySet
from rest_framework.exceptions import NotFound
from rest_framework.pagination import Cursor, CursorPagination
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.serializers import BaseSerializer

from tenants.errors import Invalid

PAGE_SIZE = 100
MAX_PAGE_SIZE = 1000


def page_size(request: Request) -> int:
    text = request.query_params.get("limit") or str(PAGE_SIZE)
    if not (text.isdecimal() and len(text) < 10 and 1 <= int(text) <= MAX_PAGE_SIZE):
        raise Invalid(f"limit: Give a whole number from 1 to {MAX_PAGE_SIZE}.", field="limit")
    return int(text)


class NewestFirst(CursorPagination):
    ordering = ("-created_at", "-pk")
    page_size = PAGE_SIZE
    page_size_query_param = "limit"

    def get_page_size(self, request: Request) -> int:
        return page_size(request)

    def decode_cursor(self, request: Request) -> Cursor | None:
        cursor = super().decode_cursor(request)
        if request.query_params.get("cursor") and cursor and cursor.position is None and not cursor.offset:
            raise ValueError("DRF reads nonsense as the first page, which would send a client in circles.")
        return cursor

    def paginate_queryset(self, queryset: Any, request: Request, view: Any = None) -> list[Any] | None:
        try:
            return super().paginate_queryset(queryset, request, view)
        except (NotFound, ValidationError, ValueError, OverflowError):
            raise Invalid("cursor: Follow the `next` URL of an earlier page.", field="cursor") from None

    def get_paginated_response(self, data: Any) -> Response:
        return Response({"results": data, "next": self.get_next_link()})

    def get_paginated_response_schema(self, schema: dict[str, Any]) -> dict[str, Any]:
        return {
            "type": "object",
            "required": ["results", "next"],
            "properties": {"results": schema, "next": {"type": "string", "format": "uri", "nullable": True}},
        }


def paginated(request: Request, rows: QuerySet[Any], serializer: type[BaseSerializer[Any]]) -> Response:
    """One page of rows that have a `created_at`."""
    paginator = NewestFirst()
    page = paginator.paginate_queryset(rows, request)
    return paginator.get_paginated_response(serializer(page, many=True, context={"request": request}).data)
