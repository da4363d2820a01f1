"""Snapshots that outlive their sandbox."""

from django.db import transaction

from builds.actions.templates import delete_template, keep_snapshot, require_room
from e2b_api.access import visible_snapshots
from e2b_api.actions.sandboxes import names_a_template
from e2b_api.models import KeptSnapshot
from sandboxes.models import Session, State
from snapshots.actions.snapshots import take_snapshot
from tenants.errors import Conflict
from tenants.models import Member


def create_snapshot(member: Member, session: Session, name: str, *, memory: bool) -> KeptSnapshot:
    """It is on the session's timeline too. As in E2B, it replaces an earlier one of its name."""
    if name and names_a_template(member, name):
        raise Conflict("name: A template has that name.")
    require_room(member)
    if not memory and session.state == State.PAUSED and session.has_memory:
        raise Conflict("A paused sandbox's snapshot has its memory. Connect to it first.")
    snapshot = take_snapshot(session, name=name, memory=memory)
    with transaction.atomic():
        for earlier in visible_snapshots(member).filter(name=name) if name else ():
            delete_template(earlier.template)
        return KeptSnapshot.objects.create(
            template=keep_snapshot(member, snapshot, f"snapshot-{snapshot.pk.hex[:12]}"),
            sandbox_id=session.pk,
            name=name,
            backend=session.backend,
            limits=session.limits,
            sealed_env=session.sealed_env,
        )
