"""The two ends of a comparison."""

import time
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from uuid import UUID

from django.core import signing
from django.utils import timezone

from sandboxes import vaults
from sandboxes.access import access_session, events_of
from sandboxes.models import EventKind, Session
from snapshots.access import access_snapshot, snapshots_of
from snapshots.actions.changes import Comparison, tree_now
from snapshots.models import CHOSEN, Snapshot
from space_runtime.store import GRACE_SECONDS
from tenants.models import Member
from tenants.rights import Right

CREATION, NOW = "creation", "now"
# A pin holds for one to two of these: less than the store keeps a tree that nothing lists.
_PIN_SECONDS = GRACE_SECONDS // 3


@dataclass(frozen=True)
class Point:
    session: Session
    # CREATION, NOW or the snapshot's id.
    name: str
    snapshot: Snapshot | None = None

    @property
    def time(self) -> datetime:
        if self.snapshot:
            return self.snapshot.created_at
        return timezone.now() if self.name == NOW else self.session.created_at


@dataclass(frozen=True)
class Range:
    old: Point
    new: Point

    def compare(self, pin: str = "") -> tuple[Comparison, str]:
        """Also gives a pin. With it, later calls see the same "now", and the node isn't asked again."""
        pins = pin.partition(",")[::2]
        (old, first), (new, second) = _tree(self.old, pins[0]), _tree(self.new, pins[1])
        sessions = self.old.session, self.new.session
        comparison = Comparison(vaults.files(sessions[0], old), vaults.files(sessions[1], new), sessions)
        return comparison, f"{first},{second}" if first or second else ""


def access_range(
    member: Member, session: Session, since: str | None, until: str | None, other: UUID | None
) -> Range:
    """From its creation to now; or with another session, from this one's present to that one's."""

    def point(owner: Session, name: str) -> Point:
        if name in (CREATION, NOW):
            return Point(owner, name)
        snapshot = access_snapshot(member, UUID(name), need=Right.READ)
        return Point(snapshot.session, name, snapshot)

    target = access_session(member, other, need=Right.READ) if other else session
    return Range(point(session, since or (NOW if other else CREATION)), point(target, until or NOW))


def last_chosen(session: Session) -> str:
    """The latest snapshot that someone took or named, leaving out those that the last rewind undid."""
    chosen = snapshots_of(session).filter(CHOSEN)
    latest = chosen.first()
    rewind = events_of(session).filter(kind=EventKind.REWOUND).first()
    if latest and rewind and rewind.snapshot and rewind.created_at > latest.created_at:
        target = snapshots_of(session).filter(pk=rewind.snapshot).first()
        latest = chosen.filter(created_at__lte=target.created_at).first() if target else latest
    return str(latest.pk) if latest else CREATION


def _tree(point: Point, pin: str) -> tuple[str | None, str]:
    if point.name != NOW:
        return point.snapshot.tree if point.snapshot else point.session.first_tree, ""
    period = int(time.time() // _PIN_SECONDS)
    current, previous = (
        signing.Signer(salt=f"present:{point.session.pk}:{each}") for each in (period, period - 1)
    )
    for signer in (current, previous):
        with suppress(signing.BadSignature):
            return signer.unsign(pin) or None, pin
    tree = tree_now(point.session)
    return tree, current.sign(tree or "")
