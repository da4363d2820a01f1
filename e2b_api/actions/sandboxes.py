"""A sandbox's life. All that it adds to a session's is a deadline."""

import logging
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import datetime, timedelta
from functools import partial
from typing import Any
from uuid import UUID

from django.db import transaction
from django.utils import timezone

from builds.actions.templates import DATA
from e2b_api.access import find_snapshot
from e2b_api.actions import network
from e2b_api.limits import TEMPLATE_WAIT_SECONDS
from e2b_api.models import AtDeadline, Sandbox, Ticket
from sandboxes import lifecycle, links, templates
from sandboxes.actions.sessions import create_session, delete_session, pause_session, resume_session
from sandboxes.failures import deleted_meanwhile
from sandboxes.models import PauseReason, Session, State, Template
from sandboxes.threads import tidily
from snapshots.actions import branches
from tenants import audit
from tenants.errors import Conflict, Invalid, NotFound, SpaceError, Unavailable
from tenants.models import Member

log = logging.getLogger(__name__)

_ALIASES = {"code-interpreter-v1": DATA, "code-interpreter": DATA}

_enders = ThreadPoolExecutor(4, thread_name_prefix="deadline")
_ending: set[UUID] = set()
_ending_lock = threading.Lock()


def _after(seconds: int) -> datetime:
    return timezone.now() + timedelta(seconds=seconds)


def create_sandbox(
    member: Member,
    template_id: str,
    *,
    env: dict[str, str],
    labels: dict[str, str],
    limits: dict[str, Any],
    wish: network.Wish,
    **life: Any,
) -> Sandbox:
    """`life` has `seconds`, `at_deadline` and `auto_resume`."""
    network.check(member, wish)
    start: dict[str, Any]
    if kept := find_snapshot(member, template_id):
        start = {
            "template": kept.template,
            "backend": kept.backend,
            "env": kept.env() | env,
            "limits": kept.limits | limits,
        }
    else:
        start = {"template": _template(member, template_id), "env": env, "limits": limits}
    session = create_session(
        member, labels=labels, egress={"allow": wish.allow, "only": wish.closed}, **start
    )
    try:
        network.set_headers(member, session, wish)
        return _adopt(session, template_id=template_id, **life)
    except BaseException:
        delete_session(session)
        raise


def _template(member: Member, given: str) -> Template | None:
    try:
        return templates.ready_template(member, _ALIASES.get(given, given), wait=TEMPLATE_WAIT_SECONDS)
    except Invalid as error:
        raise NotFound(error.message) from None
    except Conflict as error:
        if error.code != "template_building":
            raise
        raise Unavailable(f"{error.message} Try again in a minute.", retry_after=1) from None


@transaction.atomic
def _adopt(session: Session, *, seconds: int, **fields: Any) -> Sandbox:
    if not Session.objects.filter(pk=session.pk).exists():
        raise deleted_meanwhile()
    return Sandbox.objects.create(session=session, deadline=_after(seconds), seconds=seconds, **fields)


@transaction.atomic
def ticket_of(member: Member, sandbox: Sandbox) -> Ticket:
    if not Sandbox.objects.filter(pk=sandbox.pk).exists():
        raise NotFound("The sandbox was not found.")
    return Ticket.objects.get_or_create(sandbox=sandbox, key=member.key)[0]


def _set_deadline(sandbox: Sandbox, deadline: datetime | None) -> None:
    with transaction.atomic():
        if not Sandbox.objects.filter(pk=sandbox.pk).update(deadline=deadline):
            raise NotFound("The sandbox was not found.")
        audit.record(sandbox.session.tenant_id, "session.changed", sandbox.session, deadline=deadline)
    sandbox.deadline = deadline


def set_timeout(sandbox: Sandbox, seconds: int) -> None:
    """From now, and perhaps sooner than before."""
    with lifecycle.exclusively(sandbox.session):
        if sandbox.paused:
            raise NotFound("The sandbox was not found running: it is paused.")
        _set_deadline(sandbox, _after(seconds))


def connect(sandbox: Sandbox, seconds: int) -> None:
    """Wakes it, and never shortens its life."""
    with lifecycle.exclusively(sandbox.session):
        sandbox.refresh_from_db(fields=["deadline"])
        resume_session(sandbox.session)
        if sandbox.deadline is None or sandbox.deadline < _after(seconds):
            _set_deadline(sandbox, _after(seconds))


def pause(sandbox: Sandbox, *, memory: bool) -> None:
    with lifecycle.exclusively(sandbox.session):
        sandbox.refresh_from_db(fields=["deadline"])
        if sandbox.paused:
            raise Conflict("The sandbox is already paused.")
        pause_session(sandbox.session, memory=memory)
        _set_deadline(sandbox, None)


def fork(member: Member, sandbox: Sandbox, *, count: int, seconds: int) -> list[Sandbox | SpaceError]:
    life = {name: getattr(sandbox, name) for name in ("template_id", "at_deadline", "auto_resume")}
    outcomes: list[Sandbox | SpaceError] = []
    for each in branches.fork(member, sandbox.session, count=count):
        if each.state == State.RUNNING:
            outcomes.append(_adopt(each, seconds=seconds, **life))
        else:
            delete_session(each)
            outcomes.append(Unavailable("The fork could not be started."))
    return outcomes


def end_overdue() -> None:
    """Returns at once, so that one slow pause holds up no other deadline."""
    for pk in Sandbox.objects.filter(deadline__lte=timezone.now()).values_list("pk", flat=True):
        with _ending_lock:
            if pk not in _ending:
                _ending.add(pk)
                _enders.submit(tidily, partial(_try_to_end, pk))


def _try_to_end(pk: UUID) -> None:
    try:
        # Whatever failed, such as a node that is away, is tried again at the next look.
        with suppress(SpaceError), links.turn(pk, 1) as taken:
            sandbox = Sandbox.objects.select_related("session__tenant").filter(pk=pk).first()
            if taken and sandbox and sandbox.overdue and not lifecycle.shutting_down.is_set():
                _end(sandbox)
    except Exception:
        log.exception("Session %s could not be ended at its deadline.", pk)
    finally:
        with _ending_lock:
            _ending.discard(pk)


def _end(sandbox: Sandbox) -> None:
    """Someone who paused it in the dashboard meant to keep it."""
    session = sandbox.session
    kept = session.state == State.PAUSED and session.pause_reason == PauseReason.REQUESTED
    if sandbox.at_deadline == AtDeadline.KILL and not kept:
        delete_session(session)
    else:
        pause_session(session, memory=sandbox.at_deadline != AtDeadline.PAUSE_FILES)
        _set_deadline(sandbox, None)
