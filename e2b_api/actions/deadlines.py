"""Killing or pausing the sandboxes whose time is up."""

import logging
import math
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from uuid import UUID

from django.utils import timezone

from e2b_api.actions.sandboxes import set_deadline
from e2b_api.models import AtDeadline, Sandbox
from sandboxes import lifecycle
from sandboxes.actions.sessions import delete_session, pause_session
from sandboxes.threads import tidily
from tenants.coordination import turns

log = logging.getLogger(__name__)

# A pause that fails, say for a full disk, would otherwise freeze its sandbox at every look.
_REST_SECONDS = 30

_killers, _pausers = (ThreadPoolExecutor(4, thread_name_prefix=name) for name in ("killing", "pausing"))
_busy_until: dict[UUID, float] = {}
_lock = threading.Lock()


def end_overdue() -> None:
    """Returns at once."""
    due = list(Sandbox.objects.filter(deadline__lte=timezone.now()).values_list("pk", "at_deadline"))
    with _lock:
        for pk in [pk for pk, until in _busy_until.items() if until <= time.monotonic()]:
            del _busy_until[pk]
        for pk, way in due:
            if pk not in _busy_until:
                _busy_until[pk] = math.inf
                (_killers if way == AtDeadline.KILL else _pausers).submit(tidily, partial(_try_to_end, pk))


def _try_to_end(pk: UUID) -> None:
    rest = 0
    try:
        with turns.turn(pk, 1) as taken:
            sandbox = Sandbox.objects.select_related("session__tenant").filter(pk=pk).first()
            if taken and sandbox and sandbox.overdue and not lifecycle.shutting_down.is_set():
                _end(sandbox)
    except Exception as error:
        log.error("Session %s could not be ended at its deadline: %r", pk, error)
        rest = _REST_SECONDS
    finally:
        with _lock:
            _busy_until[pk] = time.monotonic() + rest


def _end(sandbox: Sandbox) -> None:
    """As in E2B, a paused one is kept, whoever paused it."""
    if sandbox.paused:
        set_deadline(sandbox, None)
    elif sandbox.at_deadline == AtDeadline.KILL:
        delete_session(sandbox.session)
    else:
        pause_session(sandbox.session, memory=sandbox.at_deadline == AtDeadline.PAUSE)
        set_deadline(sandbox, None)
