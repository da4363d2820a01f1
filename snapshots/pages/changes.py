"""Lists of changes: a page of its own, a panel beside the terminal, and a part of other pages."""

import hashlib
import posixpath
from dataclasses import dataclass, field, replace
from typing import Any
from uuid import UUID

from django.http import HttpResponse
from django.shortcuts import render

from sandboxes.access import access_session
from sandboxes.api.fields import Path
from sandboxes.models import Session
from sandboxes.pages.frame import Panel, panel
from snapshots.api.comparison_serializers import TreeQuery
from snapshots.api.comparisons import asked_range
from snapshots.comparing import review
from snapshots.comparing.points import Range, last_chosen
from snapshots.pages.comparison_links import Links
from snapshots.pages.diffs import PlaceQuery, part
from tenants.access import PageRequest
from tenants.errors import SpaceError
from tenants.pages.replies import page
from tenants.rights import Right

FILES_PER_PAGE = {"full": 200, "panel": 50, "inline": 20}
_DEEPEST_BRANCH = 12


class _ListQuery(PlaceQuery, TreeQuery):
    after = Path(required=False)


@dataclass(frozen=True)
class Card:
    listed: review.Listed
    # The same for as long as it shows the same, so that a refresh can leave it in place.
    id: str
    url: str

    @property
    def name(self) -> str:
        return posixpath.basename(self.listed.change.path)


@dataclass
class Branch:
    name: str
    branches: dict[str, "Branch"] = field(default_factory=dict)
    cards: list[Card] = field(default_factory=list)

    @property
    def folders(self) -> list["Branch"]:
        """A template that asked for `branches.values` would get a folder of that name."""
        return list(self.branches.values())


@panel("changes")
def change_list(request: PageRequest, session: Session) -> Panel:
    since = None if request.GET.get("from") or request.GET.get("with") else last_chosen(session)
    return "snapshots/changes.html", _listing(*_asked(request, session, "panel", since))


@part
def inline(request: PageRequest, session: Session) -> Panel:
    return "diffs/inline_list.html", _listing(*_asked(request, session, "inline"))


@page("GET")
def compare(request: PageRequest, id: UUID) -> HttpResponse:
    session = access_session(request.member, id, need=Right.READ)
    links, fields = _asked(request, session, "full")
    try:
        context, status = _listing(links, fields), 200
        context["tree"] = _tree(context["cards"])
    except SpaceError as error:
        # Other moments can still be compared, such as two snapshots while the node is away.
        context, status = _frame(links) | {"error": error}, error.status
    return render(request, "diffs/compare.html", context, status=status)


def _asked(
    request: PageRequest, session: Session, place: str, since: str | None = None
) -> tuple[Links, dict[str, Any]]:
    span, fields = asked_range(request, session, _ListQuery, since)
    return Links(session, span, place, fields["view"], fields.get("path")), fields


def _frame(links: Links) -> dict[str, Any]:
    span = links.span
    swapped = Links(span.new.session, Range(span.new, span.old), links.place, links.view, links.path)
    return {
        "session": links.session,
        "span": span,
        "path": links.path,
        "view": links.view,
        "in_panel": links.place != "full",
        "urls": {
            "pick_from": links.part("pick", end="from", pin=""),
            "pick_to": links.part("pick", end="to", pin=""),
            "swapped": swapped.page(),
            "all_files": links.page(path=None),
            "from_creation": links.page(**{"from": "creation"}),
            "full": links.page(place="full"),
            "split": links.page(view="split"),
            "unified": links.page(view="unified"),
        },
    }


def _listing(links: Links, fields: dict[str, Any]) -> dict[str, Any]:
    comparison, pin = links.span.compare()
    links = replace(links, pin=pin)
    after, fold = fields.get("after"), fields["fold"]
    found = review.list_files(
        comparison, path=links.path, after=after, limit=FILES_PER_PAGE[links.place], fold=fold
    )
    # Counting what is folded can take seconds, so the page only learns whether there is any.
    folded = fold and bool(found.files or review.list_folds(comparison, path=links.path, steps_left=0).folds)
    unfolded = None if fold else "false"
    context = _frame(links)
    context["urls"] |= {
        "folded": folded and links.part("folded"),
        "commands": links.span.old.session == links.span.new.session and links.part("commands"),
        "patch": links.part("patch"),
    }
    return context | {
        "cards": [_card(links, listed) for listed in sorted(found.files, key=_folders_first)],
        "added": sum(listed.added or 0 for listed in found.files),
        "removed": sum(listed.removed or 0 for listed in found.files),
        "first_page": after and links.page(fold=unfolded),
        "next_page": found.more and links.page(fold=unfolded, after=found.files[-1].change.path),
    }


def _folders_first(listed: review.Listed) -> list[tuple[bool, str]]:
    *folders, name = listed.change.path.split("/")
    return [*((False, folder) for folder in folders), (True, name)]


def _card(links: Links, listed: review.Listed) -> Card:
    change = listed.change
    sides = [node and (node.entry.data, node.entry.mode) for node in (change.old_node, change.new_node)]
    identity = hashlib.sha256(ascii((change.path, change.old_path, sides, links.ends)).encode()).hexdigest()
    url = links.part("file", path=change.path, old_path=change.old_path)
    return Card(listed, f"file-{identity[:16]}", url)


def _tree(cards: list[Card]) -> Branch:
    """A folder that holds only another shares its row."""
    folders = [posixpath.dirname(card.listed.change.path) for card in cards]
    top = posixpath.commonpath(folders) if folders else "/"
    root = Branch(top)
    for card, folder in zip(cards, folders, strict=True):
        branch = root
        for name in filter(None, folder[len(top) :].split("/", _DEEPEST_BRANCH)):
            branch = branch.branches.setdefault(name, Branch(name))
        branch.cards.append(card)
    waiting = list(root.branches.values())
    for branch in waiting:
        while len(branch.branches) == 1 and not branch.cards:
            (only,) = branch.branches.values()
            branch.name, branch.branches, branch.cards = (
                f"{branch.name}/{only.name}",
                only.branches,
                only.cards,
            )
        waiting += branch.branches.values()
    return root
