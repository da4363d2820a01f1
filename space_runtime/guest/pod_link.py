"""PID 1 of a pod's link container. It holds the guest's stream while the node's connections come and go.

It ends when the guest does, and the guest when it does.
"""

import asyncio
import os
import signal
import socket
from contextlib import suppress
from functools import partial

from space_runtime.guest.pod_attach import GUEST_SOCKET, NODE_SOCKET
from space_runtime.guest.waiting import readable, write_all
from space_runtime.wire import ProtocolError
from space_runtime.wire.tether import Tether

_READ_BYTES = 256 * 1024


def main() -> None:
    signal.signal(signal.SIGTERM, lambda *_: _leave())
    with _listen(GUEST_SOCKET) as listener:
        guest, _ = listener.accept()
    asyncio.run(_serve(guest.fileno()))


def _leave() -> None:
    # If all its containers end with 0, a pod counts as completed, and the cause of its eviction is dropped.
    os._exit(1)


def _listen(address: str) -> socket.socket:
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(address)
    listener.listen()
    return listener


async def _serve(guest: int) -> None:
    listener = _listen(NODE_SOCKET)
    listener.setblocking(False)
    tether, known_node = Tether(guest, guest, _leave), b""
    carrying: asyncio.Task[None] | None = None
    while True:
        lender, _ = await asyncio.get_running_loop().sock_accept(listener)
        await readable(lender.fileno())
        node, pipes, _, _ = socket.recv_fds(lender, 256, 2)
        if carrying:
            carrying.cancel()
            await asyncio.wait([carrying])
        # A new node knows nothing of the last one's bytes. It finds its place as on any sandbox's pipes.
        if node != known_node:
            tether.close()
            tether, known_node = Tether(guest, guest, _leave), node
        carrying = asyncio.create_task(_carry(tether, pipes))
        carrying.add_done_callback(partial(_give_back, [lender.detach(), *pipes]))


async def _carry(tether: Tether, pipes: list[int]) -> None:
    async def receive() -> bytes:
        while True:
            with suppress(BlockingIOError):
                return os.read(pipes[0], _READ_BYTES)
            await readable(pipes[0])

    with suppress(OSError, IndexError, ProtocolError):
        for pipe in pipes:
            os.set_blocking(pipe, False)
        await tether.carry(receive, partial(write_all, pipes[1]))


def _give_back(descriptors: list[int], _: object) -> None:
    for each in descriptors:
        os.close(each)
