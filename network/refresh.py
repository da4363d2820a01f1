"""Carries a change to the gateways, and returns only when none can still go by what held before."""

import logging
import time
from collections import defaultdict
from collections.abc import Iterable
from typing import Any
from uuid import UUID

from django.conf import settings
from django.db import connection

from network.limits import POLICY_SECONDS
from sandboxes import lifecycle, links
from sandboxes.fleet import leases
from sandboxes.models import AWAKE, Session
from space_runtime.wire import WireError

log = logging.getLogger(__name__)

_SESSIONS_PER_CALL = 2000
_LEAST_PATIENCE_SECONDS = 5
_RETRY_SECONDS = 0.25

# By node, when the last policy or secret that it was given runs out.
_leased_until: dict[UUID, float] = {}


def note_lease(node_id: UUID) -> None:
    """Call it before reading what the node is to be given."""
    _leased_until[node_id] = time.monotonic() + POLICY_SECONDS


def refresh_gateways(tenant_id: UUID, session_ids: Iterable[UUID | str] | None, **_: Any) -> None:
    """Receives `policy_changed`. A paused session is given its policy anew when it wakes."""
    awake = Session.objects.filter(AWAKE, tenant_id=tenant_id)
    wanted = None if session_ids is None else set(map(str, session_ids))
    by_node = defaultdict(list)
    for node_id, session_id in awake.values_list("node_id", "pk"):
        if wanted is None or str(session_id) in wanted:
            by_node[node_id].append(str(session_id))
    deadlines = dict(_leased_until)
    if settings.SPACE_FLEET:  # Another portal may have answered a node a moment ago.
        deadlines = dict.fromkeys(by_node, time.monotonic() + POLICY_SECONDS)
    for node_id in leases.lapsed().filter(pk__in=by_node).values_list("pk", flat=True):
        deadlines[node_id] = 0  # Its gateways are closed.
    for node_id, sessions in by_node.items():
        for start in range(0, len(sessions), _SESSIONS_PER_CALL):
            _reach(node_id, sessions[start : start + _SESSIONS_PER_CALL], deadlines.get(node_id, 0))


def _reach(node_id: UUID, sessions: list[str], deadline: float) -> None:
    """A node that doesn't confirm is waited out: at the deadline, all that it had has run out."""
    while True:
        if links.find(node_id):
            if connection.in_atomic_block:
                raise RuntimeError("The node would ask for a policy that is not committed yet.")
            patience = max(deadline - time.monotonic(), _LEAST_PATIENCE_SECONDS)
            try:
                links.order(node_id, "gateway.refresh", seconds=patience, sessions=sessions)
                return
            except WireError as error:
                log.debug("Node %s did not confirm a change of policy: %s", node_id, error.message)
        if time.monotonic() >= deadline or lifecycle.shutting_down.wait(_RETRY_SECONDS):
            return
