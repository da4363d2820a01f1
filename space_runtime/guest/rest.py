"""Whether nothing can happen in the sandbox until the node sends something, so that it may be stopped.

No kernel tells of other processes' timers. So every process must be one whose waiting the guest understands.
"""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager

from space_runtime.guest.procfs import Process

# These wait for news, and make none.
_STANDING_OPS = {"status", "journal.follow", "terminal.attach", "watcher.follow"}
_CLOCK_TICK_SECONDS = 0.01
_WAKING_TICKS = 2


class Rest:
    def __init__(self) -> None:
        self._calls = 0
        self._threads_seconds = 0.0
        self._waited: set[int] = set()

    @contextmanager
    def serving(self, op: str) -> Iterator[None]:
        self._calls += (counts := op not in _STANDING_OPS)
        try:
            yield
        finally:
            self._calls -= counts

    def have_run(
        self, processes: list[Process], ticks_before: dict[int, int], waiting: set[int], *, woken: bool
    ) -> bool:
        """Since the last call. `woken` by a save of memory, any process may have been charged a tick or two.

        In one that only waits, counting those would make each snapshot the reason for the next.
        """
        waited, self._waited = self._waited, {p.pid for p in processes if p.pid in waiting and p.threads == 1}
        excused = dict.fromkeys(waited & self._waited, _WAKING_TICKS if woken else 0)
        return ticks_before.keys() != {p.pid for p in processes} or any(
            abs(p.cpu_ticks - ticks_before[p.pid]) > excused.get(p.pid, 0) for p in processes
        )

    def is_complete(self, processes: list[Process], waiting: set[int]) -> bool:
        """`waiting` are the processes that wait for input from the guest, and for nothing else."""
        # A thread goes on when the call that it serves is cancelled.
        before, self._threads_seconds = self._threads_seconds, time.process_time() - time.thread_time()
        timers = asyncio.get_running_loop()._scheduled  # type: ignore[attr-defined]
        return (
            not self._calls
            and self._threads_seconds - before < 1.5 * _CLOCK_TICK_SECONDS
            and all(timer.cancelled() for timer in timers)
            and all(process.pid in waiting and process.threads == 1 for process in processes)
        )
