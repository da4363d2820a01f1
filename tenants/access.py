"""Who is asking, and which of this app's objects they may have."""

from collections.abc import Callable, Mapping
from functools import wraps
from importlib import import_module
from typing import Any, Concatenate, ParamSpec
from urllib.parse import parse_qsl, urlsplit
from uuid import UUID

from channels.db import database_sync_to_async
from django.conf import settings
from django.contrib import auth
from django.contrib.auth.views import redirect_to_login
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.http.cookie import parse_cookie
from django.http.request import split_domain_port, validate_host
from django.utils import timezone

from tenants import audit
from tenants.coordination import scope
from tenants.errors import Conflict, NotFound, SpaceError
from tenants.identity.proofs import Proofs, RuleUnmet
from tenants.key_access import member_for_key
from tenants.models import Invitation, Member, User
from tenants.rights import Right, Role

TENANT_SESSION_KEY = "tenant"
# A page names the tenant that it shows, so that a switch in another tab can't change what it acts on.
TENANT_HEADER = "X-Space-Tenant"
TENANT_PARAMETER = "acting_tenant"

P = ParamSpec("P")


class PageRequest(HttpRequest):
    """The request's type in a view under `member_required`."""

    member: Member


def bearer_token(authorization: str) -> str:
    scheme, _, token = authorization.strip().partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


def signed_in_user(request: HttpRequest) -> User | None:
    """Says nothing of any tenant's rules."""
    user = auth.get_user(request)
    return user if isinstance(user, User) else None


def reachable_memberships(request: HttpRequest, user: User) -> QuerySet[Member]:
    """Those that this sign-in may know of. One that an identity provider began has only that tenant."""
    only = Proofs(request.session).only_tenant
    return memberships(user).filter(tenant_id=only) if only else memberships(user)


def chosen_membership(request: HttpRequest) -> Member | None:
    """In the tenant that the page shows, else the one last chosen, else their first. Rules unchecked."""
    if (user := signed_in_user(request)) is None:
        return None
    members = {str(member.tenant_id): member for member in reachable_memberships(request, user)}
    if shown := request.headers.get(TENANT_HEADER) or request.GET.get(TENANT_PARAMETER):
        if shown not in members:
            raise Conflict(
                "This page shows a tenant that you are no longer signed in to. Reload it.",
                code="wrong_tenant",
            )
        member: Member | None = members[shown]
    else:
        member = members.get(request.session.get(TENANT_SESSION_KEY, "")) or next(
            iter(members.values()), None
        )
    if member:
        member.sign_in_key = request.session.session_key
        member.by_sso_alone = Proofs(request.session).only_tenant is not None
    return member


def member_for_cookie(request: HttpRequest) -> Member | None:
    """Raises `RuleUnmet` for a sign-in that falls short of what the tenant requires."""
    member = chosen_membership(request)
    if member:
        Proofs(request.session).require_rules(member)
    return member


def sign_in_stands(member: Member) -> bool:
    """Whether the browser sign-in that admitted them, if one did, would still admit them to this tenant."""
    if member.sign_in_key is None:
        return True
    request = _request_with(member.sign_in_key, str(member.tenant_id))
    try:
        return member_for_cookie(request) == member
    except SpaceError:
        return False


def _request_with(sign_in_key: str | None, tenant_id: str) -> HttpRequest:
    request = HttpRequest()
    request.session = import_module(settings.SESSION_ENGINE).SessionStore(sign_in_key)
    request.META["HTTP_X_SPACE_TENANT"] = tenant_id
    return request


def member_required(
    view: Callable[Concatenate[PageRequest, P], HttpResponseBase],
) -> Callable[Concatenate[HttpRequest, P], HttpResponseBase]:
    """Gives a page `request.member`, or sends the visitor to sign in."""

    @wraps(view)
    def guarded(request: Any, /, *args: P.args, **kwargs: P.kwargs) -> HttpResponseBase:
        from_htmx = "HX-Request" in request.headers
        try:
            request.member = member_for_cookie(request)
        except (RuleUnmet, Conflict) as refusal:
            if not from_htmx and isinstance(refusal, RuleUnmet):
                return redirect_to_login(_return_address(request), "tenants:verify")
            if not from_htmx or request.method != "GET":
                raise
            request.member = None
        if request.member is not None:
            audit.identify(request.member)
            scope.narrow_to(request.member.tenant_id)
            return view(request, *args, **kwargs)
        if from_htmx:
            # htmx would follow a redirect and put the sign-in page inside the current one.
            return HttpResponse(status=401, headers={"HX-Refresh": "true"})
        return redirect_to_login(_return_address(request))

    return guarded


def _return_address(request: HttpRequest) -> str:
    return request.get_full_path() if request.method == "GET" else "/app/"


async def member_for_websocket(scope: Mapping[str, Any]) -> Member | None:
    """By the Authorization header, or by the sign-in cookie if the page that dialled is one of ours.

    Needs no middleware. Call it again on an open socket to learn of a sign-out or a revoked key.
    """
    headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in scope["headers"]}
    shown = dict(parse_qsl(scope.get("query_string", b"").decode("latin-1"))).get(TENANT_PARAMETER, "")
    member: Member | None = await database_sync_to_async(_member_for_handshake)(headers, shown)
    return member


def _member_for_handshake(headers: dict[str, str], tenant_id: str) -> Member | None:
    if token := bearer_token(headers.get("authorization", "")):
        return member_for_key(token)
    if not _is_our_origin(headers.get("origin", ""), headers.get("host", "")):
        return None
    cookie = parse_cookie(headers.get("cookie", "")).get(settings.SESSION_COOKIE_NAME)
    return member_for_cookie(_request_with(cookie, tenant_id))


def _is_our_origin(origin: str, host: str) -> bool:
    """The port counts: browsers send our cookie from a page on any other port of this host."""
    if origin == settings.SPACE_PUBLIC_URL:
        return True
    if settings.SESSION_COOKIE_SECURE and host == urlsplit(settings.SPACE_PUBLIC_URL).netloc:
        return False
    allowed = validate_host(split_domain_port(host)[0], settings.ALLOWED_HOSTS)
    return allowed and origin in (f"http://{host}", f"https://{host}")


def memberships(user: User) -> QuerySet[Member]:
    return user.memberships.select_related("tenant__sign_in_rules", "user").order_by("created_at")


def access_membership(request: HttpRequest, user: User, tenant_id: UUID) -> Member:
    member = reachable_memberships(request, user).filter(tenant_id=tenant_id).first()
    if member is None:
        raise NotFound("No such tenant.")
    return member


def visible_members(member: Member) -> QuerySet[Member]:
    member.require(Right.SEE)
    members = Member.objects.filter(tenant_id=member.tenant_id).select_related("user", "sso_identity")
    return members.prefetch_related("user__authenticator_set")


def access_member(member: Member, member_id: UUID) -> Member:
    found = visible_members(member).filter(pk=member_id).first()
    if found is None:
        raise NotFound("No such member.")
    return found


def visible_invitations(member: Member) -> QuerySet[Invitation]:
    member.require(Right.MANAGE)
    live = Invitation.objects.filter(tenant_id=member.tenant_id, expires_at__gt=timezone.now())
    return live.select_related("invited_by__user").order_by("-created_at")


def access_invitation(member: Member, invitation_id: UUID) -> Invitation:
    live = Invitation.objects.filter(tenant_id=member.tenant_id, expires_at__gt=timezone.now())
    found = live.filter(pk=invitation_id).first()
    if found is None:
        raise NotFound("No such invitation.")
    member.require(Right.MANAGE)
    return found


def first_owner(tenant_id: UUID | None = None) -> Member | None:
    """For the operator's commands only: the earliest owner of that tenant, or else of the first tenant."""
    owners = Member.objects.filter(role=Role.OWNER).order_by("tenant__created_at", "created_at")
    return (owners.filter(tenant_id=tenant_id) if tenant_id else owners).first()
