"""Start-up."""

import asyncio
import ctypes
import os
import selectors
import signal
from contextlib import suppress
from pathlib import Path

from space_runtime.guest.node_link import NodeLink
from space_runtime.guest.quarters import Quarters
from space_runtime.guest.server import Server

_PR_SET_NAME = 15
_STRAY_SIGNALS = (
    signal.SIGHUP,
    signal.SIGINT,
    signal.SIGQUIT,
    signal.SIGTERM,
    signal.SIGUSR1,
    signal.SIGUSR2,
)


async def _serve(quarters: Quarters) -> None:
    for number in _STRAY_SIGNALS:
        asyncio.get_running_loop().add_signal_handler(number, lambda: None)
    server = Server(quarters)
    link = NodeLink(os.dup(0), os.dup(1), server.handle)
    server.start(link.open)
    with open(os.devnull, "r+b") as nothing:
        for standard in (0, 1, 2):
            os.dup2(nothing.fileno(), standard)
    await link.closed.wait()


def _retitle(title: bytes) -> None:
    """Keep `sudo pkill -f python` from ending the sandbox along with the user's own programs."""
    ctypes.CDLL(None).prctl(_PR_SET_NAME, title)
    command_line = Path("/proc/self/cmdline").read_bytes()
    stack = next(line for line in Path("/proc/self/maps").read_text().splitlines() if "[stack]" in line)
    bottom, top = (int(address, 16) for address in stack.split()[0].split("-"))
    start = max(bottom, top - 64 * 1024)
    offset = ctypes.string_at(start, top - start).rindex(command_line)
    ctypes.memmove(start + offset, title.ljust(len(command_line), b"\0"), len(command_line))


def main(quarters: Quarters | None = None) -> None:
    with suppress(OSError, StopIteration, ValueError):
        _retitle(b"space-guest")
    os.umask(0o022)
    # Not epoll: now and then gVisor restores an epoll that is deaf to the host's pipes.
    with asyncio.Runner(loop_factory=lambda: asyncio.SelectorEventLoop(selectors.PollSelector())) as runner:
        runner.run(_serve(quarters or Quarters()))
