"""What becomes of a tenant's sessions when its key goes and when it comes back (docs/encryption.md)."""

import logging
from collections import defaultdict
from contextlib import suppress
from functools import partial
from typing import Any
from uuid import UUID

from django.db.models import Q, QuerySet

from sandboxes import events, lifecycle, links, orders, signals, vaults
from sandboxes.fleet.placement import NO_ROOM
from sandboxes.lanes import Lanes
from sandboxes.models import AWAKE, EventKind, PauseReason, Session, State
from space_runtime.wire import Message, WireError
from tenants import keys
from tenants.errors import SpaceError
from tenants.models import Tenant
from tenants.prepared import prepared

log = logging.getLogger(__name__)

_TELL_SECONDS = 5
_LEASES_A_CALL = 200

_lanes = Lanes("change of key", 4)
_telling = Lanes("renewal of key leases", 1)
_withdrawn: set[UUID] = set()
# Their nodes must hear of it if they no longer need a lease.
_leased: set[UUID] = set()


@prepared
def _with_leases() -> QuerySet[Tenant]:
    return Tenant.objects.filter(Q(has_own_key=True) | Q(key_revoked_at__isnull=False), deleted_at=None)


@prepared
def _paused_for_a_key() -> QuerySet[Session, Any]:
    return Session.objects.filter(state=State.PAUSED, pause_reason=PauseReason.KEY).values_list("pk")[:1]


def tend() -> None:
    tenants = [tenant for tenant in _with_leases() if keys.is_known(tenant)]
    if tenants or _leased:
        _tell_nodes(tenants)
    withdrawn = {tenant.pk for tenant in tenants if not keys.usable(tenant)}
    for tenant_id in withdrawn:
        vaults.forget(tenant_id)
    for tenant_id in withdrawn - _withdrawn:
        # Gateways forget the secrets that they hold.
        changed = partial(signals.policy_changed.send, Session, tenant_id=tenant_id, session_ids=None)
        _lanes.soon(tenant_id, tenant_id, changed)
    _withdrawn.intersection_update(withdrawn)
    _withdrawn.update(withdrawn)
    _resume_due()


def _tell_nodes(tenants: list[Tenant]) -> None:
    concerned = Session.objects.filter(Q(tenant__in=tenants) | Q(pk__in=[*_leased]), tenant__deleted_at=None)
    awake = list(concerned.filter(AWAKE, node__in=links.own_nodes()).select_related("tenant"))
    _leased.intersection_update([session.pk for session in awake])
    by_node: defaultdict[UUID, list[Session]] = defaultdict(list)
    for session in awake:
        by_node[session.node_id].append(session)
    for node_id, sessions in by_node.items():
        _telling.soon(node_id, node_id, partial(_tell_node, node_id, sessions))


def _tell_node(node_id: UUID, sessions: list[Session]) -> None:
    with suppress(WireError):
        for start in range(0, len(sessions), _LEASES_A_CALL):
            told = {each.pk: _renewal(each) for each in sessions[start : start + _LEASES_A_CALL]}
            _leased.update([pk for pk, vault in told.items() if vault["lease"]])
            table = {str(pk): vault for pk, vault in told.items()}
            links.order(node_id, "node.leases", seconds=_TELL_SECONDS, vaults=table)
            _leased.difference_update([pk for pk, vault in told.items() if not vault["lease"]])


def _renewal(session: Session) -> Message:
    with keys.saving(), suppress(keys.KeyUnavailable):
        return vaults.for_node(session)
    return {"name": None, "key": None, "lease": vaults.lease_terms(session.tenant)}


def stop(session: Session) -> None:
    """With its turn, while its tenant's key is out of use. After the lease, its node does the rest."""
    status = orders.status(session)
    ours = status is not None and status["epoch"] == session.epoch
    if session.state == State.PAUSED:
        if session.held and not keys.forfeits_unsaved_work(session.tenant):
            return
        if session.held:
            why = (
                "The tenant's key went out of use, and its processes could not be saved. Its files are saved."
            )
            lifecycle.let_go(session, why)
        elif status:
            orders.release(session.node_id, session.pk, status["epoch"])
    elif ours:
        with keys.saving():
            if not keys.usable(session.tenant):
                return
            if session.state == State.RUNNING and keys.forfeits_unsaved_work(session.tenant):
                _save_files(session)
            asked = session.state == State.PAUSING and session.pause_reason == PauseReason.REQUESTED
            lifecycle.pause(session, PauseReason.REQUESTED if asked else PauseReason.KEY)
        stop(session)
    elif session.state == State.STARTING:
        if not lifecycle.take_receipt(session):
            lifecycle.change(session, state=State.PAUSED, pause_reason=PauseReason.KEY, held=False)
    else:
        lifecycle.give_up(session)


def _save_files(session: Session) -> None:
    """First and apart, since saving memory may outlast the lease."""
    with suppress(WireError):
        lifecycle.record_saved(session, orders.snapshot(session, memory=False), "rolling")


def _resume_due() -> None:
    if not links.own_nodes() or not _paused_for_a_key():
        return
    waiting = Session.objects.filter(state=State.PAUSED, pause_reason=PauseReason.KEY)
    for session in waiting.exclude(tenant__in=_withdrawn).select_related("tenant"):
        if keys.is_known(session.tenant) and keys.usable(session.tenant):
            _lanes.soon(session.tenant_id, session.pk, partial(_resume, session))


def _resume(session: Session) -> None:
    try:
        with lifecycle.exclusively(session):
            if (session.state, session.pause_reason) != (State.PAUSED, PauseReason.KEY):
                return
            try:
                lifecycle.resume(session)
            except SpaceError as error:
                passing = isinstance(error, keys.KeyUnavailable) or error.code in (NO_ROOM, links.NODE_AWAY)
                if not passing and not lifecycle.shutting_down.is_set():
                    lifecycle.change(session, pause_reason=PauseReason.START_FAILED)
                    events.record(session, EventKind.FAILED, f"It could not be resumed. {error.message}")
    except SpaceError as error:
        log.warning("Session %s did not come back with its key: %s", session.pk, error.message)
