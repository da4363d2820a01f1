"""Keeps, as a branch of the timeline, the unsaved files that a lost node has when it comes back."""

from dataclasses import replace

from django.db import transaction

from sandboxes import events, lifecycle, orders
from sandboxes.models import EventKind, Session, Stray
from space_runtime.wire import WireError
from tenants import keys
from tenants.coordination import scope, turns
from tenants.models import MAX_NAME_LENGTH

_TURN_SECONDS = 30


def rescue(stray: Stray) -> None:
    """The session runs on elsewhere meanwhile. Nothing of the stray ever becomes its state by itself."""
    session = stray.session
    if not keys.usable(session.tenant) and not keys.forfeits_unsaved_work(session.tenant):
        return
    with scope.within(session.tenant_id):
        if keys.usable(session.tenant) and (saved := _save(stray)):
            with turns.alone(session.pk, _TURN_SECONDS), transaction.atomic():
                if Stray.objects.filter(pk=stray.pk).delete()[0] and saved.tree != stray.tree:
                    _list(stray, saved)
        else:
            stray.delete()
    orders.release(stray.node_id, session.pk, stray.epoch)


def _save(stray: Stray) -> orders.Saved | None:
    as_it_was = Session.objects.select_related("tenant").get(pk=stray.session_id)
    as_it_was.node, as_it_was.epoch = stray.node, stray.epoch
    try:
        return orders.save_files(as_it_was)
    except WireError as error:
        if error.code not in ("unknown_session", "stale_epoch"):
            raise
    return orders.receipt(as_it_was)


def _list(stray: Stray, saved: orders.Saved) -> None:
    session, name = stray.session, f"Unsaved files from node {stray.node}"[:MAX_NAME_LENGTH]
    parent = stray.head if stray.head and session.snapshots.filter(pk=stray.head).exists() else None
    # Dated so that it lies on the stretch of the timeline that the loss left behind.
    dated = replace(saved, authors=[], ordered_at=stray.given_up_at)
    lifecycle.record_branch(session, dated, "rescue", name, parent)
    message = f"Node “{stray.node}” came back. The files that it had not saved are in the snapshot “{name}”."
    events.record(session, EventKind.FILES_RESCUED, message, snapshot=saved.id)
