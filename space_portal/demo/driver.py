"""Working in a session as an agent would: by commands, file calls and a terminal."""

import asyncio
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from django.utils import timezone

from sandboxes import guests
from sandboxes.actions.commands import run_command
from sandboxes.actions.files import write_file
from sandboxes.actions.terminals import DEFAULT_TERMINAL
from sandboxes.models import Session
from sandboxes.replies import GuestStream
from tenants.errors import SpaceError

FOLDER = "tally"

# Bash turns bracketed paste on with each prompt.
_SHELL_PROMPT = b"\x1b[?2004h"
_PYTHON_PROMPT = b">>> "
_KEY_SECONDS = 0.015
# Steps that came at full speed would be one blot on the timeline.
_STEP_SECONDS = 0.3
_SNAPSHOT_SECONDS = 15
_LOOK_SECONDS = 0.1
_SIZE = {"cols": 100, "rows": 30}


class Stopped(Exception):
    """The server is stopping."""


class Driver:
    def __init__(self, session: Session, stopping: threading.Event) -> None:
        self.session = session
        self._stopping = stopping

    def _next_step(self) -> None:
        if self._stopping.wait(_STEP_SECONDS):
            raise Stopped

    @contextmanager
    def _in_a_snapshot_of_its_own(self) -> Iterator[None]:
        """On a busy machine quick steps would share one, and bisect could not tell them apart."""
        began = timezone.now()
        yield
        since = self.session.snapshots.filter(created_at__gte=began).exclude(authors=[])
        deadline = time.monotonic() + _SNAPSHOT_SECONDS
        while self.session.rolling.interval and not since.exists() and time.monotonic() < deadline:
            if self._stopping.wait(_LOOK_SECONDS):
                raise Stopped

    def write(self, path: str, text: str) -> None:
        with self._in_a_snapshot_of_its_own():
            self._next_step()
            write_file(self.session, f"{FOLDER}/{path}", text.encode())

    def edit(self, command: str, *, cwd: str | None = FOLDER) -> None:
        """For a command that changes files."""
        with self._in_a_snapshot_of_its_own():
            self.run(command, cwd=cwd)

    def run(self, command: str, *, cwd: str | None = FOLDER, exit_code: int = 0) -> None:
        self._next_step()
        result = run_command(self.session, command, cwd=cwd)
        if result.command.exit_code != exit_code:
            outcome = f"exit code {result.command.exit_code}, not {exit_code}"
            raise SpaceError(f"`{command.splitlines()[0]}` ended with {outcome}.")

    def type(self, line: str, *, terminal: str = DEFAULT_TERMINAL, in_python: bool = False) -> None:
        """Returns at the next prompt, which with `in_python` is Python's."""
        self._next_step()

        async def talk(stream: GuestStream) -> None:
            await _until(stream, _SHELL_PROMPT)
            for key in line:
                await stream.send(key.encode())
                await asyncio.sleep(_KEY_SECONDS)
            await stream.send(b"\r")
            # The screen so far has prompts too, so the one that counts comes after this line's echo.
            # That is why no line is typed twice in a terminal, and none is wider than it.
            await _until(stream, line.encode(), _PYTHON_PROMPT if in_python else _SHELL_PROMPT)

        guests.reach(self.session, "terminal.attach", {"name": terminal, **_SIZE}, talk)


async def _until(stream: GuestStream, *marks: bytes) -> None:
    """Reads until the terminal has shown each of these, in this order."""
    shown = b""
    for mark in marks:
        while mark not in shown:
            item = await stream.receive()
            if item is None:
                raise SpaceError("Its terminal was closed.")
            if isinstance(item, bytes):
                shown = shown[-len(mark) :] + item
        shown = shown.partition(mark)[2]
