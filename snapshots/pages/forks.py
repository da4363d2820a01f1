"""A session's family of forks, of which two can be chosen to compare."""

from django.urls import reverse

from sandboxes.models import Session
from sandboxes.pages.frame import Panel, panel
from snapshots.actions import forks
from tenants.access import PageRequest
from tenants.pages import tags

_DEEPEST_INDENT = 6


@panel("forks")
def fork_tree(request: PageRequest, session: Session) -> Panel:
    tree = forks.fork_tree(session)
    wanted = request.GET.getlist("pick")
    picked = [str(member.id) for member in tree.members if str(member.id) in wanted]
    pair = len(picked) == 2
    return "snapshots/forks.html", {
        "tree": tree,
        "rows": [(each, min(each.depth, _DEEPEST_INDENT), str(each.id) in picked) for each in tree.members],
        "compare": pair
        and reverse("snapshots:compare", args=[picked[0]]) + tags.query(**{"with": picked[1]}),
    }
