"""Connections from outside to the sandbox's own ports, and the list of those that listen."""

import asyncio
import os
import socket
import struct
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from space_runtime.guest import procfs
from space_runtime.wire import Stream, WireError

_READ_BYTES = 64 * 1024
_MAX_LISTED = 1000
# A server whose backlog is full drops the first attempts.
_CONNECT_SECONDS = 30
_LISTENING = "0A"
_LOOPBACK = ("127.0.0.1", "::1")
_EVERY_ADDRESS = ("0.0.0.0", "::")


class Listener(NamedTuple):
    port: int
    address: str
    inode: str


class Ports:
    def __init__(self) -> None:
        self._dialled: set[int] = set()

    async def list(self, stream: Stream) -> None:
        own = self._own_listeners()
        told: set[int] = set()
        found = sorted(each for each in _listeners() if (each.address, each.port) not in own)
        holders = _socket_holders() if found else {}
        for port, address, inode in found:
            if port not in told and len(told) < _MAX_LISTED:
                told.add(port)
                process = procfs.read(holders[inode]) if inode in holders else None
                await stream.send(
                    {
                        "port": port,
                        "address": address,
                        "pid": process and process.pid,
                        "process": process and process.name,
                        "command": process and procfs.command_line(process.pid),
                    }
                )

    async def connect(self, stream: Stream) -> None:
        port = stream.args["port"]
        barred = {address for address, own_port in self._own_listeners() if own_port == port}
        if barred.isdisjoint(_EVERY_ADDRESS):
            for address in _addresses_to_try(port):
                if address not in barred and (connection := await _dial(address, port)):
                    with connection:
                        self._dialled.add(connection.fileno())
                        try:
                            return await carry(stream, connection)
                        finally:
                            self._dialled.remove(connection.fileno())
        raise WireError("not_listening", f"Nothing listens on port {port}.")

    def _own_listeners(self) -> set[tuple[str, int]]:
        """The gateway's. Whoever reached one from outside would act with the session's credentials."""
        found = set()
        for number in {int(name) for name in os.listdir("/proc/self/fd")} - self._dialled:
            with suppress(OSError):
                held = socket.socket(fileno=number)
                try:
                    if held.family != socket.AF_UNIX and held.getsockopt(
                        socket.SOL_SOCKET, socket.SO_ACCEPTCONN
                    ):
                        found.add(held.getsockname()[:2])
                finally:
                    held.detach()
        return found


async def carry(stream: Stream, connection: socket.socket) -> None:
    """Pass bytes both ways until both have ended. Either may end first."""
    loop = asyncio.get_running_loop()

    async def inwards() -> None:
        # A server may answer and close without reading all. Its answer must still get out.
        with suppress(OSError, WireError):
            async for item in stream:
                if isinstance(item, bytes):
                    await loop.sock_sendall(connection, item)
            connection.shutdown(socket.SHUT_WR)

    await stream.send({"type": "connected"})
    feeder = asyncio.create_task(inwards())
    try:
        while data := await loop.sock_recv(connection, _READ_BYTES):
            await stream.send(data)
            await asyncio.sleep(0)  # Neither call waits while there is data and room.
        await stream.send({"type": "eof"})
        await feeder
    except OSError:
        raise WireError("reset", "The server broke the connection.") from None
    finally:
        # The loop must have stopped watching the descriptor before its number can be reused.
        feeder.cancel()
        loop.remove_reader(connection)
        loop.remove_writer(connection)


async def _dial(address: str, port: int) -> socket.socket | None:
    loop = asyncio.get_running_loop()
    try:
        connection = socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET)
    except OSError:
        return None
    try:
        connection.setblocking(False)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        async with asyncio.timeout(_CONNECT_SECONDS):
            await loop.sock_connect(connection, (address, port))
        # With nothing there, the kernel may pick that very port as the source and connect it to itself.
        if connection.getsockname()[:2] == (address, port):
            raise ConnectionRefusedError
    except BaseException as error:
        loop.remove_writer(connection)
        connection.close()
        if isinstance(error, TimeoutError):
            raise WireError("not_listening", f"The server on port {port} accepts no connections.") from None
        if isinstance(error, OSError):
            return None
        raise
    return connection


def _addresses_to_try(port: int) -> Iterator[str]:
    yield from _LOOPBACK
    others = {each.address for each in _listeners() if each.port == port}
    yield from sorted(others - {*_LOOPBACK, *_EVERY_ADDRESS})


def _listeners() -> Iterator[Listener]:
    for table, family in (("tcp", socket.AF_INET), ("tcp6", socket.AF_INET6)):
        with suppress(OSError), open(f"/proc/net/{table}") as lines:
            for fields in map(str.split, lines):
                if fields[3] == _LISTENING:
                    address, port = fields[1].split(":")
                    words = [int(address[at : at + 8], 16) for at in range(0, len(address), 8)]
                    packed = struct.pack(f"={len(words)}I", *words)
                    yield Listener(int(port, 16), socket.inet_ntop(family, packed), fields[9])


def _socket_holders() -> dict[str, int]:
    """By inode. Where workers share a socket, the oldest process stands for them."""
    holders: dict[str, int] = {}
    for pid in sorted(procfs.pids()):
        with suppress(OSError):
            for number in os.listdir(f"/proc/{pid}/fd"):
                if (target := procfs.link(pid, f"fd/{number}")).startswith("socket:["):
                    holders.setdefault(target[8:-1], pid)
    return holders
