"""What `space store check` prints: progress on standard error, and findings on standard output."""

import math
import sys
import time

from django.template.defaultfilters import filesizeformat, pluralize

from snapshots.actions.checking import Fault, check_store
from space_runtime.store import StoreError
from tenants.errors import SpaceError
from tenants.pages.tags import as_label

_ADVICE = """\
Damaged data is never restored, and new snapshots store their own copy in its place.
To mend the rest, put those packs back from a backup, or delete what is affected. Then check again."""


class _Progress:
    """One line that is rewritten on a terminal, and a line now and then in a log."""

    def __init__(self) -> None:
        self._live = sys.stderr.isatty()
        self._shown_at = -math.inf

    def __call__(self, vault: str, done: int, total: int) -> None:
        if done == total or time.monotonic() - self._shown_at > (0.1 if self._live else 10):
            self._shown_at = time.monotonic()
            line = f"Vault {vault}: read {done:,} of {_counted(total, 'pack')}"
            end = "\x1b[K\r" if self._live and done < total else "\n"
            print(line, end=end, file=sys.stderr, flush=True)


def run() -> int:
    try:
        report = check_store(_Progress())
    except StoreError as error:
        raise SpaceError(str(error)) from None
    for fault in report.faults:
        _print(fault)
    for note in report.notes:
        print(f"Note: {as_label(note)}")
    print(
        f"Checked {_counted(report.objects, 'object')} ({filesizeformat(report.bytes)}) "
        f"in {_counted(report.packs, 'pack')} of {_counted(report.vaults, 'vault')}."
    )
    print(f"The store is damaged.\n{_ADVICE}" if report.faults else "No damage was found.")
    return 1 if report.faults else 0


def _print(fault: Fault) -> None:
    lines = [*fault.what]
    for harm in fault.harms:
        lines += [f"  {harm.whose}", *(f"    {line}" for line in harm.lines)]
        if hidden := harm.count - len(harm.lines):
            lines.append(f"    and {hidden:,} more")
    if hidden := fault.sessions - len(fault.harms):
        lines.append(f"  and {_counted(hidden, 'more session')}")
    if not fault.harms:
        lines.append("  Nothing is affected: all that is needed has a sound copy.")
    # A sandbox chose the file names, and they must not steer the operator's terminal.
    print(*map(as_label, lines), "", sep="\n")


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{pluralize(count)}"
