"""Shows whether one pod can reach another: `listen PORT`, and `reach PORT SECONDS ADDRESS...`."""

import os
import signal
import socket
import sys
import time
from contextlib import suppress

_TRIES = 4


def main() -> None:
    action, port, *rest = sys.argv[2:]
    if action == "listen":
        _listen(int(port))
    else:
        print("reached", *(address for address in rest[1:] if _reaches(address, int(port), float(rest[0]))))


def _listen(port: int) -> None:
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
    both = socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if both else socket.AF_INET
    with socket.create_server(("", port), family=family, dualstack_ipv6=both) as listener:
        while True:
            with suppress(OSError):
                listener.accept()[0].close()


def _reaches(address: str, port: int, seconds: float) -> bool:
    """One miss may be a lost packet, or a route that isn't there yet."""
    for _ in range(_TRIES):
        next_try = time.monotonic() + seconds
        with socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET) as probe:
            probe.settimeout(seconds)
            if not probe.connect_ex((address, port)):
                return True
        time.sleep(max(next_try - time.monotonic(), 0))
    return False
