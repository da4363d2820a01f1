"""`space shell`: the same terminal that the browser shows."""

import asyncio
import json
import os
import signal
import sys
import termios
import tty
from argparse import Namespace
from contextlib import suppress
from urllib.parse import urlencode

from websockets.asyncio.client import ClientConnection
from websockets.exceptions import ConnectionClosed

from space_client import tunnel
from space_client.client import Client
from space_client.commands.finding import find_session
from space_client.commands.printing import note
from space_client.errors import ClientError
from space_client.settings import Settings

_LEAVE = b"\x1d"
_CLEAR = b"\x1b[H\x1b[2J"
# What a full-screen program may have left on: another screen, the mouse, bracketed paste, no cursor.
_RESET = b"\x1b[?1047l\x1b[?1000l\x1b[?1002l\x1b[?1003l\x1b[?2004l\x1b[?25h\x1b[0m\r\n"


def run(client: Client, options: Namespace) -> int:
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise ClientError("This needs a terminal. In a script, use `space run`.")
    path = f"/sessions/{find_session(client, options.session).id}/terminal"
    usual = termios.tcgetattr(0)
    tty.setraw(0, termios.TCSANOW)
    try:
        exit_code = asyncio.run(
            _attach(client.settings, f"{path}?{urlencode({'name': options.name, **_size()})}")
        )
    finally:
        _show(_RESET)
        termios.tcsetattr(0, termios.TCSADRAIN, usual)
    if exit_code is None:
        note("You have left. The terminal goes on running.")
    return exit_code or 0


def _size() -> dict[str, int]:
    cols, rows = os.get_terminal_size(1)
    return {"cols": cols or 80, "rows": rows or 24}


def _show(data: bytes) -> None:
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()


async def _attach(settings: Settings, path: str) -> int | None:
    async with await tunnel.dial(settings, path, {}) as socket:
        typing = asyncio.create_task(_type(socket))
        with suppress(ConnectionClosed):
            async for frame in socket:
                if isinstance(frame, bytes):
                    _show(frame)
                elif (message := json.loads(frame))["type"] == "exit":
                    return int(message["exit_code"] or 0)
                elif message["type"] == "reset":
                    _show(_CLEAR)
                elif message["type"] == "paused":
                    _show(b"\r\n[The session is paused. A key wakes it.]")
                elif message["type"] == "error":
                    raise ClientError(message["message"])
        await asyncio.wait([typing], timeout=1)
        if typing.done() and not typing.exception():
            return None
        raise ClientError("The connection was lost. The terminal goes on running: join it again.")


async def _type(socket: ClientConnection) -> None:
    loop = asyncio.get_running_loop()
    outgoing: asyncio.Queue[bytes | str] = asyncio.Queue()

    def read() -> None:
        try:
            outgoing.put_nowait(os.read(0, 4096) or _LEAVE)
        except OSError:
            outgoing.put_nowait(_LEAVE)

    loop.add_reader(0, read)
    loop.add_signal_handler(
        signal.SIGWINCH, lambda: outgoing.put_nowait(json.dumps({"type": "resize", **_size()}))
    )
    while (frame := await outgoing.get()) != _LEAVE:
        await socket.send(frame)
    loop.remove_reader(0)
    await socket.close()
