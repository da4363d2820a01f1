"""The parts of a comparison that load when they are needed."""

import posixpath
from collections.abc import Callable
from typing import Any
from uuid import UUID

from django.http import HttpResponse, HttpResponseBase
from django.shortcuts import render
from rest_framework import serializers

from sandboxes.access import access_session
from sandboxes.models import Session
from sandboxes.pages.frame import Panel, read_only
from sandboxes.stored_files import HOME
from snapshots.actions.changes import Comparison, list_changes
from snapshots.api.comparison_serializers import FileQuery, RangeQuery, ScopeQuery
from snapshots.api.comparisons import asked_range
from snapshots.comparing import folding, review, rows
from snapshots.comparing.authors import authors_of
from snapshots.pages.comparison_links import Links
from space_runtime.store import PathError
from space_runtime.store.hunks import MAX_TEXT_LINES
from tenants.access import PageRequest
from tenants.errors import NotFound, SpaceError
from tenants.pages.replies import page
from tenants.rights import Right

_PROJECT_MARKS = (".git", "pyproject.toml", "package.json", "Cargo.toml", "go.mod")
_MOST_ROOTS = 12


class PlaceQuery(RangeQuery):
    place = serializers.ChoiceField(["full", "panel", "inline"], default="panel")
    view = serializers.ChoiceField(["split", "unified"], default="")


class ScopedPlaceQuery(PlaceQuery, ScopeQuery):
    pass


class _FileQuery(PlaceQuery, FileQuery):
    start = serializers.IntegerField(default=0, min_value=0, max_value=10 * MAX_TEXT_LINES)


def part(view: Callable[[PageRequest, Session], Panel]) -> Callable[..., HttpResponseBase]:
    """A failure shows in the part's place, and leaves the rest of the page alone."""

    @page("GET")
    def placed(request: PageRequest, /, id: UUID) -> HttpResponse:
        session = access_session(request.member, id, need=Right.READ)
        try:
            template, context = view(request, session)
        except SpaceError as error:
            response = render(request, "diffs/failed.html", {"error": error}, status=error.status)
            response["HX-Reswap"] = "outerHTML"
            return response
        return render(
            request, template, {"session": session, "read_only": read_only(request.member)} | context
        )

    return placed


def _compared(
    request: PageRequest, session: Session, checker: type[PlaceQuery] = ScopedPlaceQuery
) -> tuple[Comparison, Links, dict[str, Any]]:
    span, fields = asked_range(request, session, checker)
    comparison, pin = span.compare(fields["pin"])
    return comparison, Links(session, span, fields["place"], fields["view"], fields.get("path"), pin), fields


@part
def file_diff(request: PageRequest, session: Session) -> Panel:
    comparison, links, fields = _compared(request, session, _FileQuery)
    old_path, around, start = fields.get("old_path"), fields["lines_around"], fields["start"]
    try:
        found = review.review_file(comparison, fields["path"], old_path=old_path, context=around)
    except NotFound:
        return "diffs/file.html", {}
    change, old = found.change, links.span.old
    wants_split = links.view == "split" or (not links.view and links.place == "full")
    split = wants_split and bool(change.old_node and change.new_node)
    laid_out = rows.lay_out(found, split=split, start=start)
    same_file = {"old_path": old_path, "lines_around": around}
    paths = {"old": change.old_path or change.path, "new": change.path}
    return "diffs/rows.html" if start else "diffs/file.html", {
        "review": found,
        "change": change,
        "rows": laid_out.rows,
        "split": split,
        "text": found.diff.new or found.diff.old,
        "images": {
            side: links.api("image", path=paths[side], side=side, pin=links.pin) for side in found.images
        },
        "more_url": laid_out.following and links.part("file", **same_file, start=laid_out.following),
        "wider_url": _hides_lines(found)
        and links.part("file", old_path=old_path, lines_around=min(max(around, 1) * 8, MAX_TEXT_LINES)),
        "owner": links.span.new.session,
        "restorable": old.snapshot if old.session == session and change.old_node else None,
        "restored_path": paths["old"],
    }


def _hides_lines(found: review.FileReview) -> bool:
    diff = found.diff
    if not (diff.hunks and diff.old and diff.new):
        return False
    return sum(hunk.new_count for hunk in diff.hunks) < diff.new.with_lf.count("\n")


@part
def folded(request: PageRequest, session: Session) -> Panel:
    comparison, links, _ = _compared(request, session)
    found = review.list_folds(comparison, path=links.path)
    groups = [
        {
            "title": title,
            "count": sum(fold.count for fold in folds),
            "partial": found.more or any(fold.partial for fold in folds),
            "folds": [(fold, links.page(path=fold.path)) for fold in folds],
        }
        for kind, title in folding.KINDS.items()
        if (folds := [fold for fold in found.folds if fold.kind == kind])
    ]
    everything = links.page(fold="false")
    return "diffs/folded.html", {
        "groups": groups,
        "everything": everything,
        "in_panel": links.place != "full",
    }


@part
def commands(request: PageRequest, session: Session) -> Panel:
    span, fields = asked_range(request, session, ScopedPlaceQuery)
    context = {"authors": authors_of(span), "owner": span.new.session, "in_panel": fields["place"] != "full"}
    return "diffs/commands.html", context


@page("GET")
def patch(request: PageRequest, id: UUID) -> HttpResponse:
    comparison, links, _ = _compared(request, access_session(request.member, id, need=Right.READ))
    paths = [
        change.path for change in list_changes(comparison, path=links.path, limit=1000, fold=True).changes
    ]
    shared = posixpath.commonpath([posixpath.dirname(path) for path in paths]) if paths else HOME
    above = [shared]
    while above[-1] != "/":
        above.append(posixpath.dirname(above[-1]))
    tops = {posixpath.join(shared, top) for path in paths if (top := _first_folder(path[len(shared) :]))}
    project = next((folder for folder in above[-_MOST_ROOTS:] if _is_project(comparison, folder)), None)
    context = {
        "address": links.api("patch", path=links.path, pin=links.pin),
        "project": project or (HOME if HOME in above else "/"),
        "roots": sorted(tops)[:_MOST_ROOTS] + above[-_MOST_ROOTS:],
    }
    return render(request, "diffs/patch.html", context)


def _first_folder(relative: str) -> str:
    first, slash, _ = relative.lstrip("/").partition("/")
    return first if slash else ""


def _is_project(comparison: Comparison, folder: str) -> bool:
    for mark in _PROJECT_MARKS:
        try:
            comparison.new.stat(posixpath.join(folder, mark), follow=False)
        except PathError:
            continue
        return True
    return False
