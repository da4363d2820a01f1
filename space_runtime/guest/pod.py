"""PID 1 of a pod's sandbox. Its link is a socket to the pod's other container: stdout would be logged."""

import asyncio
import os
import signal
import socket
import sys
import time
from contextlib import suppress
from pathlib import Path

from space_runtime.furnishing import FILES
from space_runtime.guest import main as guest
from space_runtime.guest import procfs
from space_runtime.guest.children import send_signal
from space_runtime.guest.container import Container
from space_runtime.guest.pod_attach import GUEST_SOCKET
from space_runtime.guest.waiting import detach
from space_runtime.wire import Message

_CONNECT_TRIES = 6000
_LOOK_SECONDS = 0.1
# A process with less than this share is not to blame. The kernel may just have ended the one that was.
_CULPRITS_SHARE = 1 / 8


class Pod(Container):
    """Ends the largest process a little below the container's limit, where a cluster may end them all."""

    def __init__(self, memory_bytes: int) -> None:
        super().__init__()
        self._memory_bytes = memory_bytes
        self._kills = 0
        self._watching: asyncio.Task[None] | None = None

    def configure(self, hello: Message) -> None:
        self._watching = self._watching or detach(self._watch_memory())

    def out_of_memory_kills(self) -> int:
        return super().out_of_memory_kills() + self._kills

    async def _watch_memory(self) -> None:
        least_pages = self._memory_bytes * _CULPRITS_SHARE / os.sysconf("SC_PAGE_SIZE")
        while True:
            await asyncio.sleep(_LOOK_SECONDS)
            if self.usage()["memory_bytes"] <= self._memory_bytes:
                continue
            largest = max(procfs.table(), key=lambda process: process.resident_pages, default=None)
            if largest and largest.resident_pages >= least_pages:
                self._kills += 1
                send_signal(largest.pid, signal.SIGKILL)
                while (dying := procfs.read(largest.pid)) and not dying.ended:
                    await asyncio.sleep(_LOOK_SECONDS)


def main() -> None:
    # Kubernetes opens every volume to everyone, and gives the hostname the pod's own address.
    for folder, mode in (("/tmp", 0o1777), ("/dev/shm", 0o1777), ("/run", 0o755)):
        os.chmod(folder, mode)
    with suppress(OSError):
        Path("/etc/hosts").write_text(FILES["/etc/hosts"])
    with _connect() as link:
        for standard in (0, 1):
            os.dup2(link.fileno(), standard)
    guest.main(Pod(int(sys.argv[2])))


def _connect() -> socket.socket:
    link = socket.socket(socket.AF_UNIX)
    for _ in range(_CONNECT_TRIES):
        if not link.connect_ex(GUEST_SOCKET):
            return link
        time.sleep(0.01)
    raise SystemExit("The pod's link container does not answer.")
