"""Testing one snapshot. The command runs on in its fork, and is looked at now and then."""

from collections.abc import Awaitable, Callable
from datetime import timedelta
from typing import TypeVar
from uuid import NAMESPACE_OID, uuid5

from django.db import transaction
from django.utils import timezone

from sandboxes import admission, guests, lifecycle, links, replies, vaults
from sandboxes.actions.sessions import delete_session
from sandboxes.fleet import offers, placement
from sandboxes.models import Session
from sandboxes.output import TEXT, Collector, Result
from sandboxes.replies import ANSWER_SECONDS, Command, GuestStream, Output
from snapshots.models import Bisection, BisectionStep, Snapshot, Verdict
from space_runtime.store import Manifest
from space_runtime.wire import Message
from tenants import keys
from tenants.coordination import turns
from tenants.errors import SpaceError, Unavailable
from tenants.models import Tenant

T = TypeVar("T")

KEPT_OUTPUT_BYTES = 16 * 1024
SKIP_EXIT_CODE = 125

_ATTEMPTS = 3
# A silent guest must not hold up other searches. It is asked again until its test is overdue.
_LOOK_SECONDS = 3
_START_SECONDS = 20
# Another fork of the same snapshot would fare no better.
_LASTING = ("store_error", "invalid", "not_found", "not_a_folder", "forbidden", offers.BELOW_MINIMUM)
# The background commands in a snapshot's memory must not keep the test from starting.
_ANY_NUMBER = 1_000_000


def output_of(step: BisectionStep, tenant: Tenant) -> str:
    return keys.unwrap(tenant, step.sealed_output).decode() if step.sealed_output else ""


def advance(bisection: Bisection, step: BisectionStep) -> bool:
    """Start its test, or look at it. Returns whether it has ended. It can be cut short anywhere."""
    attempts = step.attempts
    try:
        if step.fork and step.overdue_at:
            return _look(step, step.fork)
        return _begin(bisection, step)
    except Unavailable as error:
        if error.code == placement.NO_ROOM:
            _change(step, attempts=attempts, note=f"It is waiting. {error.message}")
        raise  # The node is away or the server is stopping, which says nothing of the snapshot.
    except admission.REFUSALS as error:
        # Nor does a full quota. The step waits for room, and a try that was refused doesn't count.
        _change(step, attempts=attempts, note=f"It is waiting. {error.message}")
        return False
    except SpaceError as error:
        in_time = step.overdue_at and timezone.now() <= step.overdue_at
        if lifecycle.shutting_down.is_set() or (error.code == "unresponsive" and in_time):
            return False
        if step.attempts >= _ATTEMPTS or (error.code in _LASTING and not step.overdue_at):
            return _judge(step, Verdict.SKIPPED, note=error.message)
        _discard_fork(step)
        return False


def _begin(bisection: Bisection, step: BisectionStep) -> bool:
    _discard_fork(step)
    session = bisection.session
    snapshot = session.snapshots.filter(pk=step.snapshot).first()
    if snapshot is None:
        return _judge(step, Verdict.SKIPPED, note="It was deleted during the search.")
    if step.attempts >= _ATTEMPTS:
        return _judge(step, Verdict.SKIPPED, note=f"Its test was cut short {_ATTEMPTS} times.")
    lifecycle.refuse_during_shutdown()
    if not links.linked_nodes():
        return False
    admission.admit_new(session)
    _change(step, attempts=step.attempts + 1)
    fork = _new_fork(bisection, snapshot)
    # The turn comes first, or the reconciler would take the new row for one that was cut short.
    with turns.turn(fork.pk, 0):
        with transaction.atomic():
            lifecycle.add(fork, None, origin=session, credentials=bisection.credentials)
            if not _change(step, fork=fork):
                transaction.set_rollback(True)
                return False
        with lifecycle.exclusively(fork):
            lost = lifecycle.finish_start(fork)
    _start_command(bisection, fork)
    note = ""
    if bisection.with_env and (lost or not fork.has_memory):
        note = f"It was tested without its processes. {lost or ''}".strip()
    _change(
        step, note=note, overdue_at=timezone.now() + timedelta(seconds=bisection.timeout + ANSWER_SECONDS)
    )
    return False


def _new_fork(bisection: Bisection, snapshot: Snapshot) -> Session:
    session = bisection.session
    inherited = ("tenant", "node", "node_labels", "backend", "template", "template_address", "own_rules_only")
    with_memory = bisection.with_env and snapshot.memory_loads
    fork = Session(
        **{field: getattr(session, field) for field in inherited},
        name=f"bisection-{bisection.pk.hex[:6]}",
        level=session.level,
        throwaway=True,
        limits=session.limits | {"run_seconds": None},
        idle_timeout=None,
        snapshot_interval=0,
        record_terminals=False,
        manifest=snapshot.manifest if bisection.with_env else _files_alone(session, snapshot),
        tree=snapshot.tree,
        has_memory=with_memory,
        saved_on=snapshot.saved_on,
    )
    fork.set_env(session.env() if bisection.with_env else {})
    return fork


def _files_alone(session: Session, snapshot: Snapshot) -> str:
    """A manifest without memory, which holds the environment, or terminals, which may have shown it."""
    with vaults.reading(), vaults.tenant_vault(session.tenant).writer() as writer:
        address = writer.put_manifest(Manifest(snapshot.tree, session.template_address))
        writer.commit()
    return address


def _command_id(fork: Session) -> str:
    return str(uuid5(NAMESPACE_OID, str(fork.pk)))


def _start_command(bisection: Bisection, fork: Session) -> None:
    async def talk(stream: GuestStream) -> None:
        async with replies.within(_START_SECONDS):
            await stream.reply(replies.command)
            stream.end()
            await stream.receive()

    args = {
        "id": _command_id(fork),
        # One stream keeps the order in which it was written.
        "command": f"exec 2>&1; {bisection.command_to_run()}",
        "timeout": bisection.timeout,
        "background": True,
        "max_background": _ANY_NUMBER,
    }
    guests.reach(fork, "command.start", args | ({"cwd": bisection.cwd} if bisection.cwd else {}), talk)


def _ask(fork: Session, op: str, args: Message, talk: Callable[[GuestStream], Awaitable[T]]) -> T:
    async def briefly(stream: GuestStream) -> T:
        async with replies.within(_LOOK_SECONDS):
            return await talk(stream)

    return guests.reach(fork, op, args, briefly, wake=False, reads_only=True)


def _output(fork: Session, command: Command) -> str:
    start = max(0, command.output_bytes - KEPT_OUTPUT_BYTES)

    async def talk(stream: GuestStream) -> Result:
        collector = Collector(start)
        while (room := command.output_bytes - collector.position) > 0:
            if isinstance(event := replies.command_event(await stream.receive()), Command):
                break
            collector.add(Output(event.stream, event.data[:room]) if isinstance(event, Output) else event)
        return collector.result(command, TEXT)

    result = _ask(fork, "command.follow", {"id": command.id, "offset": start}, talk)
    return result.stdout + result.stderr


def _look(step: BisectionStep, fork: Session) -> bool:
    listed = _ask(fork, "command.list", {}, lambda stream: stream.replies(replies.command))
    if (command := next((each for each in listed if each.id == _command_id(fork)), None)) is None:
        raise SpaceError("The test was lost with its sandbox.", code="sandbox_died")
    if command.output_bytes != step.output_bytes:
        output = keys.wrap(fork.tenant, _output(fork, command).encode())
        _change(step, sealed_output=output, output_bytes=command.output_bytes)
    if not command.running:
        verdict, note = _verdict(command)
        outcome = {"exit_code": command.exit_code, "timed_out": command.timed_out}
        return _judge(step, verdict, note=f"{note} {step.note}".strip(), **outcome)
    if step.overdue_at and timezone.now() > step.overdue_at:
        raise SpaceError("The sandbox did not end the test at its timeout.", code="unresponsive")
    return False


def _verdict(command: Command) -> tuple[Verdict, str]:
    if command.timed_out:
        return Verdict.BAD, "It timed out, which counts as a failure."
    if command.exit_code == SKIP_EXIT_CODE:
        return Verdict.SKIPPED, f"The test asked to skip it, with exit code {SKIP_EXIT_CODE}."
    return (Verdict.GOOD if command.exit_code == 0 else Verdict.BAD), ""


def _judge(step: BisectionStep, verdict: Verdict, **fields: object) -> bool:
    _change(step, verdict=verdict, ended_at=timezone.now(), **fields)
    _discard_fork(step)
    return True


def _discard_fork(step: BisectionStep) -> None:
    if fork := step.fork:
        delete_session(fork)
    if step.fork or step.overdue_at:
        _change(step, fork=None, overdue_at=None)


def _change(step: BisectionStep, **fields: object) -> bool:
    """False if the step has ended meanwhile, as it does when the search is cancelled or deleted."""
    for name, value in fields.items():
        setattr(step, name, value)
    return bool(BisectionStep.objects.filter(pk=step.pk, ended_at=None).update(**fields))
