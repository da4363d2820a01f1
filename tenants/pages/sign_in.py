from contextlib import suppress
from datetime import timedelta
from uuid import UUID

from django.conf import settings
from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_GET, require_POST

from tenants.access import chosen_membership, reachable_memberships, signed_in_user
from tenants.actions import passwords, sso
from tenants.actions import sign_in as actions
from tenants.errors import SpaceError
from tenants.identity import authenticators, mail
from tenants.identity.proofs import Proofs, RuleUnmet
from tenants.models import SsoProvider, User
from tenants.pages.doors import form_page, next_url, show, with_user

# Lets the sign-in page offer the single sign-on that this browser used last.
_SSO_COOKIE = f"{settings.SESSION_COOKIE_NAME}_sso"


def _onward(request: HttpRequest) -> HttpResponse:
    if actions.halfway_user(request):
        return redirect_to_login(next_url(request), "tenants:code")
    return redirect(next_url(request))


@form_page
def sign_in(request: HttpRequest) -> HttpResponse:
    refusal = None
    if request.method == "POST":
        try:
            actions.sign_in(request, request.POST.get("email", ""), request.POST.get("password", ""))
            return _onward(request)
        except SpaceError as error:
            refusal = error
    elif signed_in_user(request) and "again" not in request.GET:
        if chosen_membership(request) or next_url(request) == reverse("tenants:accept"):
            return redirect(next_url(request))
        return redirect("tenants:verify")
    provider = None
    with suppress(ValueError):
        provider = SsoProvider.objects.filter(tenant_id=UUID(request.COOKIES.get(_SSO_COOKIE, ""))).first()
    return show(request, "sign_in", refusal, provider=provider, has_mail=mail.is_set_up())


@form_page
def code(request: HttpRequest) -> HttpResponse:
    if not (actions.halfway_user(request) or signed_in_user(request)):
        return redirect_to_login(next_url(request))
    if request.method != "POST":
        return show(request, "code")
    try:
        actions.enter_code(request, request.POST.get("code", ""))
    except SpaceError as error:
        return show(request, "code", error)
    return redirect(next_url(request))


@require_GET
@with_user
def verify(request: HttpRequest, user: User) -> HttpResponse:
    """Where a sign-in ends up that falls short of its tenant's rules, or has no tenant."""
    if (member := chosen_membership(request)) is None:
        return show(request, "verify")
    proofs = Proofs(request.session)
    try:
        proofs.require_rules(member)
    except RuleUnmet as unmet:
        context = {
            "member": member,
            "needs_sso": unmet.code == "sso_required",
            "has_provider": SsoProvider.objects.filter(tenant_id=member.tenant_id).exists(),
            "has_app": authenticators.app_of(user) is not None,
            "needs_password": member.by_sso_alone and user.has_usable_password(),
            "others": reachable_memberships(request, user).exclude(pk=member.pk),
        }
        return show(request, "verify", None, **context)
    return redirect(next_url(request))


@require_POST
@with_user
def switch_tenant(request: HttpRequest, user: User, id: UUID) -> HttpResponse:
    actions.switch_tenant(request, user, id)
    return redirect(next_url(request))


@require_POST
def sign_out(request: HttpRequest) -> HttpResponse:
    actions.sign_out(request)
    return redirect("tenants:sign_in")


@require_GET
def begin_sso(request: HttpRequest, id: UUID) -> HttpResponse:
    """By a link, since the content security policy lets no form lead to another site."""
    return redirect(sso.begin(request, id, next_url(request), joining="join" in request.GET))


@require_GET
def finish_sso(request: HttpRequest, id: UUID) -> HttpResponse:
    try:
        response = redirect(sso.finish(request, id))
    except SpaceError as error:
        return show(request, "sso_failed", error)
    secure, year = settings.SESSION_COOKIE_SECURE, timedelta(days=365)
    response.set_cookie(_SSO_COOKIE, str(id), year, secure=secure, httponly=True, samesite="Lax")
    return response


@form_page
def reset_password(request: HttpRequest) -> HttpResponse:
    if request.method != "POST":
        return show(request, "reset", has_mail=mail.is_set_up())
    try:
        passwords.request_reset(request, request.POST.get("email", ""))
    except SpaceError as error:
        return show(request, "reset", error, has_mail=mail.is_set_up())
    return show(request, "reset", asked=True)


@form_page
def set_password(request: HttpRequest) -> HttpResponse:
    if request.method != "POST":
        return show(request, "set_password")
    try:
        fields = (request.POST.get(name, "") for name in ("token", "email", "password"))
        user = passwords.set_password(request, *fields)
    except SpaceError as error:
        return show(request, "set_password", error)
    actions.start_sign_in(request, user, "password_link")
    return _onward(request)


@sensitive_post_parameters()
@require_POST
def check_link(request: HttpRequest) -> HttpResponse:
    """Lets the page say that a link is spent before anyone has thought up a password."""
    token = request.POST.get("token", "")
    user = passwords.user_for_password_link(token)
    return JsonResponse({"email": user.email, "fixed": passwords.is_mailed(token)})
