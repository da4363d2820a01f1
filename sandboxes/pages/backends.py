"""Choosing a backend: for a new session, and for one that moves."""

from typing import Any
from uuid import UUID

from django.http import HttpResponse, QueryDict
from django.shortcuts import render

from sandboxes.access import access_session
from sandboxes.actions.backends import move_session
from sandboxes.api.backends import SessionMoveSerializer
from sandboxes.fleet import offers
from tenants.access import PageRequest
from tenants.api.serializers import validated
from tenants.isolation import meets
from tenants.pages.replies import done, page
from tenants.rights import Right


def choices(found: list[offers.Offer]) -> list[tuple[str, offers.Offer]]:
    """With the value that `chosen` reads. A name alone stands for its highest level."""
    highest: dict[str, offers.Offer] = {}
    return [
        (each.name if highest.setdefault(each.name, each) is each else f"{each.name}:{each.level}", each)
        for each in found
    ]


def chosen(form: QueryDict) -> dict[str, Any]:
    backend, _, level = form.get("backend", "").strip().partition(":")
    return {"backend": backend or None, "minimum_isolation": level or None}


@page("GET", "POST")
def move(request: PageRequest, id: UUID) -> HttpResponse:
    session = access_session(request.member, id, need=Right.WORK)
    if request.method == "GET":
        others = [
            (value, each, not meets(each.level, session.level))
            for value, each in choices(offers.offered_to(session.tenant, session.node_labels))
            if each.allowed and (each.name, each.level) != (session.backend, session.level)
        ]
        return render(request, "sandboxes/move.html", {"session": session, "others": others})
    move_session(session, **validated(SessionMoveSerializer, chosen(request.POST)))
    return done(f"It now runs on the {session.backend} backend.", rewound=True)
