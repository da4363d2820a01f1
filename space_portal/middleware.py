"""What holds for every request and reply."""

from collections.abc import Callable

from django.conf import settings
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.utils.deprecation import MiddlewareMixin

from space_portal.error_views import reply_with
from tenants import audit
from tenants.client_address import client_address
from tenants.errors import SpaceError


def audit_middleware(
    get_response: Callable[[HttpRequest], HttpResponseBase],
) -> Callable[[HttpRequest], HttpResponseBase]:
    def middleware(request: HttpRequest) -> HttpResponseBase:
        address = client_address(request.META.get("REMOTE_ADDR", ""), request.headers.get("X-Forwarded-For"))
        with audit.acting_as(audit.Actor("visitor", address=address)):
            return get_response(request)

    return middleware


class GuardMiddleware(MiddlewareMixin):
    def process_request(self, request: HttpRequest) -> None:
        request.get_host()  # Raises for a host that isn't allowed.

    def process_exception(self, request: HttpRequest, exception: Exception) -> HttpResponse | None:
        return reply_with(request, exception) if isinstance(exception, SpaceError) else None

    def process_response(self, request: HttpRequest, response: HttpResponseBase) -> HttpResponseBase:
        response.headers.setdefault("Content-Security-Policy", settings.SPACE_CONTENT_SECURITY_POLICY)
        # Pages and replies hold tenants' files and keys, which must not outlive a sign-out in a cache.
        response.headers.setdefault("Cache-Control", "no-store")
        if isinstance(response, HttpResponse) and response.status_code not in (204, 304):
            response.headers.setdefault("Content-Length", str(len(response.content)))
        return response
