"""The lease under which a node that has joined may run sandboxes. When it ends, they may be run elsewhere."""

import asyncio
import math
import time
from collections.abc import Callable

from space_runtime.store import StoreError

# The rest of the lease is for freezing, and for clocks that run at different speeds.
_USED_SHARE = 0.75
_LOOK_SECONDS = 0.1


def now() -> float:
    """Goes on while the machine is suspended."""
    return time.clock_gettime(getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC))


class Fence:
    def __init__(self, *, leased: bool = False) -> None:
        self.on_close: Callable[[], None] = lambda: None
        self._closes_at = -math.inf if leased else math.inf
        self._noticed = leased
        self.lease_seconds: float | None = None

    @property
    def closed(self) -> bool:
        return now() >= self._closes_at

    def renew(self, asked_at: float, seconds: float | None) -> None:
        """Counted from before the portal was asked, so it ends here before it ends there."""
        self._look()  # If it ran out unseen, the sessions may have moved.
        self._closes_at = math.inf if seconds is None else asked_at + _USED_SHARE * seconds
        self._noticed, self.lease_seconds = False, seconds

    def check(self) -> None:
        """From any thread. It ends a save or a restore, so that the session can be frozen."""
        if self.closed:
            raise StoreError("The node is cut off from the portal.")

    async def watch(self) -> None:
        # A timer would sleep through a suspension.
        while self._closes_at < math.inf:
            self._look()
            await asyncio.sleep(_LOOK_SECONDS)

    def _look(self) -> None:
        if self.closed and not self._noticed:
            self._noticed = True
            self.on_close()
