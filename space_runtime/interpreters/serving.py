"""The loop that the Python and SQL interpreters share."""

from __future__ import annotations

import contextlib
import importlib
import json
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

MAX_RESULT_BYTES = 8 * 1024 * 1024
MAX_TEXT = 100_000

_REQUESTS, _EVENTS = 3, 4
_sending = threading.RLock()


class _Interrupts:
    """SIGINT raises inside a cell and nowhere else, so no event is ever cut in half."""

    def __init__(self) -> None:
        self.allowed = self.missed = False

    def handle(self, *_: object) -> None:
        if self.allowed:
            raise KeyboardInterrupt
        self.missed = True

    @contextlib.contextmanager
    def held_back(self) -> Iterator[None]:
        if threading.current_thread() is not threading.main_thread():
            yield
            return
        allowed, self.allowed, self.missed = self.allowed, False, False
        try:
            yield
        finally:
            self.allowed = allowed
        if allowed and self.missed:
            raise KeyboardInterrupt


_interrupts = _Interrupts()


def _send(event: dict[str, Any]) -> None:
    line = json.dumps(event, allow_nan=False).encode() + b"\n"
    if len(line) > MAX_RESULT_BYTES:
        note = f"A result of {len(line):,} bytes was left out. Write it to a file instead."
        return _send({"type": "result", "main": event.get("main"), "data": {"text/plain": note}})
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):  # A cell may have closed or replaced it.
            stream.flush()
    with _sending, _interrupts.held_back():
        rest = memoryview(line)
        while rest:
            rest = rest[os.write(_EVENTS, rest) :]


def send_result(data: dict[str, Any], *, main: bool) -> None:
    _send({"type": "result", "main": main, "data": data})


def send_error(name: str, message: str, traceback: str) -> None:
    texts = {"name": name[:200], "message": message[:MAX_TEXT], "traceback": traceback[-MAX_TEXT:]}
    _send({"type": "error", **texts})


def require(module: str, package: str) -> None:
    try:
        importlib.import_module(module)
    except ImportError:
        sys.exit(f"This template lacks {module}. Install it with `pip install {package}`.")


def _set_variables(values: dict[str, str | None]) -> None:
    for name, value in values.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


def serve(run: Callable[[dict[str, Any]], None]) -> None:
    """`run` sends a cell's results and its error."""
    for fd in (_REQUESTS, _EVENTS):
        os.set_inheritable(fd, False)
    sys.stdout = open(1, "w", 1, "utf-8", "backslashreplace", closefd=False)  # noqa: SIM115
    pid = os.getpid()
    signal.signal(signal.SIGINT, _interrupts.handle)
    _send({"type": "ready", "alarm": False})
    for line in os.fdopen(_REQUESTS, "rb"):
        request = json.loads(line)
        _set_variables(request["changed_env"])
        usual = {name: os.environ.get(name) for name in request["env"]}
        _set_variables(request["env"])
        try:
            try:
                _interrupts.allowed = True
                run(request)
            finally:
                _interrupts.allowed = False
        except KeyboardInterrupt:
            send_error("KeyboardInterrupt", "", "")
        if os.getpid() != pid:
            os._exit(0)  # The child of a fork has run off the end of its cell.
        signal.signal(signal.SIGINT, _interrupts.handle)
        _set_variables(usual)
        _send({"type": "done", "alarm": any(signal.getitimer(signal.ITIMER_REAL))})
