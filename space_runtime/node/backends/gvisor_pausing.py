"""Pausing a gVisor sandbox through its control socket, as `runsc pause` and `resume` do.

Starting runsc twice would be a third of a snapshot's stall. Pauses nest, and one resume too many ends the
sandbox, so a note beside it says whether it is paused.
"""

import asyncio
import json
import os
import socket
from pathlib import Path

from space_runtime.layer import handles
from space_runtime.node import processes
from space_runtime.node.backends.base import BackendError, Sandbox, bare_environment

_NOTE = "paused"
_MAX_ANSWER_BYTES = 4096
# A process of its own does both, wherever the node dies. It overwrites, so it works on a full disk.
_SEND_AND_NOTE = f'printf %s "$1" && printf %s "$2" 1<>{_NOTE}'


def note_start(sandbox: Sandbox) -> None:
    Path(sandbox.folder, _NOTE).write_text("0")


async def set_paused(sandbox: Sandbox, paused: bool, seconds: float) -> None:
    """Safe to repeat."""
    wanted, verb = str(int(paused)), "Pause" if paused else "Resume"
    if Path(sandbox.folder, _NOTE).read_text() == wanted:
        return
    request = json.dumps({"method": f"containerManager.{verb}", "arg": None})
    try:
        with _connect(sandbox) as control:
            await processes.run(
                ["/bin/sh", "-c", _SEND_AND_NOTE, sandbox.id, request, wanted],
                timeout=seconds,
                stdout=control,
                cwd=sandbox.folder,
                env=bare_environment(),
            )
            answer = await asyncio.wait_for(_answer(control), seconds)
    except (OSError, processes.ProgramFailed) as error:
        raise BackendError(
            f"gVisor did not {verb.lower()}. {getattr(error, 'strerror', error) or ''}"
        ) from None
    if answer.get("success") is not True:
        Path(sandbox.folder, _NOTE).write_text(str(int(not paused)))
        raise BackendError(f"gVisor did not {verb.lower()}. {answer.get('err')}")


def _connect(sandbox: Sandbox) -> socket.socket:
    control = socket.socket(socket.AF_UNIX)
    try:
        control.setblocking(False)
        # The whole path is too long for a socket's address.
        path = Path(sandbox.folder, "state", f"runsc-{sandbox.id}.sock")
        with handles.closing(os.open(path, os.O_PATH)) as handle:
            control.connect(handles.path_of(handle))
    except OSError:
        control.close()
        raise
    return control


async def _answer(control: socket.socket) -> dict[str, object]:
    received = b""
    while more := await asyncio.get_running_loop().sock_recv(control, _MAX_ANSWER_BYTES - len(received)):
        received += more
        try:
            return dict(json.loads(received))
        except (ValueError, TypeError, RecursionError):
            if len(received) == _MAX_ANSWER_BYTES:
                break
    raise BackendError("gVisor gave no proper answer.")
