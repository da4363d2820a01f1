"""Remembers slow failures, so that a machine that is offline doesn't wait for the network at every start."""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from space_runtime.setup.cache import private_folder, write_atomically
from space_runtime.setup.kit import SetupError

# A failure that took less than this is simply tried again.
SLOW_SECONDS = 1.0
REMEMBERED_SECONDS = 24 * 3600

_NOT_RETRIED = "Starts won't try this again for a day; `space doctor` does so at once."


@contextmanager
def remembering(cache: Path, step: str, *, retry: bool) -> Iterator[None]:
    """After two slow failures in a row, raise the last again without running the step.

    One is not enough: whoever lost the network for a moment just starts again.
    """
    note = private_folder(cache / "setbacks") / f"{step}.json"
    last = json.loads(note.read_text()) if note.exists() else None
    if last and last["repeated"] and not retry and 0 <= time.time() - last["at"] < REMEMBERED_SECONDS:
        raise SetupError(last["what"], last["fix"])
    note.unlink(missing_ok=True)
    started = time.monotonic()
    try:
        yield
    except SetupError as error:
        if time.monotonic() - started < SLOW_SECONDS:
            raise
        what, fix = error.problem.what, f"{error.problem.fix} {_NOT_RETRIED}" if last else error.problem.fix
        write_atomically(
            note, json.dumps({"what": what, "fix": fix, "at": time.time(), "repeated": bool(last)})
        )
        raise SetupError(what, fix) from None
