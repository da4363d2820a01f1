"""Who is asking, and which of this app's objects they may have."""

from collections.abc import Callable, Mapping
from functools import wraps
from importlib import import_module
from typing import Any, Concatenate, ParamSpec
from urllib.parse import urlsplit
from uuid import UUID

from channels.db import database_sync_to_async
from django.conf import settings
from django.contrib import auth
from django.contrib.auth.views import redirect_to_login
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.http.cookie import parse_cookie
from django.http.request import split_domain_port, validate_host

from tenants import audit
from tenants.errors import NotFound
from tenants.key_access import member_for_key
from tenants.models import Member, User
from tenants.rights import Role

TENANT_SESSION_KEY = "tenant"

P = ParamSpec("P")


class PageRequest(HttpRequest):
    """The request's type in a view under `member_required`."""

    member: Member


def bearer_token(authorization: str) -> str:
    scheme, _, token = authorization.strip().partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


def member_for_cookie(request: HttpRequest) -> Member | None:
    """The signed-in user in the tenant that they chose, or else in their first."""
    user = auth.get_user(request)
    if not isinstance(user, User):
        return None
    members = list(memberships(user))
    chosen = [
        member for member in members if str(member.tenant_id) == request.session.get(TENANT_SESSION_KEY)
    ]
    member = next(iter(chosen or members), None)
    if member:
        member.sign_in_key = request.session.session_key
    return member


def sign_in_stands(member: Member) -> bool:
    """Whether the browser sign-in that admitted them, if one did, would still admit them to this tenant."""
    if member.sign_in_key is None:
        return True
    request = HttpRequest()
    request.session = import_module(settings.SESSION_ENGINE).SessionStore(member.sign_in_key)
    return auth.get_user(request) == member.user


def member_required(
    view: Callable[Concatenate[PageRequest, P], HttpResponseBase],
) -> Callable[Concatenate[HttpRequest, P], HttpResponseBase]:
    """Gives a page `request.member`, or sends the visitor to sign in."""

    @wraps(view)
    def guarded(request: Any, /, *args: P.args, **kwargs: P.kwargs) -> HttpResponseBase:
        request.member = member_for_cookie(request)
        if request.member is not None:
            audit.identify(request.member)
            return view(request, *args, **kwargs)
        if request.headers.get("HX-Request"):
            # htmx would follow a redirect and put the sign-in page inside the current one.
            return HttpResponse(status=401, headers={"HX-Refresh": "true"})
        return redirect_to_login(request.get_full_path() if request.method == "GET" else "/app/")

    return guarded


async def member_for_websocket(scope: Mapping[str, Any]) -> Member | None:
    """By the Authorization header, or by the sign-in cookie if the page that dialled is one of ours.

    Needs no middleware. Call it again on an open socket to learn of a sign-out or a revoked key.
    """
    headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in scope["headers"]}
    member: Member | None = await database_sync_to_async(_member_for_handshake)(headers)
    return member


def _member_for_handshake(headers: dict[str, str]) -> Member | None:
    if token := bearer_token(headers.get("authorization", "")):
        return member_for_key(token)
    if not _is_our_origin(headers.get("origin", ""), headers.get("host", "")):
        return None
    request = HttpRequest()
    cookie = parse_cookie(headers.get("cookie", "")).get(settings.SESSION_COOKIE_NAME)
    request.session = import_module(settings.SESSION_ENGINE).SessionStore(cookie)
    return member_for_cookie(request)


def _is_our_origin(origin: str, host: str) -> bool:
    """The port counts: browsers send our cookie from a page on any other port of this host."""
    if origin == settings.SPACE_PUBLIC_URL:
        return True
    if settings.SESSION_COOKIE_SECURE and host == urlsplit(settings.SPACE_PUBLIC_URL).netloc:
        return False
    allowed = validate_host(split_domain_port(host)[0], settings.ALLOWED_HOSTS)
    return allowed and origin in (f"http://{host}", f"https://{host}")


def memberships(user: User) -> QuerySet[Member]:
    return user.memberships.select_related("tenant", "user").order_by("created_at")


def access_membership(user: User, tenant_id: UUID) -> Member:
    member = memberships(user).filter(tenant_id=tenant_id).first()
    if member is None:
        raise NotFound("No such tenant.")
    return member


def first_owner(tenant_id: UUID | None = None) -> Member | None:
    """For the operator's commands only: the earliest owner of that tenant, or else of the first tenant."""
    owners = Member.objects.filter(role=Role.OWNER).order_by("tenant__created_at", "created_at")
    return (owners.filter(tenant_id=tenant_id) if tenant_id else owners).first()
