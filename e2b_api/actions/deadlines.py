"""Killing or pausing the sandboxes whose time is up."""

import logging
from datetime import datetime
from functools import partial
from uuid import UUID

from django.db.models import QuerySet
from django.utils import timezone

from e2b_api.actions.sandboxes import set_deadline
from e2b_api.models import AtDeadline, Sandbox
from sandboxes import lifecycle
from sandboxes.actions.sessions import delete_session, pause_session
from sandboxes.backoff import Backoff
from sandboxes.lanes import Lanes
from tenants.coordination import scope, turns
from tenants.prepared import prepared

log = logging.getLogger(__name__)

# A pause that fails, say for a full disk, would otherwise freeze its sandbox at every look.
_REST_SECONDS = 30

_lanes = Lanes("deadline", 4)
_failures = Backoff(_REST_SECONDS)


@prepared
def overdue(now: datetime) -> QuerySet[Sandbox, tuple[UUID, str, UUID]]:
    return Sandbox.objects.filter(deadline__lte=now).values_list("pk", "at_deadline", "session__node")


def end_overdue() -> None:
    """Returns at once."""
    for pk, way, node_id in overdue(timezone.now()):
        if not _failures.resting(pk):
            # Killing is quick, and must not queue behind pauses.
            _lanes.soon((node_id, way == AtDeadline.KILL), pk, partial(_try_to_end, pk))


def _try_to_end(pk: UUID) -> None:
    try:
        with turns.turn(pk, 1) as taken:
            sandbox = Sandbox.objects.select_related("session__tenant").filter(pk=pk).first()
            if taken and sandbox and sandbox.overdue and not _failures.resting(pk):
                lifecycle.refuse_during_shutdown()
                with scope.within(sandbox.session.tenant_id):
                    _end(sandbox)
    except Exception as error:
        if not lifecycle.shutting_down.is_set():
            log.error("Session %s could not be ended at its deadline: %r", pk, error)
        _failures.failed(pk, _REST_SECONDS)


def _end(sandbox: Sandbox) -> None:
    """As in E2B, a paused one is kept, whoever paused it."""
    if sandbox.paused:
        set_deadline(sandbox, None)
    elif sandbox.at_deadline == AtDeadline.KILL:
        delete_session(sandbox.session)
    else:
        pause_session(sandbox.session, memory=sandbox.at_deadline == AtDeadline.PAUSE)
        set_deadline(sandbox, None)
