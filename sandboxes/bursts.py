"""Lets a run of file calls end before the snapshot that follows them, so that it is one and not hundreds."""

import time
from uuid import UUID

_FILE_CHANGES = ("file.write", "file.mkdir", "file.move", "file.delete", "archive.write")
_QUIET_SECONDS = 0.15
_LONGEST_SECONDS = 5
_STEP_SECONDS = 0.01

_quiet_at: dict[UUID, float] = {}


def note(session_id: UUID, op: str) -> None:
    if op in _FILE_CHANGES:
        _quiet_at[session_id] = time.monotonic() + _QUIET_SECONDS
    elif op in ("command.start", "code.run"):
        # It waits for that snapshot.
        _quiet_at.pop(session_id, None)


def wait_out(session_id: UUID) -> None:
    latest = time.monotonic() + _LONGEST_SECONDS
    while time.monotonic() < min(_quiet_at.get(session_id, 0), latest):
        time.sleep(_STEP_SECONDS)
    _quiet_at.pop(session_id, None)
