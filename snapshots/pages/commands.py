"""The Commands tab: what ran, with its output and its changes, and what runs now."""

import re
from collections import defaultdict
from contextlib import suppress
from typing import Any

from rest_framework import serializers

from sandboxes import autosave
from sandboxes.actions import commands, processes
from sandboxes.models import Session
from sandboxes.pages.frame import Panel, panel
from sandboxes.replies import Process
from snapshots import neighbours
from snapshots.access import access_command
from snapshots.actions import history
from snapshots.models import CommandRecord, Source
from tenants.access import PageRequest
from tenants.api.serializers import query, validated
from tenants.errors import SpaceError
from tenants.pages.replies import newest_first

TAIL_BYTES = 64 * 1024
_MOST_RUNNING = 50
_DEEPEST_INDENT = 6
_SHELL_SOURCES = (Source.API, Source.TERMINAL, Source.BASH)
# Colours, cursor movements and titles.
_ESCAPES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(?:\x07|\x1b\\)|[()][0-B]|[=>78M])")


class _PageQuery(serializers.Serializer[Any]):
    id = serializers.UUIDField(required=False)
    q = serializers.CharField(default="", allow_blank=True, max_length=200)
    failed = serializers.BooleanField(default=False)


@panel("commands")
def command_list(request: PageRequest, session: Session) -> Panel:
    fields = validated(_PageQuery, query(request))
    autosave.catch_up(session)
    if "id" in fields:
        return "snapshots/command.html", _describe(access_command(session, fields["id"]))
    rows = history.commands_of(session, search=fields["q"], failed=fields["failed"] or None)
    unended = rows.filter(lengthy=True, ended_at=None)
    return "snapshots/commands.html", {
        **fields,
        "running": [] if "cursor" in request.GET else unended[:_MOST_RUNNING],
        "ended": newest_first(request, rows.exclude(ended_at=None), by="started_at"),
    }


def _describe(record: CommandRecord) -> dict[str, Any]:
    authored, before = neighbours.authored_by(record), neighbours.just_before(record)
    # A failing test edits nothing itself. What made it fail is likely the change before.
    blameless = record.exit_code and not any(map(neighbours.changes_text, authored or ()))
    earlier = neighbours.last_change(before) if before and blameless else None
    own = str(record.command_id)
    others = {name for each in authored or () for name in each.authors} - {own}
    return {
        "command": record,
        "seconds": record.ended_at and (record.ended_at - record.started_at).total_seconds(),
        "before": before,
        "earlier": earlier,
        "earlier_authors": earlier and neighbours.authors_of(earlier),
        "first": authored and authored[0],
        "last": authored and authored[1],
        "shared": authored and any(each.authors[0] != own for each in authored),
        "others": record.session.command_records.filter(command_id__in=others).order_by("-started_at"),
        "can_bisect": before and before.parent and record.exit_code and record.source in _SHELL_SOURCES,
        "tail": TAIL_BYTES,
        **_output(record),
    }


def _output(record: CommandRecord) -> dict[str, Any]:
    """The journal has it only once the command has ended. Until then the sandbox is asked."""
    if record.ended_at is None and record.source == Source.API:
        with suppress(SpaceError):
            live = commands.read_output(record.session, str(record.command_id), tail=TAIL_BYTES, wake=False)
            streams = {"output": as_shown(live.stdout), "errors": as_shown(live.stderr)}
            return {**streams, "output_bytes": live.command.output_bytes, "followed": True}
    text = history.output_of(record).decode(errors="surrogateescape")
    return {"output": as_shown(text), "output_bytes": record.output_bytes}


def as_shown(output: str) -> str:
    """Roughly as a terminal left it: without colours, and with only the last state of a progress bar."""
    lines = _ESCAPES.sub("", output).split("\n")
    return "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in lines)


@panel("commands")
def process_list(request: PageRequest, session: Session) -> Panel:
    return "snapshots/processes.html", {"processes": process_tree(processes.list_processes(session))}


def process_tree(found: list[Process]) -> list[tuple[Process, int]]:
    """Each with its depth, after its parent. A sandbox may claim a loop of parents; none is left out."""
    children = defaultdict(list)
    for process in found:
        children[process.parent].append(process)
    pids = {process.pid for process in found}
    waiting = [(process, 0) for process in sorted(found, key=lambda each: each.parent in pids)][::-1]
    ordered: dict[int, tuple[Process, int]] = {}
    while waiting:
        process, depth = waiting.pop()
        if process.pid not in ordered:
            ordered[process.pid] = process, min(depth, _DEEPEST_INDENT)
            waiting += [(child, depth + 1) for child in reversed(children[process.pid])]
    return list(ordered.values())
