"""Which commands made the changes in a range."""

from dataclasses import dataclass, field

from sandboxes import autosave
from snapshots.comparing.points import NOW, Range
from snapshots.models import CommandRecord

MOST_AUTHORS = 50
_MOST_SNAPSHOTS = 20_000


@dataclass(frozen=True)
class Authors:
    # Oldest first.
    commands: list[CommandRecord] = field(default_factory=list)
    # These are only the latest.
    more: bool = False


def authors_of(span: Range) -> Authors:
    """Follows the later end's ancestors, so what a rewind undid has no part. Two sessions have none."""
    early, late = sorted((span.old, span.new), key=lambda point: point.time)
    session = late.session
    if early.session != session:
        return Authors()
    if late.name == NOW:
        autosave.catch_up(session)
        session.refresh_from_db(fields=["head"])
    rows = session.snapshots.filter(created_at__gt=early.time, created_at__lte=late.time)
    newest = rows.order_by("-created_at").values_list("pk", "parent", "authors")[:_MOST_SNAPSHOTS]
    wanted = late.snapshot.pk if late.snapshot else session.head
    ids: dict[str, None] = {}
    for pk, parent, authors in newest.iterator(200):
        if pk == wanted:
            wanted = parent
            ids.update(dict.fromkeys(authors))
            if len(ids) > MOST_AUTHORS:
                break
    records = session.command_records.filter(command_id__in=list(ids)[:MOST_AUTHORS])
    return Authors(list(records.order_by("started_at")), more=len(ids) > MOST_AUTHORS)
