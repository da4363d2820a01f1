"""Hands jobs to a few `worker` processes. One that fails or hangs costs only its job."""

import atexit
import json
import logging
import os
import queue
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

log = logging.getLogger(__name__)

WORKERS = 2
WAIT_SECONDS = 10
# The worker keeps its own, much shorter time. This is for when that fails.
KILL_SECONDS = 20


class _Worker:
    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None

    def ask(self, line: bytes) -> bytes:
        if self._process is None or self._process.poll() is not None:
            self.stop()
            self._process = subprocess.Popen(
                [sys.executable, "-I", Path(__file__).with_name("worker.py")],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                # A traceback could quote a tenant's file.
                stderr=subprocess.DEVNULL,
                env={name: value for name, value in os.environ.items() if name == "LD_LIBRARY_PATH"},
            )
        process = self._process
        assert process.stdin and process.stdout
        deadline = threading.Timer(KILL_SECONDS, process.kill)
        deadline.daemon = True
        deadline.start()
        try:
            process.stdin.write(line)
            process.stdin.flush()
            if not (reply := process.stdout.readline()).endswith(b"\n"):
                raise ChildProcessError("it ended without an answer")
            return reply
        except OSError:
            self.stop()
            raise
        finally:
            deadline.cancel()

    def stop(self) -> None:
        process, self._process = self._process, None
        if process:
            with suppress(OSError), process:
                process.kill()


# The last one used comes first, so a second process starts only when two jobs meet.
_idle: queue.LifoQueue[_Worker] = queue.LifoQueue()
for _ in range(WORKERS):
    _idle.put(_worker := _Worker())
    atexit.register(_worker.stop)


def _answer(line: bytes) -> bytes:
    worker = _idle.get(timeout=WAIT_SECONDS)
    try:
        return worker.ask(line)
    finally:
        _idle.put(worker)


def run(job: str, *arguments: str) -> Any:
    """None if it couldn't be done."""
    try:
        return json.loads(_answer(json.dumps([job, arguments]).encode() + b"\n"))
    except (queue.Empty, OSError) as error:
        log.warning("A file is shown plainly, since the worker for %s was busy or failed: %r", job, error)
        return None
