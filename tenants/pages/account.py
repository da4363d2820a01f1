from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import reverse

from tenants.access import PageRequest, reachable_memberships
from tenants.actions import passwords, two_step
from tenants.actions.members import is_last_owner
from tenants.actions.sign_in import sign_out_everywhere
from tenants.actions.sign_in_rules import provider_of
from tenants.errors import SpaceError
from tenants.identity import authenticators
from tenants.identity.proofs import Proofs
from tenants.models import User
from tenants.pages.doors import form_page, show, with_user
from tenants.pages.replies import go_to, page

_HERE = "/app/account"


@page("GET")
def account(request: PageRequest) -> HttpResponse:
    user = request.member.user
    partial = Proofs(request.session).why_not_whole(user)
    no_password = "" if user.has_usable_password() else "The operator can issue a link that sets a password."
    context = {
        "account": user,
        "partial": partial,
        "cannot_change_password": partial or no_password,
        "cannot_turn_off": partial or two_step.why_it_stays_on(user),
        "app": authenticators.app_of(user),
        "codes_left": authenticators.recovery_codes_left(user),
        "provider": provider_of(request.member),
        "memberships": reachable_memberships(request, user),
        "cannot_leave": "Make someone else an owner first." if is_last_owner(request.member) else "",
    }
    return render(request, "tenants/account.html", context)


@page("GET", "POST")
def change_password(request: PageRequest) -> HttpResponse:
    if request.method == "GET":
        return render(request, "tenants/password_change.html")
    fields = (request.POST.get(name, "") for name in ("current_password", "new_password"))
    passwords.change_password(request, request.member.user, *fields)
    return go_to(_HERE, "Password changed. Your other browsers are signed out.")


@form_page
@with_user
def set_up_two_step(request: HttpRequest, user: User) -> HttpResponse:
    """Outside the tenant's frame, since a tenant that requires it sends people here first."""
    refusal = None
    if request.method == "POST":
        try:
            fields = (request.POST.get(name, "") for name in ("code", "password"))
            return show(request, "two_step_on", codes=two_step.turn_on(request, user, *fields))
        except SpaceError as error:
            refusal = error
    secret = two_step.offered_secret(request, user)
    image = authenticators.qr_image(authenticators.setup_url(user, secret))
    spaced = " ".join(secret[start : start + 4] for start in range(0, len(secret), 4))
    return show(request, "two_step", refusal, account=user, secret=spaced, image=image)


@page("GET", "POST")
def turn_off_two_step(request: PageRequest) -> HttpResponse:
    if request.method == "GET":
        return render(request, "tenants/two_step_off.html")
    two_step.turn_off(request, request.member.user, request.POST.get("password", ""))
    return go_to(_HERE, "Two-step sign-in is off.")


@page("GET", "POST")
def renew_codes(request: PageRequest) -> HttpResponse:
    if request.method == "GET":
        return render(request, "tenants/codes_renew.html")
    codes = two_step.renew_recovery_codes(request, request.member.user, request.POST.get("password", ""))
    return render(request, "tenants/codes_renewed.html", {"codes": codes})


@page("GET", "POST")
def end_sign_ins(request: PageRequest) -> HttpResponse:
    if request.method == "GET":
        return render(request, "tenants/sign_out_everywhere.html")
    sign_out_everywhere(request, request.member.user)
    return go_to(reverse("tenants:sign_in"))
