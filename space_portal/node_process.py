"""A node as a child process, which is started again if it dies."""

import logging
import math
import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

logger = logging.getLogger(__name__)

_FIRST_DELAY_SECONDS = 0.25
_LONGEST_DELAY_SECONDS = 15
_STOP_SECONDS = 60
_NOT_FOR_NODES = ("DATABASE_URL", "REDIS_URL", "SPACE_JOIN_TOKEN", "SPACE_METRICS_TOKEN")


def node_command(folder: Path, kit: Path) -> list[str]:
    return [sys.executable, "-P", "-m", "space_runtime.node", "--data-dir", str(folder), "--kit", str(kit)]


class NodeProcess:
    def __init__(
        self, folder: Path, kit: Path, portal_url: str, token: str, *, store: Path | None = None
    ) -> None:
        self._pulse, self._its_end = os.pipe()
        for end in (self._pulse, self._its_end):
            os.set_blocking(end, False)
        self._silent_after = math.inf
        self._command = [
            *node_command(folder, kit),
            *(("--store", str(store)) if store else ()),
            *("--portal", f"ws{portal_url.removeprefix('http')}/ws/node", "--parent", str(os.getpid())),
            *("--pulse", str(self._its_end)),
        ]
        self._token = token
        self._process: subprocess.Popen[bytes] | None = None
        self._started_at = self._start_after = 0.0
        self._delay = _FIRST_DELAY_SECONDS
        self.deaths = 0

    def keep_running(self) -> None:
        """Call this often."""
        now = time.monotonic()
        with suppress(BlockingIOError):
            self._silent_after = now + float(os.read(self._pulse, 2**16).split()[-1])
        if self._process is not None and now > self._silent_after:
            logger.warning("The node hangs, so it is killed. The next one takes over its sandboxes.")
            self._process.kill()
            self._silent_after = math.inf
        if self._process is not None and (status := self._process.poll()) is not None:
            if now - self._started_at > _LONGEST_DELAY_SECONDS:
                self._delay = _FIRST_DELAY_SECONDS
            logger.warning("The node ended with status %d. It starts again in %g s.", status, self._delay)
            self._process, self._start_after = None, now + self._delay
            self._delay = min(2 * self._delay, _LONGEST_DELAY_SECONDS)
            self.deaths += 1
        if self._process is None and now >= self._start_after:
            self._started_at, self._silent_after = now, math.inf
            self._process = subprocess.Popen(
                self._command,
                env={name: value for name, value in os.environ.items() if name not in _NOT_FOR_NODES}
                | {"SPACE_NODE_TOKEN": self._token},
                stdin=subprocess.DEVNULL,
                pass_fds=[self._its_end],
                start_new_session=True,  # Ctrl-C must reach only the parent, which sees to sessions first.
            )

    def stop(self) -> None:
        if self._process is None:
            return
        self._process.terminate()
        try:
            self._process.wait(_STOP_SECONDS)
        except subprocess.TimeoutExpired:
            logger.warning("The node didn't stop, so it was killed. The next start adopts its sandboxes.")
            self._process.kill()
            self._process.wait()
