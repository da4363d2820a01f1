"""The list of sessions: filters, labels and bulk actions."""

from dataclasses import dataclass, replace
from itertools import islice
from typing import Any
from urllib.parse import urlencode
from uuid import UUID

from django.http import HttpResponse
from django.shortcuts import render
from django.urls import reverse

from sandboxes.access import access_session, visible_sessions
from sandboxes.actions.bulk import act_on_many
from sandboxes.actions.sessions import update_session
from sandboxes.api.bulk import BulkSerializer
from sandboxes.api.serializers import SessionChangesSerializer
from sandboxes.filters import MAX_LABEL_FILTERS, MAX_SEARCH_LENGTH, Filters
from sandboxes.fleet import offers
from sandboxes.models import Session, State
from sandboxes.pages.forms import parse_labels
from sandboxes.pages.sessions import creating
from tenants.access import PageRequest
from tenants.api.serializers import validated
from tenants.pages.replies import done, from_htmx, newest_first, page
from tenants.rights import Right

_LABELS_IN_A_ROW = 4


@dataclass(frozen=True)
class Chip:
    text: str
    link: str


def _link(filters: Filters) -> str:
    given = {"q": filters.q, "state": filters.state, "backend": filters.backend, "label": filters.labels}
    query = urlencode({name: value for name, value in given.items() if value}, doseq=True)
    return reverse("sandboxes:list") + (f"?{query}" if query else "")


def _row(session: Session, filters: Filters) -> dict[str, Any]:
    """Each label leads to this list, narrowed by it."""
    chips = []
    for name, value in islice(session.labels.items(), _LABELS_IN_A_ROW):
        text = f"{name}={value}" if value else name
        labels = tuple(dict.fromkeys((*filters.labels, text)))[-MAX_LABEL_FILTERS:]
        chips.append(Chip(text, _link(replace(filters, labels=labels))))
    return {"session": session, "chips": chips, "more_labels": len(session.labels) - len(chips)}


def _without(filters: Filters, label: str) -> Filters:
    return replace(filters, labels=tuple(each for each in filters.labels if each != label))


@page("GET")
def session_list(request: PageRequest) -> HttpResponse:
    filters = Filters.read(request.GET)
    found = filters.narrow(visible_sessions(request.member))
    sessions = newest_first(request, found.select_related(None).select_related("parent_session", "tenant"))
    context = creating(request.member) | {
        "sessions": sessions,
        "rows": [_row(session, filters) for session in sessions.items],
        "filters": filters,
        "first_page": _link(filters),
        "label_filters": [Chip(label, _link(_without(filters, label))) for label in filters.labels],
    }
    if from_htmx(request):
        return render(request, "sandboxes/list_rows.html", context)
    offered = {offer.name for offer in offers.offered_to(request.member.tenant)}
    context |= {
        "states": State.choices,
        "backends": sorted((offered | {filters.backend}) - {""}),
        "longest_search": MAX_SEARCH_LENGTH,
    }
    return render(request, "sandboxes/list.html", context)


@page("GET", "POST")
def bulk(request: PageRequest) -> HttpResponse:
    request.member.require(Right.WORK)
    given = {"action": request.GET.get("action"), "sessions": request.GET.getlist("session")}
    fields = validated(BulkSerializer, given)
    if request.method == "GET":
        chosen = visible_sessions(request.member).filter(pk__in=fields["sessions"])
        return render(request, "sandboxes/list_bulk.html", {"action": fields["action"], "chosen": chosen})
    outcomes = act_on_many(request.member, **fields)
    context = {
        "verb": f"{fields['action']}d",
        "outcomes": sorted(outcomes, key=lambda outcome: outcome.error is None),
        "succeeded": sum(outcome.error is None for outcome in outcomes),
    }
    response = render(request, "sandboxes/list_outcomes.html", context)
    response["HX-Trigger"] = "changed"
    return response


@page("GET", "POST")
def labels(request: PageRequest, id: UUID) -> HttpResponse:
    session = access_session(request.member, id, need=Right.WORK)
    if request.method == "GET":
        context = {"session": session, "labels": list(dict.items(session.labels))}
        return render(request, "sandboxes/labels.html", context)
    changes = {"labels": parse_labels(request.POST, session.labels)}
    update_session(session, **validated(SessionChangesSerializer, changes))
    return done()
