"""Snapshots that outlive their sandbox."""

from django.db import transaction

from builds.actions.templates import keep_snapshot, require_room
from e2b_api.models import KeptSnapshot
from sandboxes.models import Session
from snapshots.actions.snapshots import take_snapshot
from tenants.models import Member


def create_snapshot(member: Member, session: Session, name: str, *, memory: bool) -> KeptSnapshot:
    """It is on the session's timeline too."""
    require_room(member)
    snapshot = take_snapshot(session, name=name, memory=memory)
    with transaction.atomic():
        return KeptSnapshot.objects.create(
            template=keep_snapshot(member, snapshot, f"snapshot-{snapshot.pk.hex[:12]}"),
            sandbox_id=session.pk,
            name=name,
            backend=session.backend,
            limits=session.limits,
            sealed_env=session.sealed_env,
        )
