"""`space run`."""

import os
import shlex
import sys
import threading
from argparse import Namespace
from contextlib import suppress

from space_client.client import Client
from space_client.commands.finding import find_session
from space_client.commands.printing import note, report, tame
from space_client.errors import ApiError, ClientError
from space_client.results import Output
from space_client.session import Session

_DAY = 86_400
_TIMED_OUT = 124  # As `timeout` exits.


def run(client: Client, options: Namespace) -> int:
    words = options.command[options.command[:1] == ["--"] :]
    if words and words[0].startswith("-") and options.command[0] != "--":
        raise ClientError("Options go before the session: space run [OPTIONS] SESSION COMMAND")
    if not (words or options.language):
        raise ClientError("Give a command after the session.")
    session = find_session(client, options.session)
    if options.language:
        return _cell(session, " ".join(words) or sys.stdin.read(), options)
    piped = not (options.no_stdin or sys.stdin is None or sys.stdin.isatty())

    def feed(command_id: str) -> None:
        threading.Thread(target=_feed, args=(session, command_id), daemon=True).start()

    result = session.run(
        words[0] if len(words) == 1 else shlex.join(words),
        cwd=options.cwd,
        env=dict(options.env),
        timeout=options.timeout or _DAY,
        keep_stdin=piped,
        on_start=feed if piped else None,
        on_output=None if options.json else _write,
    )
    report(options, result.raw)
    _note_loss(result.truncated and options.json)
    if result.timed_out or result.limit:
        note(f"space: The command met its limit on {result.limit or 'time'}.")
    return _TIMED_OUT if result.timed_out else result.exit_code


def _cell(session: Session, code: str, options: Namespace) -> int:
    if options.cwd:
        raise ClientError("--cwd is for commands. A cell keeps its own working folder.")
    timeout, on_output = options.timeout or _DAY, None if options.json else _write
    result = session.run_code(
        code, options.language, env=dict(options.env), timeout=timeout, on_output=on_output
    )
    report(options, result.raw, *(tame(line) for each in result.results for line in each.text.splitlines()))
    _note_loss(result.truncated)
    if (error := result.error) and not options.json:
        note(error.traceback if error.name in error.traceback else f"{error.name}: {error.message}")
    return _TIMED_OUT if result.timed_out else int(error is not None)


def _note_loss(truncated: bool) -> None:
    if truncated:
        note("space: Some of its output was left out. Write it to a file instead.")


def _write(output: Output) -> None:
    stream = getattr(sys, output.stream).buffer
    stream.write(output.data)
    stream.flush()


def _feed(session: Session, command_id: str) -> None:
    # A command may end without reading all of it.
    with suppress(ClientError, OSError, RuntimeError):
        try:
            while data := os.read(0, 2**20):
                session.send_input(command_id, data)
        except ClientError as error:
            if not (isinstance(error, ApiError) and error.code == "invalid"):  # Its input is closed.
                session.stop(command_id)  # It must not take part of its input for the whole.
        else:
            session.send_input(command_id, b"", close=True)
