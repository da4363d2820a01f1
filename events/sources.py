"""Turns what the other apps announce into events. Each runs inside the transaction of its sender."""

from typing import Any

from events.actions.feed import publish
from events.limits import MAX_COMMANDS_AT_ONCE
from events.models import EventType
from network.models import AccessRequest
from sandboxes.models import Event, EventKind, Session, Template
from sandboxes.orders import Saved
from snapshots.models import Bisection
from space_runtime.wire import Message


def _about(session: Session, kind: str, *details: dict[str, Any]) -> None:
    if not session.throwaway:
        shared = {"session": str(session.pk), "session_name": session.name}
        publish(session.tenant_id, EventType(kind), [shared | each for each in details], session.pk)


def session_event(session: Session, event: Event, **_: Any) -> None:
    kind = EventKind.PAUSED if event.kind == EventKind.IDLE_PAUSE else event.kind
    said = {
        "message": event.message,
        "limit": event.limit,
        "snapshot": event.snapshot and str(event.snapshot),
    }
    _about(session, f"session.{kind}", said | event.details)
    if event.kind == EventKind.LIMIT and event.snapshot:  # Only a limit that paused it has one.
        _about(session, EventType.SESSION_PAUSED, said)


def session_deleted(session: Session, **_: Any) -> None:
    _about(session, EventType.SESSION_DELETED, {})


def snapshot_created(session: Session, saved: Saved, trigger: str, name: str, **_: Any) -> None:
    said = {"snapshot": str(saved.id), "name": name, "trigger": trigger, "has_memory": saved.has_memory}
    _about(session, EventType.SNAPSHOT_CREATED, said)


def commands_ended(session: Session, journal: Message, **_: Any) -> None:
    ended = [
        each for each in journal["commands"] if each["ended_at"] is not None and each["source"] != "files"
    ]
    said = ("source", "exit_code", "timed_out")
    details = (
        {"command": each["id"], **{name: each[name] for name in said}}
        for each in ended[-MAX_COMMANDS_AT_ONCE:]
    )
    _about(session, EventType.COMMAND_ENDED, *details)


def bisection_ended(bisection: Bisection, state: str, **_: Any) -> None:
    _about(bisection.session, EventType.BISECTION_ENDED, {"bisection": str(bisection.pk), "state": state})


def access_requested(instance: AccessRequest, created: bool, **_: Any) -> None:
    if created:
        said = {"request": str(instance.pk), "host": instance.host, "credential": instance.credential}
        _about(instance.session, EventType.ACCESS_REQUESTED, said)


def build_ended(template: Template, **_: Any) -> None:
    said = {"template": str(template.pk), "name": template.name, "digest": template.digest}
    publish(
        template.tenant_id, EventType(f"template.{template.state}"), [said | {"message": template.message}]
    )
