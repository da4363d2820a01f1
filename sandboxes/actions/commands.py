"""Commands: run, list, read, follow, feed and stop."""

import asyncio
import os
import time
from collections.abc import AsyncGenerator
from contextlib import suppress
from functools import partial
from typing import Any
from uuid import uuid4

from django.conf import settings

from sandboxes import guests, replies
from sandboxes.actions.sessions import delete_session
from sandboxes.attendance import Attendance, attend
from sandboxes.failures import explain
from sandboxes.limits import COMMAND_SECONDS, MAX_OUTPUT_BYTES
from sandboxes.models import Session
from sandboxes.output import TEXT, Collector, Result
from sandboxes.replies import ANSWER_SECONDS, Command, Gap, GuestStream, Output
from sandboxes.threads import in_thread
from sandboxes.uploads import Source, upload
from space_runtime.wire import Message, WireError
from tenants import audit
from tenants.errors import Invalid, NotFound

MAX_BACKGROUND = int(os.environ.get("SPACE_MAX_BACKGROUND") or 5)
# How long the reply for a background command waits for it to take its input, which then goes on alone.
_INPUT_PATIENCE_SECONDS = 5

_feeding: set[asyncio.Task[None]] = set()


class Watch:
    """A command's events from some offset, to be read once, on the server's loop."""

    def __init__(
        self, session: Session, stream: GuestStream, command: Command, offset: int, seconds: float | None
    ) -> None:
        self.command = command
        self.offset = offset
        self.link = stream.link
        self._session = session
        self._stream = stream
        self._overdue_at = None if seconds is None else time.monotonic() + seconds + ANSWER_SECONDS
        self._attendance: Attendance | None = attend(session)

    async def events(self, *, strict: bool = False) -> AsyncGenerator[Output | Gap | Command | None, None]:
        """None marks a quiet spell, and a Command comes last.

        An overdue guest is given up when it falls quiet, or with `strict` at once: a slow client is
        no fault of the guest's.
        """
        try:
            while not isinstance(event := await self._next(), Command):
                if (strict or event is None) and self._overdue_at and time.monotonic() > self._overdue_at:
                    raise WireError("unresponsive", "The sandbox did not end the command at its timeout.")
                yield event
            await self._end_one_off()
            yield event
        except WireError as error:
            failure = await in_thread(partial(explain, error, self._session, safe_to_repeat=False))
            if error.code == "sandbox_died":
                await self._end_one_off()
            raise failure from None
        finally:
            self._stream.close()
            self._attendance = None

    async def _next(self) -> Output | Gap | Command | None:
        with suppress(TimeoutError):
            async with asyncio.timeout(settings.SPACE_PING_INTERVAL):
                return replies.command_event(await self._stream.receive(None))
        return None

    async def _end_one_off(self) -> None:
        if self._session.one_off:
            await in_thread(lambda: delete_session(self._session))


def _feed(stream: GuestStream, stdin: bytes, *, then_close: bool) -> asyncio.Task[None]:
    """Input flows beside output, since a command may wait to write before it reads on."""

    async def feed() -> None:
        # Whoever reads the stream meets the same failure and reports it.
        with suppress(WireError):
            await stream.send(stdin, None)
            stream.end()
            if then_close:
                await stream.receive(None)
        if then_close:
            stream.close()

    task = asyncio.create_task(feed())
    _feeding.add(task)
    task.add_done_callback(_feeding.discard)
    return task


def _start(
    session: Session,
    command: str,
    *,
    background: bool,
    cwd: str | None = None,
    env: dict[str, str] | None = None,
    stdin: bytes = b"",
    keep_stdin: bool = False,
    timeout: float | None = None,
    **launch: Any,
) -> tuple[GuestStream, Command]:
    """`launch` may hold `argv` (in place of bash), `user`, `pty` (`cols` and `rows`) and `note`."""
    args: Message = {
        "id": str(uuid4()),
        "command": command,
        "background": background,
        "max_background": MAX_BACKGROUND,
        "keep_stdin": keep_stdin,
        **launch,
    }
    args |= {name: value for name, value in {"cwd": cwd, "env": env, "timeout": timeout}.items() if value}

    async def talk(stream: GuestStream) -> tuple[GuestStream, Command]:
        started = await stream.reply(replies.command)
        feeding = _feed(stream, stdin, then_close=background)
        if background:
            await asyncio.wait([feeding], timeout=_INPUT_PATIENCE_SECONDS)
        return stream, started

    # Not its text, which is sealed in the session's history under this id.
    audit.record(session.tenant, "command.started", session, command=args["id"], background=background)
    _attendance = attend(session)
    return guests.reach(session, "command.start", args, talk, keep_open=True)


def stream_command(session: Session, command: str, *, timeout: float | None = None, **options: Any) -> Watch:
    """Start a command in the foreground. `options` are those of `_start`."""
    timeout = timeout or COMMAND_SECONDS
    # From before it starts: a quick command of a one-off session may end before its Watch exists.
    _attendance = attend(session)
    stream, started = _start(session, command, background=False, timeout=timeout, **options)
    return Watch(session, stream, started, 0, timeout)


def run_command(
    session: Session, command: str, *, background: bool = False, encoding: str = TEXT, **options: Any
) -> Result:
    """Returns when it has ended, or in the background when it has started."""
    if background:
        return Result(_start(session, command, background=True, **options)[1])
    watch = stream_command(session, command, **options)
    collector = Collector()

    async def collect() -> Command:
        ended = watch.command
        async for event in watch.events(strict=True):
            if isinstance(event, Command):
                ended = event
            elif event is not None:
                collector.add(event)
        return ended

    try:
        return collector.result(watch.link.run(collect()), encoding)
    except WireError as error:
        raise explain(error, session, safe_to_repeat=False) from None


def list_commands(session: Session, *, wake: bool = False, running: bool = False) -> list[Command]:
    """Newest first. Without `wake`, a paused session is a 409 `paused`."""
    return guests.reach(
        session,
        "command.list",
        {"running": running},
        lambda stream: stream.replies(replies.command),
        wake=wake,
        reads_only=True,
    )


def get_command(session: Session, command_id: str, *, wake: bool = True) -> Command:
    for command in list_commands(session, wake=wake):
        if command.id == command_id:
            return command
    raise NotFound("No such command. It may be too old, or have been undone by a rewind.")


def _first_offset(command: Command, offset: int, tail: int | None) -> int:
    if offset > command.output_bytes:
        raise Invalid(f"offset: The command has written only {command.output_bytes} bytes.", field="offset")
    return offset if tail is None else max(offset, command.output_bytes - tail)


def read_output(
    session: Session,
    command_id: str,
    *,
    offset: int = 0,
    tail: int | None = None,
    encoding: str = TEXT,
    wake: bool = True,
) -> Result:
    """What it has written so far, from `offset` or only the last `tail` bytes, without waiting for more."""
    command = get_command(session, command_id, wake=wake)
    start = _first_offset(command, offset, tail)

    async def talk(stream: GuestStream) -> Collector:
        collector, first = Collector(start), start
        async with replies.within(ANSWER_SECONDS):
            while (room := min(command.output_bytes, first + MAX_OUTPUT_BYTES) - collector.position) > 0:
                event = replies.command_event(await stream.receive())
                if isinstance(event, Command):
                    break
                if isinstance(event, Gap):
                    collector.add(event)
                    first = collector.position
                else:
                    collector.add(Output(event.stream, event.data[:room]))
        return collector

    args = {"id": command_id, "offset": start}
    collector = guests.reach(session, "command.follow", args, talk, wake=wake, reads_only=True)
    return collector.result(command, encoding)


def follow_command(
    session: Session, command_id: str, *, offset: int = 0, tail: int | None = None, wake: bool = True
) -> Watch:
    command = get_command(session, command_id, wake=wake)
    start = _first_offset(command, offset, tail)

    async def talk(stream: GuestStream) -> Watch:
        return Watch(session, stream, command, start, None)

    args = {"id": command_id, "offset": start}
    return guests.reach(session, "command.follow", args, talk, wake=wake, keep_open=True)


def send_input(session: Session, command_id: str, source: Source, *, close: bool = False) -> None:
    audit.record_folded(session.tenant, "command.given_input", session, command=command_id)
    upload(session, "command.input", {"id": command_id, "close": close}, source, replies.nothing)


def stop_command(session: Session, command_id: str) -> Command:
    """Returns once its whole process tree has ended."""
    audit.record(session.tenant, "command.stopped", session, command=command_id)
    _attendance = attend(session)
    return guests.call(session, "command.stop", {"id": command_id}, replies.command)


def terminate_command(session: Session, command_id: str) -> None:
    """Sends SIGTERM to its first process, and doesn't wait."""
    audit.record(session.tenant, "command.stopped", session, command=command_id)
    guests.call(session, "command.control", {"id": command_id, "terminate": True}, replies.nothing)


def resize_command(session: Session, command_id: str, cols: int, rows: int) -> None:
    guests.call(session, "command.control", {"id": command_id, "cols": cols, "rows": rows}, replies.nothing)
