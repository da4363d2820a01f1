"""Background work in a lane for each node, so that a slow node holds up no other."""

import logging
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field

from django.db import InterfaceError, OperationalError

from sandboxes.threads import tidily

log = logging.getLogger(__name__)

# Far more than a node has sessions. A node can ask for work, and must not fill the memory with it.
_MOST_WAITING = 20_000


@dataclass
class _Lane:
    waiting: OrderedDict[Hashable, Callable[[], object]] = field(default_factory=OrderedDict)
    started: set[Hashable] = field(default_factory=set)
    threads: int = 0


class Lanes:
    def __init__(self, name: str, threads_each: int) -> None:
        self._name = name
        self._threads_each = threads_each
        self._lock = threading.Lock()
        self._lanes: dict[Hashable, _Lane] = {}

    def soon(self, node: Hashable, subject: Hashable, work: Callable[[], object]) -> None:
        """Returns at once. Work on one subject runs in order, and all that waits for it is done once."""
        with self._lock:
            lane = self._lanes.setdefault(node, _Lane())
            if subject in lane.waiting or len(lane.waiting) >= _MOST_WAITING:
                return
            lane.waiting[subject] = work
            if subject in lane.started or lane.threads >= self._threads_each:
                return
            lane.threads += 1
        threading.Thread(target=self._work, args=[node, lane], name=self._name, daemon=True).start()

    def _work(self, node: Hashable, lane: _Lane) -> None:
        subject = None
        while True:
            with self._lock:
                lane.started.discard(subject)
                if (
                    subject := next((each for each in lane.waiting if each not in lane.started), None)
                ) is None:
                    lane.threads -= 1
                    if not lane.threads:
                        del self._lanes[node]
                    return
                work = lane.waiting.pop(subject)
                lane.started.add(subject)
            try:
                tidily(work)
            except (OperationalError, InterfaceError) as error:
                log.warning("The %s of %s met a failure of the database: %r", self._name, subject, error)
            except Exception:
                log.exception("The %s of %s failed.", self._name, subject)
