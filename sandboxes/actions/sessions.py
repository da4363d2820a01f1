"""Create, change, pause, resume and delete."""

from contextlib import suppress
from types import EllipsisType
from typing import Any
from uuid import uuid4

from django.db import transaction
from django.dispatch import Signal
from django.utils import timezone

from sandboxes import admission, events, lifecycle, links, orders, settling, templates, vaults
from sandboxes.actions.defaults import defaults_of
from sandboxes.failures import foreign_memory
from sandboxes.fleet import offers, placement
from sandboxes.models import ASLEEP, DoomedVault, EventKind, PauseReason, Session, State, Template
from space_runtime.wire import WireError
from tenants import audit, keys
from tenants.coordination import scope, turns
from tenants.errors import Conflict, SpaceError
from tenants.models import Member
from tenants.rights import Right

# Deleting waits this long for another change, and as long for the node, then goes on without them.
_DELETE_PATIENCE_SECONDS = 15

# Sent with `session` inside the transaction that deletes it.
session_deleted = Signal()


def create_session(
    member: Member,
    *,
    name: str = "",
    template: str | Template | None = None,
    wait_for_template: bool = True,
    backend: str | None = None,
    minimum_isolation: str | None = None,
    env: dict[str, str] | None = None,
    labels: dict[str, str] | None = None,
    node_labels: dict[str, str] | None = None,
    limits: dict[str, Any] | None = None,
    idle_timeout: int | EllipsisType | None = ...,
    one_off: bool = False,
    snapshot_interval: int | None = None,
    record_terminals: bool = True,
    credentials: list[str] | None = None,
    egress: dict[str, Any] | None = None,
    builds: Template | None = None,
) -> Session:
    """Takes the fields of `NewSessionSerializer`. A session that does not start is not kept."""
    member.require(Right.WORK)
    if isinstance(template, str):
        template = templates.ready_template(
            member, template, wait=templates.WAIT_SECONDS if wait_for_template else 0
        )
    lifecycle.refuse_during_shutdown()
    placement.require_a_node()
    route = offers.route(
        member.tenant,
        backend=backend,
        minimum_isolation=minimum_isolation,
        labels=node_labels,
        preferred=template.saved_on if template and template.has_memory else None,
    )
    identity, defaults = uuid4(), defaults_of(member.tenant)
    session = Session(
        id=identity,
        tenant=member.tenant,
        created_by=member,
        name=name or f"session-{identity.hex[:6]}",
        labels=labels or {},
        backend=route.backend,
        level=route.level,
        template_address=placement.base_template(),
        limits=defaults.limits | (limits or {}),
        idle_timeout=defaults.idle_timeout if idle_timeout is ... else idle_timeout,
        one_off=one_off,
        snapshot_interval=snapshot_interval,
        record_terminals=record_terminals,
        wrapped_key=keys.wrap(member.tenant, keys.new_key()) if one_off else None,
        node_labels=node_labels or {},
        throwaway=builds is not None,
        own_rules_only=bool(egress and egress.get("only")),
    )
    session.set_env(env or {})
    # The turn comes first, or the reconciler would take the new row for one that was cut short.
    with turns.turn(session.pk, 0):
        try:
            if template:
                templates.apply(template, session)
            with transaction.atomic():
                lifecycle.add(session, member, credentials=credentials, egress=egress)
                events.record(session, EventKind.CREATED, f"It was created on the {route.backend} backend.")
                if session.has_memory and not session.wakes_with_memory:
                    why = foreign_memory("template", session.saved_on, session.backend)
                    events.record(session, EventKind.PROCESSES_LOST, why)
                if builds:
                    Template.objects.filter(pk=builds.pk).update(builder=session)
        except SpaceError:
            if one_off:
                vaults.destroy_one_off(session.pk)
            raise
        try:
            with lifecycle.exclusively(session):
                lifecycle.finish_start(session)
        except SpaceError:
            delete_session(session)
            raise
    return session


def update_session(session: Session, **changes: Any) -> None:
    """Takes the fields of `SessionChangesSerializer`. Limits that aren't named stay as they are."""
    with lifecycle.exclusively(session):
        if "limits" in changes:
            changes["limits"] = session.limits | changes["limits"]
            changed = {name for name, value in changes["limits"].items() if value != session.limits[name]}
            if changed - {"run_seconds"} and (session.state != State.PAUSED or session.held):
                raise Conflict(
                    "limits: Only run_seconds can change while the session has a sandbox. "
                    "The others can change while it is paused and not held.",
                    field="limits",
                )
            admission.admit_limits(session, changes["limits"])
        if changes.get("record_terminals") and not session.record_terminals:
            changes["recording_since"] = timezone.now()
        if changes:
            with transaction.atomic():
                lifecycle.change(session, **changes)
                audit.record(session.tenant, "session.changed", session, **changes)


def pause_session(session: Session, *, memory: bool = True) -> None:
    with lifecycle.exclusively(session):
        settling.settle_unless_paused(session)
        if session.state == State.PAUSED and not memory and (session.wakes_with_memory or session.held):
            lifecycle.resume(session)
        if session.state == State.RUNNING:
            lifecycle.pause(session, PauseReason.REQUESTED, memory=memory)
        elif session.pause_reason in ASLEEP:
            lifecycle.change(session, pause_reason=PauseReason.REQUESTED)  # So no share link wakes it.


def resume_session(session: Session) -> None:
    with lifecycle.exclusively(session):
        settling.settle_unless_paused(session)
        if session.state == State.PAUSED:
            lifecycle.resume(session)


def delete_session(session: Session) -> None:
    """Works while its node is away: the reconciler releases a sandbox that has no row."""
    with turns.turn(session.pk, _DELETE_PATIENCE_SECONDS) as alone, scope.within(session.tenant_id):
        with transaction.atomic():
            row = Session.objects.select_for_update().filter(pk=session.pk).first()
            if row is None:
                return
            remains = DoomedVault(session_id=row.pk, node_id=row.node_id, epoch=row.epoch)
            if row.one_off:
                remains.save()
            audit.record(row.tenant_id, "session.deleted", row)
            session_deleted.send(Session, session=row)
            row.delete()
        released = False
        if links.find(remains.node_id):
            with suppress(WireError):
                orders.release(remains.node_id, session.pk, remains.epoch, _DELETE_PATIENCE_SECONDS)
                released = True
        if row.one_off:
            vaults.destroy_one_off(session.pk)
            # Otherwise the node may still write to the vault, and the reconciler destroys it again.
            if released and alone:
                remains.delete()
