"""A sandbox's life. All that it adds to a session's is a deadline."""

from datetime import datetime, timedelta
from typing import Any

from django.db import transaction
from django.utils import timezone

from builds.actions.templates import DATA
from e2b_api.access import find_snapshot
from e2b_api.actions import network
from e2b_api.limits import TEMPLATE_WAIT_SECONDS
from e2b_api.models import KeptSnapshot, Sandbox, Ticket
from sandboxes import lifecycle, templates
from sandboxes.actions.sessions import create_session, delete_session, pause_session, resume_session
from sandboxes.failures import deleted_meanwhile
from sandboxes.fleet import offers
from sandboxes.models import Session, State, Template
from snapshots.actions import branches
from tenants import audit
from tenants.errors import Conflict, Invalid, NotFound, SpaceError, Unavailable
from tenants.models import Member

_ALIASES = {"code-interpreter-v1": DATA, "code-interpreter": DATA}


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
    if not names_a_template(member, template_id) and (kept := find_snapshot(member, template_id)):
        start = {
            "template": kept.template,
            "backend": _backend_for(member, kept),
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


def _backend_for(member: Member, kept: KeptSnapshot) -> str | None:
    """E2B's API can't say that processes were lost, so only a snapshot of files goes to a stronger one."""
    own = [each for each in offers.offered_to(member.tenant) if each.name == kept.backend]
    if not own or any(each.allowed for each in own):
        return kept.backend
    if kept.template.has_memory:
        raise Conflict(
            f"The snapshot's memory loads only on {kept.backend}, which is below the tenant's minimum "
            f"isolation. To get its files, create a sandbox from the template {kept.template}.",
            code=offers.BELOW_MINIMUM,
        )
    return None


def names_a_template(member: Member, name: str) -> bool:
    name = name.strip().lower()
    return name in _ALIASES or name in templates.usable_names(member)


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


def set_deadline(sandbox: Sandbox, deadline: datetime | None) -> None:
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
        set_deadline(sandbox, _after(seconds))


def connect(sandbox: Sandbox, seconds: int) -> None:
    """Wakes it, and never shortens its life."""
    with lifecycle.exclusively(sandbox.session):
        sandbox.refresh_from_db(fields=["deadline"])
        resume_session(sandbox.session)
        if sandbox.deadline is None or sandbox.deadline < _after(seconds):
            set_deadline(sandbox, _after(seconds))


def pause(sandbox: Sandbox, *, memory: bool) -> None:
    with lifecycle.exclusively(sandbox.session):
        sandbox.refresh_from_db(fields=["deadline"])
        if not (already := sandbox.paused):
            pause_session(sandbox.session, memory=memory)
        if sandbox.deadline:
            set_deadline(sandbox, None)
        if already:
            raise Conflict("The sandbox is already paused.")


def fork(member: Member, sandbox: Sandbox, *, count: int, seconds: int) -> list[Sandbox | SpaceError]:
    life = {name: getattr(sandbox, name) for name in ("template_id", "at_deadline", "auto_resume")}
    outcomes: list[Sandbox | SpaceError] = []
    for each in branches.fork(member, sandbox.session, count=count):
        try:
            if each.state != State.RUNNING:
                raise Unavailable("The fork could not be started.")
            outcomes.append(_adopt(each, seconds=seconds, **life))
        except SpaceError as error:
            delete_session(each)
            outcomes.append(error)
    return outcomes
