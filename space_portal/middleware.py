"""What holds for every request and reply."""

import time
from collections.abc import Callable

from django.conf import settings
from django.db import Error as DatabaseFailure
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.utils.deprecation import MiddlewareMixin

from space_portal import metrics
from space_portal.error_views import reply_with
from space_runtime.logs import request_id
from tenants import audit
from tenants.api.exceptions import as_space_error
from tenants.client_address import client_address
from tenants.coordination import scope
from tenants.errors import SpaceError

# Monitors ask each portal by its own address.
_ASKED_BY_ADDRESS = ("/healthz", "/readyz", "/metrics")


def audit_middleware(
    get_response: Callable[[HttpRequest], HttpResponseBase],
) -> Callable[[HttpRequest], HttpResponseBase]:
    def middleware(request: HttpRequest) -> HttpResponseBase:
        address = client_address(request.META.get("REMOTE_ADDR", ""), request.headers.get("X-Forwarded-For"))
        with audit.acting_as(audit.Actor("visitor", address=address)), scope.within(scope.VISITORS):
            return get_response(request)

    return middleware


class GuardMiddleware(MiddlewareMixin):
    def process_request(self, request: HttpRequest) -> None:
        vars(request)["began_at"] = time.monotonic()
        if request.path not in _ASKED_BY_ADDRESS:
            request.get_host()  # Raises for a host that isn't allowed.

    def process_exception(self, request: HttpRequest, exception: Exception) -> HttpResponse | None:
        error = as_space_error(exception) if isinstance(exception, SpaceError | DatabaseFailure) else None
        return reply_with(request, error) if error else None

    def process_response(self, request: HttpRequest, response: HttpResponseBase) -> HttpResponseBase:
        response.headers.setdefault("Content-Security-Policy", settings.SPACE_CONTENT_SECURITY_POLICY)
        # Pages and replies hold tenants' files and keys, which must not outlive a sign-out in a cache.
        response.headers.setdefault("Cache-Control", "no-store")
        if response.cookies:  # Even a static file gets one, if the request's was malformed.
            response.headers["Cache-Control"] = "no-store"
        if isinstance(response, HttpResponse) and response.status_code not in (204, 304):
            response.headers.setdefault("Content-Length", str(len(response.content)))
        if name := request_id.get():
            response.headers.setdefault("X-Request-Id", name)
        metrics.count_request(request, response.status_code, time.monotonic() - vars(request)["began_at"])
        return response
