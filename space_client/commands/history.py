"""`space log`, `diff`, `snapshot`, `rewind`, `fork` and `bisect`."""

import sys
from argparse import Namespace
from itertools import islice
from typing import Any

from space_client.client import Client
from space_client.commands.finding import find_session, find_snapshot
from space_client.commands.printing import Progress, note, report, table, tame
from space_client.results import Bisection, CommandRecord, Snapshot

_COMMAND_WIDTH = 100


def log(client: Client, options: Namespace) -> None:
    session, count = find_session(client, options.session), options.count
    entries = [
        *map(_command, islice(session.history(), count)),
        *map(_snapshot, islice(session.snapshots(), count)),
    ]
    latest = sorted(entries, key=lambda entry: entry[0][0])[-count:]
    report(
        options,
        [raw for _, raw in latest],
        *table(("TIME", "KIND", "ID", "OUTCOME", "WHAT"), (row for row, _ in latest)),
    )


def _command(record: CommandRecord) -> tuple[tuple[Any, ...], dict[str, Any]]:
    outcome = (
        f"exit {record.exit_code}" if record.exit_code is not None else "" if record.ended_at else "running"
    )
    row = (record.started_at, record.source, "", outcome, " ".join(record.command.split())[:_COMMAND_WIDTH])
    return row, {"kind": "command", **record.raw}


def _snapshot(taken: Snapshot) -> tuple[tuple[Any, ...], dict[str, Any]]:
    holds = "with memory" if taken.memory_loads else "files only"
    row = (taken.created_at, "snapshot", taken.id[:8], holds, taken.name or f"({taken.trigger})")
    return row, {"kind": "snapshot", **taken.raw}


def diff(client: Client, options: Namespace) -> None:
    session = find_session(client, options.session)
    since, until = (given and find_snapshot(session, given) for given in (options.since, options.until))
    fold = not (options.all or options.json)  # A program would not see the note of what is left out.
    if options.json or options.names:
        changes = list(session.changes(since, until, path=options.path, fold=fold))
        report(
            options, [each.raw for each in changes], *(f"{each.change:<9} {each.path}" for each in changes)
        )
    else:
        patch = session.diff(since, until, path=options.path, fold=fold)
        sys.stdout.buffer.write(
            (tame(patch, "\n\t") if sys.stdout.isatty() else patch).encode(errors="surrogateescape")
        )
    if fold and (folds := session.folded(since, until, path=options.path)).results:
        sys.stdout.flush()
        note("Left out, unless you give --all or a --path in them:")
        for each in folds.results:
            note(f"{each.count:>7,}{'+' * each.partial} in {tame(each.path)}")
        if folds.truncated:
            note("and more places")


def snapshot(client: Client, options: Namespace) -> None:
    taken = find_session(client, options.session).snapshot(options.name, memory=not options.files_only)
    if taken.raw["memory_error"]:
        note(taken.raw["memory_error"])
    report(options, taken.raw, taken.id)


def rewind(client: Client, options: Namespace) -> None:
    session = find_session(client, options.session)
    rewound = session.rewind(find_snapshot(session, options.snapshot))
    undo = f"Rewound. To undo it: space rewind {session.id[:8]} {rewound.undo_snapshot[:8]}"
    report(options, rewound.raw, *filter(None, [rewound.processes_lost, undo]))


def fork(client: Client, options: Namespace) -> None:
    session = find_session(client, options.session)
    start = options.snapshot and find_snapshot(session, options.snapshot)
    forks = session.fork(options.count, snapshot=start, name=options.name)
    report(options, [each.info.raw for each in forks], *(each.id for each in forks))


def bisect(client: Client, options: Namespace) -> int:
    session = find_session(client, options.session)
    good = find_snapshot(session, options.good)
    bad = find_snapshot(session, options.bad) if options.bad else session.snapshot().id
    with Progress("tests", 1) as progress:

        def show(so_far: Bisection) -> None:
            done = sum(bool(step["verdict"]) for step in so_far.steps)
            progress(done, done + so_far.steps_left)

        found = session.bisect(
            options.command, good, bad, cwd=options.cwd, timeout=options.timeout, on_progress=show
        )
    lines = [found.message] if found.message else []
    if found.state == "found":
        authors = [f"Made by: {each['command']}" for each in found.raw["outcome"]["commands"]]
        lines += [f"First bad snapshot: {found.culprit}", *authors, f"Last good snapshot: {found.last_good}"]
    report(options, found.raw, *lines)
    return int(found.state != "found")
