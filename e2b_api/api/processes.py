"""E2B's processes are commands, found by their process id or tag."""

import base64
import json
import shlex
from contextlib import aclosing, suppress
from typing import Any

from rest_framework import serializers

from e2b_api.api.connect import Call, DeadlineExceeded, Json, Messages
from e2b_api.api.requests import Lenient
from sandboxes.actions import commands
from sandboxes.actions.commands import Watch
from sandboxes.api.fields import Env, ExactText, Path
from sandboxes.limits import MAX_COMMAND_BYTES, MAX_COMMAND_SECONDS
from sandboxes.replies import MAX_NOTE, MAX_TERMINAL_SIDE, Command, Gap, Output
from sandboxes.text import shown
from tenants.api.serializers import validated
from tenants.errors import Invalid, NotFound


class _Size(Lenient):
    cols = serializers.IntegerField(default=80, min_value=0, max_value=MAX_TERMINAL_SIDE)
    rows = serializers.IntegerField(default=24, min_value=0, max_value=MAX_TERMINAL_SIDE)


class _Pty(Lenient):
    size = _Size(default=lambda: {"cols": 80, "rows": 24})


class _Config(Lenient):
    cmd = ExactText()
    args = serializers.ListField(child=ExactText(allow_blank=True), default=list, max_length=10_000)
    envs = Env(default=dict)
    cwd = Path(default="", allow_blank=True)


class _Start(Lenient):
    process = _Config()
    pty = _Pty(required=False)
    tag = serializers.CharField(default="", allow_blank=True, max_length=200)
    stdin = serializers.BooleanField(default=True)


class _Selector(Lenient):
    pid = serializers.IntegerField(required=False)
    tag = serializers.CharField(required=False)


class _Input(Lenient):
    stdin = ExactText(default="", allow_blank=True)
    pty = ExactText(default="", allow_blank=True)


class _Order(Lenient):
    process = _Selector(default=dict)
    input = _Input(required=False)
    pty = _Pty(required=False)
    signal = serializers.ChoiceField(["SIGNAL_SIGKILL", "SIGNAL_SIGTERM"], default="SIGNAL_SIGKILL")


def _start(call: Call) -> Messages:
    asked = call.read(_Start)
    config, on_terminal = asked["process"], "pty" in asked
    argv = [config["cmd"], *config["args"]]
    text = argv[-1] if argv[:-1] == ["/bin/bash", "-l", "-c"] else shlex.join(argv)
    if len(text.encode()) > MAX_COMMAND_BYTES:
        raise Invalid(f"A command has at most {MAX_COMMAND_BYTES:,} bytes. Upload a script instead.")
    note = json.dumps({"tag": asked["tag"], "config": config})
    watch = commands.stream_command(
        call.session,
        text[:4000],
        argv=argv,
        cwd=config["cwd"] and call.path(config["cwd"]),
        env=config["envs"],
        user=call.user,
        pty=asked["pty"]["size"] if on_terminal else None,
        keep_stdin=asked["stdin"] or on_terminal,
        note=note if len(note) <= MAX_NOTE else json.dumps({"tag": asked["tag"]}),
        # As in E2B, the deadline ends the process, and a disconnect doesn't.
        timeout=call.seconds or MAX_COMMAND_SECONDS,
    )
    return _events(watch)


async def _events(watch: Watch) -> Messages:
    yield {"event": {"start": {"pid": watch.command.pid}}}
    async with aclosing(watch.events()) as events:
        async for event in events:
            if isinstance(event, Output):
                name = "pty" if watch.command.pty else event.stream
                yield {"event": {"data": {name: base64.b64encode(event.data).decode()}}}
            elif event is None or isinstance(event, Gap):
                yield {"event": {"keepalive": {}}}
            elif event.timed_out:
                raise DeadlineExceeded
            else:
                status = f"exit status {event.exit_code}" + (
                    f", at the limit on {event.limit}" if event.limit else ""
                )
                end = {"exitCode": event.exit_code or 0, "exited": True, "status": status}
                yield {"event": {"end": end | ({"error": status} if event.exit_code else {})}}


def _described(command: Command) -> Json:
    """Its note has been in the sandbox, and is checked again. A command from elsewhere has none."""
    described: Json = {"pid": command.pid, "config": {"cmd": "/bin/bash", "args": ["-c", command.command]}}
    with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
        note = json.loads(command.note)
        described |= {"tag": shown(str(note["tag"]))} if note["tag"] else {}
        config = {name: note["config"][name] for name in ("cmd", "args", "envs", "cwd")}
        # It fails unless all of these are valid text.
        "".join(
            [config["cmd"], config["cwd"], *config["args"], *config["envs"], *config["envs"].values()]
        ).encode()
        described["config"] = {name: value for name, value in config.items() if value}
    return described


def _find(call: Call, selector: dict[str, Any]) -> Command:
    for command in commands.list_commands(call.session, wake=True, running=True) if selector else ():
        if command.pid == selector.get("pid") or (
            "tag" in selector and _described(command).get("tag") == selector["tag"]
        ):
            return command
    raise NotFound("The process was not found.")


def _list(call: Call) -> Json:
    running = commands.list_commands(call.session, wake=True, running=True)
    return {"processes": [_described(each) for each in reversed(running)]}


def _connect(call: Call) -> Messages:
    command = _find(call, call.read(_Order)["process"])
    return _events(commands.follow_command(call.session, command.id, offset=command.output_bytes))


def _bytes(order: Json) -> bytes:
    try:
        return b"".join(base64.b64decode(each + "==", b"-_") for each in order.get("input", {}).values())
    except ValueError:
        raise Invalid("input: This is not base64.") from None


def _send_input(call: Call) -> Json:
    order = call.read(_Order)
    commands.send_input(call.session, _find(call, order["process"]).id, _bytes(order))
    return {}


def _stream_input(call: Call) -> Json:
    if not call.messages or not all(isinstance(each, dict) for each in call.messages):
        raise Invalid("The stream must begin with the process.")
    command = _find(call, validated(_Order, call.messages[0].get("start"))["process"])
    pieces = (_bytes(validated(_Order, each["data"])) for each in call.messages if "data" in each)
    commands.send_input(call.session, command.id, b"".join(pieces))
    return {}


def _close_stdin(call: Call) -> Json:
    commands.send_input(call.session, _find(call, call.read(_Order)["process"]).id, b"", close=True)
    return {}


def _update(call: Call) -> Json:
    order = call.read(_Order)
    command = _find(call, order["process"])
    if "pty" in order:
        commands.resize_command(call.session, command.id, **order["pty"]["size"])
    return {}


def _send_signal(call: Call) -> Json:
    order = call.read(_Order)
    stop = commands.stop_command if order["signal"] == "SIGNAL_SIGKILL" else commands.terminate_command
    stop(call.session, _find(call, order["process"]).id)
    return {}


METHODS = {
    "Start": _start,
    "Connect": _connect,
    "List": _list,
    "SendInput": _send_input,
    "StreamInput": _stream_input,
    "CloseStdin": _close_stdin,
    "Update": _update,
    "SendSignal": _send_signal,
}
