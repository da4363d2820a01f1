from django.http import HttpResponse
from django.shortcuts import render

from tenants.access import PageRequest, visible_members
from tenants.actions import sign_in_rules as actions
from tenants.api.serializers import validated
from tenants.api.sign_in_rules import SsoSettingsSerializer
from tenants.pages.replies import go_to, page
from tenants.rights import Right

_HERE = "/app/sign-in-rules"


@page("GET", "POST")
def rules(request: PageRequest) -> HttpResponse:
    me = request.member
    if request.method == "POST":
        actions.set_rules(
            request, me, **{name: name in request.POST for name in ("require_mfa", "require_sso")}
        )
        return go_to(_HERE, "Sign-in rules saved.")
    members = visible_members(me)
    context = {
        "rules": actions.current_rules(me),
        "obstacles": actions.obstacles(request, me) if me.may(Right.OWN) else {},
        "provider": actions.provider_of(me),
        "sees_client": me.may(Right.MANAGE),
        "sign_in_url": actions.sign_in_url(me.tenant_id),
        "members": members.count(),
        "with_mfa": members.filter(user__authenticator__type="totp").count(),
        "with_sso": members.filter(sso_identity__isnull=False).count(),
        "cannot_change": "" if me.may(Right.OWN) else "Only an owner can change how people sign in.",
    }
    return render(request, "tenants/sign_in_rules.html", context)


@page("GET", "POST")
def set_provider(request: PageRequest) -> HttpResponse:
    me = request.member
    me.require(Right.OWN)
    if request.method == "GET":
        context = {"provider": actions.provider_of(me), "callback_url": actions.callback_url(me.tenant_id)}
        return render(request, "tenants/sso_provider.html", context)
    typed = {name: request.POST.get(name, "") for name in ("issuer", "client_id", "client_secret")}
    actions.set_provider(me, **validated(SsoSettingsSerializer, typed))
    return go_to(_HERE, "Provider saved. Sign in through it to test it.")


@page("GET", "POST")
def remove_provider(request: PageRequest) -> HttpResponse:
    request.member.require(Right.OWN)
    if request.method == "GET":
        return render(request, "tenants/sso_remove.html")
    actions.remove_provider(request.member)
    return go_to(_HERE, "Single sign-on removed.")
