"""The limits that struck one session, over all its sandboxes on this node."""

import os
import time
from collections import deque
from collections.abc import Callable

from space_runtime.wire import Message

_QUIET_SECONDS = {"memory": 2, "processes": 60, "disk": 60, "cpu": 900}


class Notices:
    def __init__(self, changed: Callable[[], None]) -> None:
        self.recent: deque[Message] = deque(maxlen=20)
        self.last_struck: dict[str, float] = {}
        self._last_told: dict[str, float] = {}
        self._changed = changed

    def add(self, limit: str, message: str) -> None:
        now = self.last_struck[limit] = time.time()
        if now - self._last_told.get(limit, 0) >= _QUIET_SECONDS[limit]:
            self._last_told[limit] = now
            self.recent.append({"id": os.urandom(8).hex(), "at": now, "limit": limit, "message": message})
            self._changed()
