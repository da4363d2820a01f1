"""Tools that run code and commands."""

import base64
from typing import Any
from uuid import UUID

from rest_framework import serializers

from cells.actions.packages import install_command
from cells.actions.running import run_cell
from cells.api.serializers import CodeSerializer, PackagesSerializer
from cells.replies import BASE64_TYPES
from sandboxes.actions import commands
from sandboxes.api.command_serializers import CommandLineSerializer
from sandboxes.models import Session
from sandboxes.output import Result
from tenants.models import Member
from tenants.rights import Right
from toolbox.answers import MAX_IMAGES, MAX_TEXT, Answer, Image, as_image, sections
from toolbox.history import describe_changes
from toolbox.tool import InSession, tool


class _Code(InSession, CodeSerializer):
    pass


class _Command(InSession, CommandLineSerializer):
    pass


class _Packages(InSession, PackagesSerializer):
    pass


class _Started(InSession):
    command = serializers.UUIDField(help_text="The id that run_command gave.")


@tool(_Code, Right.WORK, "POST /code")
def run_code(member: Member, session: Session, **cell: Any) -> Answer:
    """Run Python, JavaScript, TypeScript or SQL. Variables last from call to call. Returns the output, the
    last expression's value, charts as images, and the files that changed. SQL is DuckDB's, and reads CSV,
    Parquet, JSON and SQLite files directly: SELECT * FROM 'sales.csv'."""
    outcome = run_cell(session, **cell)
    texts: list[str] = []
    images: list[Image] = []
    for result in outcome.results:
        encoded = next((result.data[kind] for kind in BASE64_TYPES if kind in result.data), None)
        if encoded and len(images) < MAX_IMAGES and (image := as_image(base64.b64decode(encoded))):
            images.append(image)
        else:
            text = result.data.get("text/markdown") or result.data.get("text/plain", "")
            texts.append(f"{text} [left out: too large, or one of too many]" if encoded else text)
    error, finished = outcome.error, outcome.finished
    text = sections(
        [
            ("", "The interpreter had died, so its variables are lost." if finished.ending.restarted else ""),
            ("", "It printed too much, so the end of that is lost." if finished.ending.truncated else ""),
            ("stdout", outcome.stdout),
            ("stderr", outcome.stderr),
            ("result", "\n".join(texts)),
            ("error", f"{error.name}: {error.message}" if error else ""),
            ("traceback", error.traceback if error else ""),
            ("changed files", describe_changes(finished.changes) if finished.changes else ""),
        ]
    )
    return Answer(text or "It ran, and printed nothing.", images, is_error=error is not None)


@tool(_Command, Right.WORK, "POST /commands")
def run_command(member: Member, session: Session, **command: Any) -> Answer:
    """Run a bash command, and get its exit code and output. Each call starts a new shell, in /home/user.
    Start a server or a long job with `background`, and look at it with read_output."""
    return _answer(commands.run_command(session, **command))


@tool(_Started, Right.READ, "GET /commands/<uuid:command_id>/output")
def read_output(member: Member, session: Session, command: UUID) -> Answer:
    """Get the end of a command's output so far, and its exit code once it has ended."""
    wake = member.may(Right.WORK)
    return _answer(commands.read_output(session, str(command), tail=MAX_TEXT - 500, wake=wake))


@tool(_Packages, Right.WORK, "POST /packages")
def install_packages(
    member: Member, session: Session, manager: str, packages: list[str], timeout: float
) -> Answer:
    """Install packages with pip, npm or apt. They stay for as long as the session."""
    return _answer(commands.run_command(session, install_command(manager, packages), timeout=timeout))


def _answer(result: Result) -> Answer:
    command = result.command
    status = (
        f"It is running, with the id {command.id}." if command.running else f"Exit code {command.exit_code}."
    )
    if command.timed_out:
        status += " It was stopped at its timeout."
    elif command.limit:
        status += f" It met the session's limit on {command.limit}."
    if result.next_offset < command.output_bytes and not command.running:
        status += f" For the end of its output, call read_output with {command.id}."
    text = sections([("", status), ("stdout", result.stdout), ("stderr", result.stderr)])
    return Answer(text, is_error=bool(command.exit_code))
