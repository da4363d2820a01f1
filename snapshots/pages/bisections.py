"""Starting a bisection, and following it."""

from typing import Any
from uuid import UUID

from django.http import HttpResponse
from django.shortcuts import render
from django.urls import reverse
from rest_framework import serializers

from sandboxes.access import access_session
from sandboxes.limits import COMMAND_SECONDS
from sandboxes.pages.frame import read_only
from snapshots import neighbours
from snapshots.access import (
    access_bisection,
    access_command,
    access_snapshot,
    bisections_of,
    landmarks_of,
    snapshots_of,
)
from snapshots.actions.bisecting import choosing, searches, trials
from snapshots.api.bisections import start_as_asked
from snapshots.lineage import Lineage
from snapshots.models import Bisection, Snapshot
from snapshots.pages import bisection_guesses
from tenants.access import PageRequest
from tenants.api.serializers import query, validated
from tenants.errors import NotFound
from tenants.pages.replies import done, from_htmx, go_to, page
from tenants.rights import Right

# Of the newest snapshots, and as many of those that someone chose. The timeline offers any other.
_OFFERED = 100


class _FormQuery(serializers.Serializer[Any]):
    good = serializers.UUIDField(required=False)
    bad = serializers.UUIDField(required=False)
    like = serializers.UUIDField(required=False)
    failed = serializers.UUIDField(required=False)


@page("GET", "POST")
def bisect(request: PageRequest, id: UUID) -> HttpResponse:
    if request.method == "POST":
        session = access_session(request.member, id, need=Right.WORK)
        form = {name: value for name, value in request.POST.dict().items() if value}
        form["command"] = request.POST.get("command", "").replace("\r\n", "\n")  # As a browser ends lines.
        bisection = start_as_asked(request.member, session, form)
        return go_to(reverse("snapshots:bisection", args=[id, bisection.pk]))
    session = access_session(request.member, id, need=Right.READ)
    fields = validated(_FormQuery, {name: value for name, value in query(request).items() if value})
    like = access_bisection(request.member, fields.pop("like"), need=Right.READ) if "like" in fields else None
    failure = access_command(session, fields.pop("failed")) if "failed" in fields else None
    guess = failure and bisection_guesses.from_failure(failure)
    ends = guess.ends if guess else {}
    ends |= {end: access_snapshot(request.member, pk, need=Right.READ) for end, pk in fields.items()}
    found: set[Snapshot] = {
        *snapshots_of(session)[:_OFFERED],
        *landmarks_of(session)[:_OFFERED],
        *ends.values(),
    }
    if like:
        found.update(session.snapshots.filter(pk__in=[like.good, like.bad]))
    offered = sorted(found, key=lambda snapshot: snapshot.created_at, reverse=True)
    if offered:
        by_id: dict[UUID | None, Snapshot] = {snapshot.pk: snapshot for snapshot in offered}
        bad = ends.setdefault("bad", by_id.get(like.bad if like else session.head, offered[0]))
        on_the_way = session.snapshots.filter(Lineage(session).during("created_at", bad.created_at))
        earlier = set(on_the_way.filter(pk__in=[each.pk for each in offered if each != bad]))
        named = (each for each in offered if each.name and each in earlier)
        ends.setdefault("good", (like and by_id.get(like.good)) or next(named, offered[-1]))
    why_not = "A one-off session can't be forked." if session.one_off else ""
    context = {
        "session": session,
        "offered": neighbours.with_first_authors(session, offered),
        "like": like,
        "test": like or guess,
        "is_guess": guess and not like,
        "timeout": f"{like.timeout:g}" if like else COMMAND_SECONDS,
        "most_running": searches.MAX_RUNNING,
        "cannot_start": read_only(request.member) or why_not,
        "earlier": bisections_of(session),
    }
    return render(request, "recovery/bisect.html", context | ends)


def _of_session(request: PageRequest, id: UUID, bisection_id: UUID, need: Right) -> Bisection:
    bisection = access_bisection(request.member, bisection_id, need=need)
    if bisection.session_id != id:
        raise NotFound("No such bisection.")
    return bisection


@page("GET")
def progress(request: PageRequest, id: UUID, bisection_id: UUID) -> HttpResponse:
    bisection = _of_session(request, id, bisection_id, Right.READ)
    session, steps = bisection.session, list(bisection.steps.all())
    snapshots = session.snapshots.in_bulk([step.snapshot for step in steps])
    judged, left = sum(step.verdict is not None for step in steps), choosing.steps_left(bisection)
    context = {
        "session": session,
        "bisection": bisection,
        "steps": [
            (step, snapshots.get(step.snapshot), trials.output_of(step, session.tenant)) for step in steps
        ],
        "judged": judged,
        "left": left,
        "expected": judged + left,
        "outcome": searches.outcome_of(bisection),
        "read_only": read_only(request.member),
    }
    return render(
        request, "recovery/progress.html" if from_htmx(request) else "recovery/bisection.html", context
    )


@page("POST")
def cancel(request: PageRequest, id: UUID, bisection_id: UUID) -> HttpResponse:
    searches.cancel_bisection(_of_session(request, id, bisection_id, Right.WORK))
    return done()
