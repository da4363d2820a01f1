"""Starting, cancelling and reading a bisection."""

from collections.abc import Sequence
from dataclasses import dataclass
from uuid import UUID

from django.db import transaction
from django.dispatch import Signal
from django.utils import timezone

from sandboxes import admission, lifecycle
from sandboxes.actions.sessions import delete_session
from sandboxes.fleet import offers
from sandboxes.limits import COMMAND_SECONDS
from sandboxes.models import Session
from snapshots import command_text
from snapshots.models import Bisection, BisectionState, CommandRecord, Snapshot
from tenants import audit
from tenants.errors import Conflict, Invalid, RateLimited

MAX_RUNNING = 3
MAX_KEPT = 50
MAX_TIMEOUT_SECONDS = 6 * 3600

# Sent with `bisection` and `state` inside the transaction that ends it.
bisection_ended = Signal()


@dataclass(frozen=True)
class Outcome:
    """Each snapshot is None once it has expired or been deleted."""

    culprit: Snapshot | None
    # The latest snapshot that is known to be good.
    before: Snapshot | None
    commands: list[CommandRecord]


def start_bisection(
    session: Session,
    good: Snapshot,
    bad: Snapshot,
    *,
    command: str,
    cwd: str = "",
    timeout: float = COMMAND_SECONDS,
    with_env: bool = False,
    credentials: Sequence[str] = (),
) -> Bisection:
    """Returns at once. The session itself is neither woken nor changed."""
    if session.one_off:
        raise Conflict("A one-off session can't be forked, so it can't be bisected.", code="one_off")
    # Expiry takes the turn too, and leaves the session alone once this row is there.
    with lifecycle.exclusively(session):
        offers.require_allowed(session)
        line = _line(session, good, bad, by_files=not with_env)
        with transaction.atomic():
            running = Bisection.objects.filter(session__tenant=session.tenant, state=BisectionState.RUNNING)
            if running.count() >= MAX_RUNNING:
                raise RateLimited(
                    f"{MAX_RUNNING} bisections are running, which is the limit for a tenant. "
                    "Wait for one, or cancel one.",
                    code="bisection_limit",
                )
            admission.admit_new(session)
            ended = session.bisections.exclude(state=BisectionState.RUNNING).order_by("-created_at")
            session.bisections.filter(pk__in=list(ended.values_list("pk", flat=True)[MAX_KEPT:])).delete()
            audit.record(session.tenant, "bisection.started", session, good=good.pk, bad=bad.pk)
            return session.bisections.create(
                sealed_command=command_text.sealed(session.tenant, command),
                cwd=cwd,
                timeout=timeout,
                with_env=with_env,
                credentials=list(credentials),
                good=good.pk,
                bad=bad.pk,
                state=BisectionState.RUNNING,
                line=[str(each) for each in line],
                suspects=len(line) - 1,
            )


def _line(session: Session, good: Snapshot, bad: Snapshot, *, by_files: bool) -> list[UUID]:
    """From good to bad. `by_files` keeps only the first of a run of snapshots with the same files."""
    for field, end in (("good", good), ("bad", bad)):
        if end.session_id != session.pk:
            raise Invalid(f"{field}: That snapshot belongs to another session.", field=field)
    if good.pk == bad.pk:
        raise Invalid("bad: Choose two different snapshots.", field="bad")
    rows = {pk: (parent, tree) for pk, parent, tree in session.snapshots.values_list("pk", "parent", "tree")}
    line: list[tuple[UUID, str]] = []
    here: UUID | None = bad.pk
    while here and here in rows and not (line and line[-1][0] == good.pk):
        parent, tree = rows.pop(here)
        line.append((here, tree))
        here = parent
    if not line or line[-1][0] != good.pk:
        why = "is the later one" if good.created_at > bad.created_at else "is on a branch that a rewind left"
        raise Invalid(f"good: The bad snapshot must descend from the good one, which {why}.", field="good")
    line.reverse()
    kept = [pk for at, (pk, tree) in enumerate(line) if not (by_files and at and tree == line[at - 1][1])]
    if len(kept) == 1:
        raise Invalid(
            "bad: No file changed between these snapshots. To test what changed in memory, include "
            "the environment and memory (with_env).",
            field="bad",
        )
    return kept


def finish(bisection: Bisection, state: BisectionState, message: str, **outcome: object) -> None:
    """Does nothing if it has ended already. Its fork is then nobody's, and goes."""
    with transaction.atomic():
        if Bisection.objects.filter(pk=bisection.pk, state=BisectionState.RUNNING).update(
            state=state, message=message, ended_at=timezone.now(), line=[], **outcome
        ):
            bisection.steps.filter(ended_at=None).update(ended_at=timezone.now())
            bisection_ended.send(Bisection, bisection=bisection, state=state)
    for fork in Session.objects.filter(bisection_step__bisection=bisection):
        delete_session(fork)


def cancel_bisection(bisection: Bisection) -> None:
    """Repeating is harmless."""
    session = bisection.session
    audit.record(session.tenant, "bisection.cancelled", session, bisection=bisection.pk)
    finish(bisection, BisectionState.CANCELLED, "It was cancelled.")
    bisection.refresh_from_db()


def outcome_of(bisection: Bisection) -> Outcome | None:
    if bisection.culprit is None or bisection.last_good is None:
        return None
    snapshots, records = bisection.session.snapshots, bisection.session.command_records
    culprit = snapshots.filter(pk=bisection.culprit).first()
    before = snapshots.filter(pk=bisection.last_good).first()
    authors = culprit.authors if culprit else []
    commands = {str(each.command_id): each for each in records.filter(command_id__in=authors)}
    return Outcome(culprit, before, [commands[author] for author in authors if author in commands])
