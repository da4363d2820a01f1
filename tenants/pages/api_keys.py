from typing import Any
from uuid import UUID

from django.http import HttpResponse
from django.shortcuts import render

from tenants.access import PageRequest
from tenants.actions.api_keys import create_api_key, revoke_api_key
from tenants.api.serializers import validated
from tenants.api.views import ApiKeyWishSerializer
from tenants.errors import Invalid
from tenants.key_access import access_api_key, visible_api_keys
from tenants.models import ApiKey
from tenants.pages.replies import done, from_htmx, newest_first, page
from tenants.rights import Right
from tenants.scopes import DESCRIPTIONS, SESSION_SCOPES, held_by


@page("GET")
def key_list(request: PageRequest) -> HttpResponse:
    template = "tenants/key_rows.html" if from_htmx(request) else "tenants/keys.html"
    context = {
        "keys": newest_first(request, visible_api_keys(request.member)),
        "sessions_url": request.build_absolute_uri("/api/v1/sessions"),
    }
    return render(request, template, context)


@page("GET", "POST")
def create(request: PageRequest) -> HttpResponse:
    request.member.require(Right.SEE)
    if request.method == "GET":
        scopes = [(scope, DESCRIPTIONS[scope], scope in SESSION_SCOPES) for scope in held_by(request.member)]
        return render(request, "tenants/key_create.html", {"scopes": scopes})
    wish = validated(ApiKeyWishSerializer, wish_in(request))
    return key_created(request, *create_api_key(request.member, **wish))


def wish_in(request: PageRequest) -> dict[str, Any]:
    wish = {"name": request.POST.get("name", ""), "expires_in": request.POST.get("expires_in") or None}
    if scopes := request.POST.getlist("scopes"):
        return wish | {"scopes": scopes}
    # A form with no box ticked must not get the default, which is the most.
    if "expires_in" in request.POST:
        raise Invalid("Choose at least one scope.", field="scopes")
    return wish


def key_created(request: PageRequest, key: ApiKey, secret: str) -> HttpResponse:
    context = {"key": key, "secret": secret, "api": request.build_absolute_uri("/api/v1")}
    response = render(request, "tenants/key_created.html", context)
    response["HX-Trigger"] = "tick"
    return response


@page("GET", "POST")
def revoke(request: PageRequest, id: UUID) -> HttpResponse:
    key = access_api_key(request.member, id)
    if request.method == "GET":
        offspring = ApiKey.objects.live().family_of(key).exclude(pk=key.pk).count()
        return render(request, "tenants/key_revoke.html", {"key": key, "offspring": offspring})
    revoke_api_key(key)
    return done("Key revoked.")
