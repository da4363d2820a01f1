from uuid import UUID

from django.http import HttpResponse
from django.shortcuts import render

from tenants.access import PageRequest
from tenants.actions.api_keys import create_api_key, revoke_api_key
from tenants.key_access import access_api_key, visible_api_keys
from tenants.pages.replies import done, from_htmx, newest_first, page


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
    if request.method == "GET":
        return render(request, "tenants/key_create.html")
    key, secret = create_api_key(request.member, request.POST.get("name", ""))
    response = render(request, "tenants/key_created.html", {"key": key, "secret": secret})
    response["HX-Trigger"] = "tick"
    return response


@page("GET", "POST")
def revoke(request: PageRequest, id: UUID) -> HttpResponse:
    key = access_api_key(request.member, id)
    if request.method == "GET":
        return render(request, "tenants/key_revoke.html", {"key": key})
    revoke_api_key(key)
    return done("Key revoked.")
