from typing import Any
from uuid import UUID

from django.db.models import Count, Q
from django.http import HttpResponse
from django.shortcuts import render
from django.urls import reverse
from django.utils import timezone

from credentials import access
from credentials.actions import credentials, testing
from credentials.api.serializers import CredentialChangesSerializer, NewCredentialSerializer, SecretSerializer
from credentials.models import Grant, Kind
from credentials.pages import forms
from credentials.pages.connecting import redirect_uri, take_notice
from credentials.presets import PRESETS
from tenants.access import PageRequest
from tenants.api.serializers import validated
from tenants.models import Member
from tenants.pages.replies import done, from_htmx, go_to, newest_first, page
from tenants.rights import Right


def _admins_only(member: Member) -> str:
    return "" if member.may(Right.MANAGE) else "Only an admin can manage credentials."


@page("GET")
def credential_list(request: PageRequest) -> HttpResponse:
    live = Q(grants__expires_at=None) | Q(grants__expires_at__gt=timezone.now())
    holders = Count("grants", filter=live & Q(grants__session__throwaway=False))
    context: dict[str, Any] = {
        "credentials": newest_first(
            request, access.visible_credentials(request.member).annotate(holders=holders)
        ),
        "cannot_manage": _admins_only(request.member),
    }
    if from_htmx(request):
        return render(request, "credentials/rows.html", context)
    return render(request, "credentials/list.html", context | {"notice": take_notice(request)})


@page("GET", "POST")
def create(request: PageRequest) -> HttpResponse:
    request.member.require(Right.MANAGE)
    preset = PRESETS.get(request.GET.get("preset", ""))
    kind = preset.fields["kind"] if preset else request.GET.get("kind", "")
    if request.method == "POST":
        typed = _typed(request) | {"kind": kind or None, "preset": preset and preset.id}
        made = credentials.create_credential(request.member, **validated(NewCredentialSerializer, typed))
        return go_to(reverse("credentials:detail", args=[made.pk]), "Credential saved.")
    if kind not in Kind.values:
        kinds = [(kind.value, kind.label, summary) for kind, summary in forms.KIND_SUMMARIES.items()]
        return render(request, "credentials/choose.html", {"presets": PRESETS.values(), "kinds": kinds})
    defaults = {**preset.fields, "name": preset.id, "test_url": ""} if preset else {}
    context = {
        **forms.layout(kind, defaults, defaults),
        "heading": f"New credential: {preset.title if preset else Kind(kind).label}",
        "preset": preset,
        "secrets": forms.secret_inputs(kind, required=True),
        "redirect_uri": kind == Kind.OAUTH2 and redirect_uri(request),
    }
    return render(request, "credentials/form.html", context)


def _typed(request: PageRequest) -> dict[str, Any]:
    return forms.typed_fields(request.POST) | {"admins_only": "admins_only" in request.POST}


@page("GET")
def detail(request: PageRequest, id: UUID) -> HttpResponse:
    member = request.member
    if from_htmx(request) and not access.visible_credentials(member).filter(pk=id).exists():
        return go_to(reverse("credentials:list"), "Credential revoked.")
    credential = access.access_credential(member, id, need=Right.SEE)
    context = {
        "credential": credential,
        "grants": newest_first(request, access.grants_of_credential(member, credential)),
        "cannot_manage": _admins_only(member),
        "cannot_grant": access.why_not_grant(member, credential),
        "cannot_revoke_grant": access.why_not_revoke(member),
        "redirect_uri": credential.kind == Kind.OAUTH2 and redirect_uri(request),
    }
    if from_htmx(request):
        return render(request, "credentials/detail_live.html", context)
    return render(request, "credentials/detail.html", context | {"notice": take_notice(request)})


@page("GET", "POST")
def edit(request: PageRequest, id: UUID) -> HttpResponse:
    credential = access.access_credential(request.member, id, need=Right.MANAGE)
    if request.method == "POST":
        changes = validated(CredentialChangesSerializer, _typed(request))
        credentials.update_credential(request.member, credential, **changes)
        return go_to(reverse("credentials:detail", args=[id]), "Credential saved.")
    context = {
        **forms.layout(credential.kind, credentials.settings_of(credential), {}),
        "heading": f"Edit “{credential}”",
        "credential": credential,
        "secrets": forms.secret_inputs(credential.kind, required=False),
    }
    return render(request, "credentials/form.html", context)


@page("GET", "POST")
def rotate(request: PageRequest, id: UUID) -> HttpResponse:
    credential = access.access_credential(request.member, id, need=Right.MANAGE)
    if request.method == "GET":
        context = {"credential": credential, "secrets": forms.secret_inputs(credential.kind, required=True)}
        return render(request, "credentials/rotate.html", context)
    secrets = validated(SecretSerializer, forms.typed_fields(request.POST))
    credentials.rotate_credential(request.member, credential, **secrets)
    return done("Secret replaced.")


@page("GET", "POST")
def revoke(request: PageRequest, id: UUID) -> HttpResponse:
    credential = access.access_credential(request.member, id, need=Right.MANAGE)
    if request.method == "GET":
        holders = Grant.objects.live().filter(credential=credential).count()
        return render(request, "credentials/revoke.html", {"credential": credential, "holders": holders})
    credentials.revoke_credential(request.member, credential)
    return go_to(reverse("credentials:list"), "Credential revoked.")


@page("POST")
def try_out(request: PageRequest, id: UUID) -> HttpResponse:
    credential = access.access_credential(request.member, id, need=Right.MANAGE)
    verdict = testing.try_credential(request.member, credential)
    return render(request, "credentials/verdict.html", {"credential": credential, "verdict": verdict})
