"""Loopback addresses that stand in for allowed hosts, for programs that ignore the proxy variables.

A stand-in listens only for a while after its name was looked up: meanwhile, on Linux's own kernel, no
server in the sandbox can take the same port on all addresses.
"""

import asyncio
import socket
from contextlib import suppress
from functools import cache

from space_runtime.guest.outlet import Listener, Opener, listening_socket

_FIRST_ADDRESS = int.from_bytes(socket.inet_aton("127.77.0.1"))
_MAX_NAMES = 4096
_MAX_LISTENERS = 2048
_WEB_PORTS = {80, 443}
# How long to listen after a look-up, and after a connection. Java remembers a look-up for 30 seconds.
_SECONDS_IF_SHARED = (60, 60)
_SECONDS_IF_NOT = (10, 2)


class StandIn:
    def __init__(self, host: str, address: str, open_stream: Opener) -> None:
        self.address = address
        self.listeners: dict[int, Listener] = {}
        self._host = host
        self._open_stream = open_stream
        self._timer: asyncio.TimerHandle | None = None

    def listen(self, ports: set[int]) -> bool:
        """False if a client would reach the sandbox's own server in place of the host."""
        for port in ports - self.listeners.keys():
            with suppress(OSError):
                self.listeners[port] = Listener(
                    (self.address, port), self._open_stream, self._accepted, host=self._host, port=port
                )
        self._close_in(_seconds()[0])
        taken = ports - self.listeners.keys()
        # A local web server on port 80 must not cut off every host's HTTPS.
        return not taken or (taken < ports and taken < _WEB_PORTS)

    def close(self) -> None:
        while self.listeners:
            self.listeners.popitem()[1].close()

    def _accepted(self) -> None:
        self._close_in(_seconds()[1])

    def _close_in(self, seconds: float) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = asyncio.get_running_loop().call_later(seconds, self.close)


class StandIns:
    def __init__(self, open_stream: Opener) -> None:
        self._open_stream = open_stream
        # The one that was looked up longest ago comes first.
        self._by_host: dict[str, StandIn] = {}

    def address_of(self, host: str, ports: set[int]) -> str | None:
        stand_in = self._by_host.pop(host, None) or StandIn(host, self._free_address(), self._open_stream)
        self._make_room(len(ports))
        self._by_host[host] = stand_in
        return stand_in.address if stand_in.listen(ports) else None

    def _free_address(self) -> str:
        if len(self._by_host) < _MAX_NAMES:
            return socket.inet_ntoa((_FIRST_ADDRESS + len(self._by_host)).to_bytes(4))
        oldest = self._by_host.pop(next(iter(self._by_host)))
        oldest.close()
        return oldest.address

    def _make_room(self, wanted: int) -> None:
        excess = wanted + sum(len(each.listeners) for each in self._by_host.values()) - _MAX_LISTENERS
        for stand_in in self._by_host.values():
            if excess <= 0:
                return
            excess -= len(stand_in.listeners)
            stand_in.close()


@cache
def _seconds() -> tuple[int, int]:
    """gVisor lets a server take all addresses beside one that has a single address. Linux does not."""
    with listening_socket(("127.77.0.0", 0)) as ours, socket.socket() as theirs:
        theirs.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            theirs.bind(("", ours.getsockname()[1]))
        except OSError:
            return _SECONDS_IF_NOT
    return _SECONDS_IF_SHARED
