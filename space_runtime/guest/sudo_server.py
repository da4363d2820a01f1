"""The guest's half of `sudo`. Sandboxes ignore setuid programs, so the guest starts the command instead."""

import asyncio
import json
import os
import socket
from contextlib import suppress

from space_runtime.guest.children import Children, Launch, send_signal
from space_runtime.guest.sudo import ADDRESS
from space_runtime.guest.waiting import detach, readable
from space_runtime.wire import WireError

_MAX_REQUEST = 8 * 1024 * 1024


def listen(children: Children) -> None:
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(ADDRESS)
    listener.listen(128)
    listener.setblocking(False)
    detach(_accept(listener, children))


async def _accept(listener: socket.socket, children: Children) -> None:
    while True:
        try:
            connection, _ = await asyncio.get_running_loop().sock_accept(listener)
        except OSError:
            await asyncio.sleep(0.1)
        else:
            detach(_serve(connection, children))


async def _serve(connection: socket.socket, children: Children) -> None:
    """In: one byte with three descriptors, a line of JSON, then signal numbers. Out: the exit code."""
    with connection, suppress(OSError, ValueError, LookupError, TypeError):
        await readable(connection.fileno())
        _, stdio, _, _ = socket.recv_fds(connection, 1, 3)
        try:
            for fd in stdio:
                os.set_inheritable(fd, False)
            reader, writer = await asyncio.open_unix_connection(sock=connection.dup(), limit=_MAX_REQUEST)
            pid, exit_code = children.spawn(Launch(stdio=stdio, **json.loads(await reader.readline())))
        except WireError as error:
            writer.write(b"\1" + os.fsencode(error.message))
            writer.close()
            return
        finally:
            for fd in stdio:
                os.close(fd)
        signals = detach(_pass_signals(reader, pid))
        code = await exit_code
        signals.cancel()
        writer.write(bytes([code]))
        writer.close()


async def _pass_signals(reader: asyncio.StreamReader, pid: int) -> None:
    with suppress(OSError):
        while number := await reader.read(1):
            try:
                os.killpg(pid, number[0])
            except ProcessLookupError:
                # It has not made its own group yet.
                send_signal(pid, number[0])
