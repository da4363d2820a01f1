"""What a snapshot shows beside its files, and what going back to it would do. None of it wakes anything."""

import json
from dataclasses import dataclass
from typing import Any

from django.db.models import Case, F, When
from django.utils import timezone

from sandboxes import autosave, replies, vaults
from sandboxes.models import Session
from sandboxes.replies import Process
from sandboxes.text import sentence
from snapshots.actions import changes
from snapshots.actions.branches import own_snapshot
from snapshots.actions.counting import size_of_change
from snapshots.lineage import Lineage
from snapshots.models import CommandRecord, Snapshot
from space_runtime.store import Change

MAX_PREVIEW_COMMANDS = 50
MAX_PREVIEW_CHANGES = 100


@dataclass(frozen=True)
class Screen:
    name: str
    cols: int
    rows: int
    # Base64 of the bytes that paint it on a blank terminal.
    screen: str


@dataclass(frozen=True)
class RewindPreview:
    snapshot: Snapshot
    processes_restart: bool
    nearest_with_memory: Snapshot | None
    undo_keeps_processes: bool
    command_count: int
    commands: list[CommandRecord]
    changed: dict[str, Any]
    changes: list[Change]


def _listed(snapshot: Snapshot, part: str) -> list[dict[str, Any]]:
    """The node bounded these when it stored them."""
    with vaults.reading():
        vault = vaults.session_vault(snapshot.session)
        address = getattr(vault.read_manifest(snapshot.manifest), part)
        return list(json.loads(vault.read_bytes(address))) if address else []


def processes_of(snapshot: Snapshot) -> list[Process]:
    return [replies.process(row) for row in _listed(snapshot, "processes")]


def screens_of(snapshot: Snapshot) -> list[Screen]:
    rows = _listed(snapshot, "terminals")
    return [Screen(sentence(row["name"]), row["cols"], row["rows"], row["screen"]) for row in rows]


def folder_of_terminal(snapshot: Snapshot, name: str) -> str | None:
    return next((row.get("cwd") for row in _listed(snapshot, "terminals") if row["name"] == name), None)


def nearest_with_memory(snapshot: Snapshot) -> Snapshot | None:
    """Itself, or the latest on the way to it: never one from a branch that a rewind had left."""
    session = snapshot.session
    if snapshot.memory_loads:
        return snapshot
    loadable = session.snapshots.filter(has_memory=True, saved_on=session.backend)
    earlier = loadable.filter(created_at__lte=snapshot.created_at)
    on_the_way = Lineage(session).during("created_at", snapshot.created_at)
    return earlier.filter(on_the_way).order_by("-created_at").first()


def preview_rewind(session: Session, snapshot: Snapshot) -> RewindPreview:
    target = own_snapshot(session, snapshot)
    autosave.catch_up(session)
    lineage = Lineage(session)
    # One that was cut short ended with its branch, and belongs to it.
    done_at = Case(When(exit_code=None, then=F("started_at")), default=F("ended_at"))
    undone = (
        session.command_records.alias(done_at=done_at)
        .filter(lineage.during("done_at", timezone.now()))
        .exclude(lineage.during("done_at", target.created_at))
    )
    comparison = changes.compare(session, target)
    return RewindPreview(
        snapshot=target,
        processes_restart=not target.memory_loads,
        nearest_with_memory=nearest_with_memory(target),
        undo_keeps_processes=session.keeps_memory_now,
        command_count=undone.count(),
        commands=list(undone.order_by("-started_at")[:MAX_PREVIEW_COMMANDS]),
        changed=size_of_change(comparison.old, comparison.new),
        changes=_own_work_first(comparison),
    )


def _own_work_first(comparison: changes.Comparison) -> list[Change]:
    """Or a folder of dependencies would fill the list."""
    own, every = (
        changes.list_changes(comparison, limit=MAX_PREVIEW_CHANGES, fold=fold).changes
        for fold in (True, False)
    )
    listed = {each.path for each in own}
    return [*own, *(each for each in every if each.path not in listed)][:MAX_PREVIEW_CHANGES]
