"""What each process does again and again for itself, such as renewing the keys that it holds.

Unlike Celery's jobs these need no Redis, so sessions are saved and looked after while it is down.
"""

import logging
import threading
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from django.db import InterfaceError, OperationalError, connections

from tenants.coordination import hints

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Chore:
    work: Callable[[], None]
    seconds: float
    # The topic of the hints that make it due at once.
    hint: str = ""


class Chores:
    def __init__(self, chores: Iterable[Chore]) -> None:
        self._due = {chore: threading.Event() for chore in chores}
        self._stopped = False

    def start(self) -> None:
        for chore, due in self._due.items():
            if chore.hint:
                hints.listen(chore.hint, lambda _, due=due: due.set())  # type: ignore[misc]
            threading.Thread(target=self._repeat, args=[chore], name=chore.work.__name__, daemon=True).start()

    def stop(self) -> None:
        self._stopped = True

    def _repeat(self, chore: Chore) -> None:
        failing = False
        while not self._stopped:
            began = time.monotonic()
            self._due[chore].clear()
            try:
                chore.work()
                failing = False
            except Exception as error:
                if not failing and not self._stopped:
                    outage = isinstance(error, OperationalError | InterfaceError)
                    log.error("The chore %s failed: %r", chore.work.__name__, error, exc_info=not outage)
                failing = True
                connections.close_all()
            self._due[chore].wait(max(began + chore.seconds - time.monotonic(), chore.seconds / 2))
