"""The node that `space up` runs as its child."""

import logging
import os
import subprocess
import sys
import time

from space_portal.data_folder import DataFolder

logger = logging.getLogger(__name__)

_FIRST_DELAY_SECONDS = 0.25
_LONGEST_DELAY_SECONDS = 15
_STOP_SECONDS = 60


class LocalNode:
    def __init__(self, folder: DataFolder, portal_url: str, token: str) -> None:
        self._command = [
            *(sys.executable, "-P", "-m", "space_runtime.node"),
            *("--data-dir", str(folder.node), "--store", str(folder.store), "--kit", str(folder.kit)),
            *("--portal", f"ws{portal_url.removeprefix('http')}/ws/node", "--parent", str(os.getpid())),
        ]
        self._token = token
        self._process: subprocess.Popen[bytes] | None = None
        self._started_at = self._start_after = 0.0
        self._delay = _FIRST_DELAY_SECONDS
        self.deaths = 0

    def keep_running(self) -> None:
        """Call this often."""
        now = time.monotonic()
        if self._process is not None and (status := self._process.poll()) is not None:
            if now - self._started_at > _LONGEST_DELAY_SECONDS:
                self._delay = _FIRST_DELAY_SECONDS
            logger.warning("The node ended with status %d. It starts again in %g s.", status, self._delay)
            self._process, self._start_after = None, now + self._delay
            self._delay = min(2 * self._delay, _LONGEST_DELAY_SECONDS)
            self.deaths += 1
        if self._process is None and now >= self._start_after:
            self._started_at = now
            self._process = subprocess.Popen(
                self._command,
                env={**os.environ, "SPACE_NODE_TOKEN": self._token},
                stdin=subprocess.DEVNULL,
                start_new_session=True,  # Ctrl-C must reach only the portal, which pauses sessions first.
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
