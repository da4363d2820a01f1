"""What the form for a bisection starts with, when it is opened from a failed command."""

from contextlib import suppress
from dataclasses import dataclass

from snapshots import neighbours
from snapshots.actions import moments
from snapshots.models import CommandRecord, Snapshot
from tenants.errors import SpaceError

# The sandbox reported the text, so it is offered only if all of it will be in sight.
_MOST_LINES, _MOST_CHARACTERS, _LONGEST_FOLDER = 8, 400, 200
_COLUMNS = 40  # Of a narrow window.


@dataclass(frozen=True)
class Guess:
    command: str
    cwd: str
    ends: dict[str, Snapshot]

    @property
    def rows(self) -> int:
        return 1 + sum(1 + len(line) // _COLUMNS for line in self.command.split("\n"))


def from_failure(failure: CommandRecord) -> Guess:
    """Between the files that it last passed on and those that it failed on."""
    text, folder = failure.command, None
    lines = text.split("\n")
    in_sight = len(text) <= _MOST_CHARACTERS and len(lines) <= _MOST_LINES and "".join(lines).isprintable()
    ends = {}
    if bad := neighbours.just_before(failure):
        ends["bad"] = bad
        passed = neighbours.last_pass(failure)
        if passed and (good := neighbours.just_before(passed)) and good.created_at < bad.created_at:
            ends["good"] = good
        with suppress(SpaceError):  # Other ends can be chosen even if this one can't be read.
            folder = failure.terminal and moments.folder_of_terminal(bad, failure.terminal)
    if not (folder and len(folder) <= _LONGEST_FOLDER and folder.isprintable() and "  " not in folder):
        folder = ""
    return Guess(text if in_sight else "", folder, ends)
