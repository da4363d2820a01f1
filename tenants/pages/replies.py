"""How pages answer. A refused htmx request gets the API's JSON error, and the browser shows its message."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from typing import Any, Concatenate, ParamSpec
from urllib.parse import urlsplit

from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.views.decorators.http import require_http_methods
from rest_framework.exceptions import ValidationError
from rest_framework.request import Request

from tenants.access import PageRequest, member_required
from tenants.api.exceptions import as_space_error
from tenants.api.pagination import NewestFirst

P = ParamSpec("P")
MemberView = Callable[Concatenate[PageRequest, P], HttpResponseBase]
View = Callable[Concatenate[HttpRequest, P], HttpResponseBase]

ROWS_PER_PAGE = 25


def page(*methods: str) -> Callable[[MemberView[P]], View[P]]:
    """A view for members, which may check its input with the API's serializers."""

    def decorate(view: MemberView[P]) -> View[P]:
        @require_http_methods(methods)
        @wraps(view)
        def checked(request: PageRequest, /, *args: P.args, **kwargs: P.kwargs) -> HttpResponseBase:
            try:
                return view(request, *args, **kwargs)
            except ValidationError as error:
                raise as_space_error(error) or error from None

        return member_required(checked)

    return decorate


def from_htmx(request: HttpRequest) -> bool:
    return "HX-Request" in request.headers


def _announce(events: dict[str, object]) -> HttpResponse:
    # On the body, since the element that asked may be gone by now.
    triggers = {name: {"value": value, "target": "body"} for name, value in events.items() if value}
    return HttpResponse(status=204, headers={"HX-Trigger": json.dumps(triggers)})


def done(message: str = "", **events: object) -> HttpResponse:
    """Closes the dialog, and has the page fetch what changed."""
    return _announce({"changed": True, "toast": message, **events})


def go_to(url: str, message: str = "") -> HttpResponse:
    """Sends this tab to another page, which shows the message."""
    response = _announce({"next-toast": message})
    response["HX-Redirect"] = url
    return response


@dataclass(frozen=True)
class Rows:
    """`newer` and `older` are query strings, empty where the list ends."""

    items: list[Any]
    newer: str
    older: str


class _Pages(NewestFirst):
    def get_page_size(self, request: Request) -> int:
        return ROWS_PER_PAGE


def newest_first(request: HttpRequest, rows: QuerySet[Any], *, by: str = "created_at") -> Rows:
    pages = _Pages()
    pages.ordering = (f"-{by}", "-pk")
    items = pages.paginate_queryset(rows, Request(request)) or []
    newer, older = (urlsplit(link or "").query for link in (pages.get_previous_link(), pages.get_next_link()))
    return Rows(items, newer, older)
