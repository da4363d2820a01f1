"""Errors that no view answered: a page for people under /app, JSON for programs everywhere else."""

from django.core.exceptions import DisallowedHost
from django.http import HttpRequest, HttpResponse
from django.template.loader import render_to_string

from space_portal.elsewhere import offer_switch
from tenants.api.exceptions import as_space_error, error_response
from tenants.errors import Forbidden, Invalid, NotFound, SpaceError


def reply_with(request: HttpRequest, error: SpaceError) -> HttpResponse:
    if request.path.startswith("/api/") or "text/html" not in request.headers.get("Accept", ""):
        return error_response(error)
    if isinstance(error, NotFound) and (offer := offer_switch(request)):
        return offer
    # Without the request: its sign-in may be what failed.
    context = {"status": error.status, "code": error.code, "message": error.message}
    return HttpResponse(render_to_string("error.html", context), status=error.status, headers=error.headers)


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    if isinstance(exception, DisallowedHost):
        message = (
            "The portal doesn't answer to this host name. Start it with --public-url set to this address."
        )
        return reply_with(request, Invalid(message, code="unknown_host"))
    return reply_with(request, as_space_error(exception) or Invalid("The request is malformed."))


def forbidden(request: HttpRequest, exception: Exception) -> HttpResponse:
    return reply_with(request, Forbidden("You may not do this."))


def csrf_failure(request: HttpRequest, reason: str = "") -> HttpResponse:
    return reply_with(request, Forbidden(f"Reload the page and try again. {reason}", code="csrf_failed"))


def not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    hint = " API routes have no trailing slash." if request.path.endswith("/") else ""
    in_api = request.path.startswith("/api/")
    return reply_with(request, NotFound(f"No such route.{hint}" if in_api else "No such page."))


def server_error(request: HttpRequest) -> HttpResponse:
    return reply_with(request, SpaceError("The portal failed. Its log has the details."))
