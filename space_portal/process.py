"""What the commands that run until they are stopped have in common."""

import errno
import os
import resource
import signal
import socket
import threading
from contextlib import suppress
from types import FrameType

from space_portal.environment import SettingError

_OPEN_FILES = 32768  # Each request in flight holds a socket and the database's files.
_LAST_THREADS_SECONDS = 3


def say(text: str) -> None:
    with suppress(OSError):  # A closed terminal must not stop sessions from being saved.
        print(text, flush=True)


class StopRequest:
    """During set-up a signal interrupts. Once sessions may be running, it only asks."""

    def __init__(self) -> None:
        self.asked = False
        self.interrupts = True
        signal.signal(signal.SIGINT, self._on_signal)
        signal.signal(signal.SIGTERM, self._on_signal)
        if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # As it is under nohup.
            signal.signal(signal.SIGHUP, self._on_signal)

    def _on_signal(self, number: int, frame: FrameType | None) -> None:
        first, self.asked = not self.asked, True
        if first and self.interrupts:
            raise KeyboardInterrupt


def listen(host: str, port: int) -> socket.socket:
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        family, _, _, _, address = min(found, key=lambda entry: entry[0] != socket.AF_INET)
        return socket.create_server(address, family=family, backlog=1024, dualstack_ipv6=host == "::")
    except (OSError, ValueError) as error:
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            raise SettingError(f"Port {port} is in use. Choose another with --port; 0 picks one.") from None
        raise SettingError(f"Can't listen on {host}, port {port}: {error}") from None


def allow_many_files() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, _OPEN_FILES)
    if 0 <= soft < wanted:
        with suppress(OSError, ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def leave_soon(status: int) -> int:
    """Python waits at exit for every pool's threads, and one may be stuck on a client that has gone."""
    watchdog = threading.Timer(_LAST_THREADS_SECONDS, os._exit, [status])
    watchdog.daemon = True
    watchdog.start()
    return status
