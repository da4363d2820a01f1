"""A session's family: where it was forked from, and all that was forked from there."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime
from uuid import UUID

from django.db.models import OuterRef, Subquery

from sandboxes.models import Session
from snapshots.models import Snapshot

MAX_FAMILY = 500
MAX_GENERATIONS = 100


@dataclass(frozen=True)
class Relative:
    id: UUID
    name: str
    state: str
    created_at: datetime
    parent_session: UUID | None
    parent: UUID | None
    # When the snapshot that it was forked from was taken, if that is still listed.
    forked_at: datetime | None
    depth: int


@dataclass(frozen=True)
class Family:
    """Depth first, from its root."""

    members: list[Relative]
    truncated: bool


def fork_tree(session: Session) -> Family:
    """Two queries for each generation. The way from the root to `session` is always in it."""
    origin = Snapshot.objects.filter(pk=OuterRef("parent")).values("created_at")
    rows = Session.objects.filter(tenant_id=session.tenant_id).annotate(forked_at=Subquery(origin))
    fields = rows.order_by("created_at").values(*Relative.__match_args__[:-1])
    line = list(fields.filter(pk=session.pk))
    while line and line[-1]["parent_session"] and len(line) < MAX_GENERATIONS:
        if not (parent := fields.filter(pk=line[-1]["parent_session"]).first()):
            break
        line.append(parent)
    found, generation = {row["id"]: row for row in line}, line
    truncated = False
    for _ in range(MAX_GENERATIONS):
        room = MAX_FAMILY - len(found)
        children = fields.filter(parent_session__in=[row["id"] for row in generation])
        generation = list(children.exclude(pk__in=[row["id"] for row in line])[: room + 1])
        found |= {row["id"]: row for row in generation[:room]}
        if (truncated := len(generation) > room) or not generation:
            break
    forks = defaultdict(list)
    for row in sorted(found.values(), key=lambda row: row["created_at"], reverse=True):
        forks[row["parent_session"]].append(row)
    members, waiting = [], [(root, 0) for root in line[-1:]]
    while waiting:
        row, depth = waiting.pop()
        members.append(Relative(**row, depth=depth))
        waiting += [(fork, depth + 1) for fork in forks[row["id"]]]
    return Family(members, truncated or bool(generation) or bool(line and line[-1]["parent_session"]))
