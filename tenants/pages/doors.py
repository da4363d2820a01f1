"""What the pages share that a browser meets before it is inside a tenant. They use plain forms."""

from collections.abc import Callable
from functools import wraps
from typing import Any, Concatenate, ParamSpec

from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import render
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_http_methods

from tenants import audit
from tenants.access import signed_in_user
from tenants.errors import SpaceError
from tenants.models import User

HOME = "/app/"

P = ParamSpec("P")


def form_page(view: Callable[P, HttpResponseBase]) -> Callable[P, HttpResponseBase]:
    return sensitive_post_parameters()(require_http_methods(["GET", "HEAD", "POST"])(view))


def with_user(
    view: Callable[Concatenate[HttpRequest, User, P], HttpResponseBase],
) -> Callable[Concatenate[HttpRequest, P], HttpResponseBase]:
    """For someone who is signed in, whether or not that meets any tenant's rules."""

    @wraps(view)
    def guarded(request: HttpRequest, /, *args: P.args, **kwargs: P.kwargs) -> HttpResponseBase:
        if (user := signed_in_user(request)) is None:
            return redirect_to_login(request.get_full_path() if request.method == "GET" else HOME)
        audit.identify(user)
        return view(request, user, *args, **kwargs)

    return guarded


def next_url(request: HttpRequest) -> str:
    wanted = request.GET.get("next", "")
    ours = wanted.startswith("/") and wanted.isprintable() and url_has_allowed_host_and_scheme(wanted, None)
    return wanted if ours else HOME


def show(request: HttpRequest, name: str, error: SpaceError | None = None, **context: Any) -> HttpResponse:
    context |= {"error": error, "next": next_url(request)}
    response = render(request, f"tenants/{name}.html", context, status=error.status if error else 200)
    for header, value in error.headers.items() if error else ():
        response[header] = value
    return response
