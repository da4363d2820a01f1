from typing import Any
from uuid import UUID

from django.http import HttpResponse
from django.shortcuts import render
from django.urls import reverse

from events.access import access_delivery, access_webhook, deliveries_of, visible_webhooks
from events.actions import webhooks
from events.api.serializers import NewWebhookSerializer, WebhookChangesSerializer
from events.models import EventType
from tenants.access import PageRequest
from tenants.api.serializers import validated
from tenants.pages.replies import done, from_htmx, go_to, newest_first, page
from tenants.rights import Right

_FAMILIES = [*dict.fromkeys(kind.partition(".")[0] for kind in EventType.values)]


def _typed(request: PageRequest) -> dict[str, Any]:
    return {"url": request.POST.get("url", ""), "types": [request.POST.get("types", "").strip() or "*"]}


@page("GET")
def listing(request: PageRequest) -> HttpResponse:
    context = {"webhooks": visible_webhooks(request.member).order_by("-created_at")}
    return render(request, "events/rows.html" if from_htmx(request) else "events/list.html", context)


@page("GET", "POST")
def create(request: PageRequest) -> HttpResponse:
    request.member.require(Right.MANAGE)
    if request.method == "GET":
        return render(request, "events/form.html", {"families": _FAMILIES})
    _, secret = webhooks.create_webhook(request.member, **validated(NewWebhookSerializer, _typed(request)))
    return render(request, "events/secret.html", {"secret": secret})


@page("GET")
def detail(request: PageRequest, id: UUID) -> HttpResponse:
    webhook = access_webhook(request.member, id)
    context = {"webhook": webhook, "deliveries": newest_first(request, deliveries_of(webhook))}
    return render(request, "events/detail_live.html" if from_htmx(request) else "events/detail.html", context)


@page("GET", "POST")
def edit(request: PageRequest, id: UUID) -> HttpResponse:
    webhook = access_webhook(request.member, id)
    if request.method == "GET":
        return render(request, "events/form.html", {"families": _FAMILIES, "webhook": webhook})
    fields = _typed(request) | {"enabled": "enabled" in request.POST}
    webhooks.change_webhook(webhook, **validated(WebhookChangesSerializer, fields))
    return done("Saved.")


@page("GET", "POST")
def rotate(request: PageRequest, id: UUID) -> HttpResponse:
    webhook = access_webhook(request.member, id)
    if request.method == "GET":
        return render(request, "events/rotate.html")
    return render(request, "events/secret.html", {"secret": webhooks.rotate_secret(webhook)})


@page("POST")
def send_test(request: PageRequest, id: UUID) -> HttpResponse:
    webhooks.send_test(access_webhook(request.member, id))
    return done("A test event is on its way.")


@page("GET", "POST")
def delete(request: PageRequest, id: UUID) -> HttpResponse:
    webhook = access_webhook(request.member, id)
    if request.method == "GET":
        return render(request, "events/delete.html", {"webhook": webhook})
    webhooks.delete_webhook(webhook)
    return go_to(reverse("events:list"), "The webhook was deleted.")


@page("POST")
def redeliver(request: PageRequest, id: UUID, delivery_id: UUID) -> HttpResponse:
    webhooks.redeliver(access_delivery(access_webhook(request.member, id), delivery_id))
    return done("The event is on its way again.")
