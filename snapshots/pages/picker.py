"""The dialog that chooses one end of a comparison. It searches, since a week is 10,080 snapshots."""

from datetime import datetime
from uuid import UUID

from django.db.models import Case, Q, When
from django.http import HttpResponse
from django.shortcuts import render
from rest_framework import serializers

from sandboxes.access import access_session, visible_sessions
from sandboxes.models import Session
from snapshots.access import snapshots_of
from snapshots.api.comparisons import asked_range
from snapshots.comparing.points import CREATION, NOW
from snapshots.models import CHOSEN, Snapshot
from snapshots.neighbours import with_first_authors
from snapshots.pages.comparison_links import Links
from snapshots.pages.diffs import ScopedPlaceQuery
from tenants.access import PageRequest
from tenants.models import Member
from tenants.pages.replies import page
from tenants.rights import Right

OFFERED = 30


class _PickQuery(ScopedPlaceQuery):
    end = serializers.ChoiceField(["from", "to"], default="from")
    among = serializers.ChoiceField(["all", "chosen", "sessions"], default="all")
    search = serializers.CharField(default="", max_length=200)
    before = serializers.DateTimeField(default=None)
    older = serializers.DateTimeField(default=None)


@page("GET")
def pick(request: PageRequest, id: UUID) -> HttpResponse:
    session = access_session(request.member, id, need=Right.READ)
    span, fields = asked_range(request, session, _PickQuery)
    links = Links(session, span, fields["place"], fields["view"], fields.get("path"))
    end, among, search = fields["end"], fields["among"], fields["search"]
    current = span.old if end == "from" else span.new
    context = {"end": end, "in_panel": links.place != "full", "address": links.part("pick", end=end)}
    if among == "sessions":
        others = _other_sessions(request.member, session, search)
        context["sessions"] = [
            (each, links.page(**{"from": NOW, "to": NOW, "with": each.pk})) for each in others
        ]
        context["itself"] = span.new.session != session and links.page(
            **{"from": CREATION, "to": NOW, "with": None}
        )
    else:
        owner = session if end == "from" else span.new.session
        found = _snapshots(owner, among, search, fields["before"], fields["older"])
        context |= {
            "current": current.name,
            "snapshots": [
                (each, author, links.page(**{end: each.pk}))
                for each, author in with_first_authors(owner, found[:OFFERED])
            ],
            "fixed": {name: links.page(**{end: name}) for name in (NOW, CREATION)},
            "older_url": len(found) > OFFERED
            and links.part(
                "pick", end=end, among=among, search=search, older=found[OFFERED - 1].created_at.isoformat()
            ),
        }
    refining = "among" in request.GET
    return render(request, "diffs/choices.html" if refining else "diffs/picker.html", context)


def _snapshots(
    session: Session, among: str, search: str, before: datetime | None, older: datetime | None
) -> list[Snapshot]:
    rows = snapshots_of(session).filter(CHOSEN if among == "chosen" else Q())
    if search:
        rows = rows.filter(name__icontains=search)
    if before:
        rows = rows.filter(created_at__lte=before)
    if older:
        rows = rows.filter(created_at__lt=older)
    return list(rows[: OFFERED + 1])


def _other_sessions(member: Member, session: Session, search: str) -> list[Session]:
    """Its forks, its origin and that one's other forks come first."""
    family = Q(parent_session=session)
    if origin := session.parent_session_id:
        family |= Q(pk=origin) | Q(parent_session=origin)
    rows = visible_sessions(member).exclude(pk=session.pk).filter(name__icontains=search)
    return list(rows.order_by(Case(When(family, then=0), default=1), "-created_at")[:OFFERED])
