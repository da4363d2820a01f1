"""Both ways into the API. Each gives the view `request.member`."""

from copy import copy

from django.http import HttpResponse, QueryDict
from django.middleware.csrf import CsrfViewMiddleware
from rest_framework.authentication import BaseAuthentication
from rest_framework.request import Request

from tenants import audit, request_rate
from tenants.access import bearer_token, member_for_cookie
from tenants.coordination import scope
from tenants.errors import Forbidden, Unauthenticated
from tenants.key_access import member_for_key
from tenants.models import Member, User
from tenants.session_keys import refuse_closed_route, route_of


class ApiRequest(Request):
    """The request's type in an API view."""

    member: Member


def admit(request: Request, member: Member) -> tuple[User, Member]:
    vars(request._request)["member"] = member
    audit.identify(member)
    scope.narrow_to(member.tenant_id)
    return member.user, member


class KeyAuthentication(BaseAuthentication):
    def authenticate(self, request: Request) -> tuple[User, Member] | None:
        # Another scheme may be a proxy's own sign-in, with our cookie beside it.
        token = bearer_token(request.headers.get("Authorization", ""))
        if not token:
            return None
        member = member_for_key(token)
        if member is None:
            raise Unauthenticated("This API key is unknown, expired or revoked.")
        request_rate.count_call(member.tenant, request.method or "", route_of(request._request))
        if member.only_session:
            refuse_closed_route(request._request)
        return admit(request, member)

    def authenticate_header(self, request: Request) -> str:
        return "Bearer"


class CookieAuthentication(BaseAuthentication):
    def authenticate(self, request: Request) -> tuple[User, Member] | None:
        member = member_for_cookie(request._request)
        if member is None:
            return None
        bodiless = copy(request._request)
        vars(bodiless)["_post"] = QueryDict()  # Or looking for the token in a form would consume an upload.
        check = CsrfViewMiddleware(lambda request: HttpResponse())
        if check.process_view(bodiless, lambda request: HttpResponse(), (), {}) is not None:
            raise Forbidden(
                "A call by sign-in cookie needs the page's own origin and its X-CSRFToken header.",
                code="csrf_failed",
            )
        request_rate.count_browser_call(member, request.method or "", route_of(request._request))
        return admit(request, member)
