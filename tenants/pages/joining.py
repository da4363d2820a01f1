"""An invitation's link."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from tenants.access import signed_in_user
from tenants.actions import invitations
from tenants.errors import Conflict, SpaceError
from tenants.models import SignInRules, SsoProvider
from tenants.pages.doors import HOME, form_page, show


@form_page
def open_link(request: HttpRequest) -> HttpResponse:
    """Its script posts the token from the link's fragment."""
    if request.method != "POST":
        return show(request, "join_link")
    try:
        invitations.open_invitation(request, request.POST.get("token", ""))
    except SpaceError as error:
        return show(request, "join", error)
    return redirect("tenants:accept")


@form_page
def accept(request: HttpRequest) -> HttpResponse:
    try:
        invitation = invitations.opened_invitation(request)
    except SpaceError as error:
        return show(request, "join", error)
    user, refusal = signed_in_user(request), None
    if request.method == "POST":
        try:
            if request.POST.get("invitation") != str(invitation.pk):
                raise Conflict("You have opened another invitation since. This is the one that you'd accept.")
            if user and "password" not in request.POST:
                invitations.accept_as(request, user, invitation)
            else:
                invitations.accept_with_new_account(request, invitation, request.POST.get("password", ""))
            return redirect(HOME)
        except SpaceError as error:
            refusal = error
    why_not = invitations.why_not_as(request, user, invitation) if user else ""
    context = {
        "invitation": invitation,
        "signed_in": user is not None,
        "why_not": why_not,
        "has_sso": SsoProvider.objects.filter(tenant=invitation.tenant).exists(),
        "only_sso": SignInRules.of(invitation.tenant).require_sso,
    }
    return show(request, "join", refusal, **context)
