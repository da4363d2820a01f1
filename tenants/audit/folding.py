"""For what comes again and again, such as a page that fetches one file: one entry a minute."""

import threading
import time
from collections import OrderedDict
from typing import Any

from django.db import models

from tenants.audit.actors import current
from tenants.audit.chain import record
from tenants.models import Tenant

REPEAT_SECONDS = 60
_MOST_REMEMBERED = 10_000

_recorded_at: OrderedDict[int, float] = OrderedDict()
_lock = threading.Lock()


def record_folded(tenant: Tenant, action: str, target: models.Model, /, **details: Any) -> None:
    """Call it before any byte is handed over: what can't be recorded is not read."""
    # Salted for each process, so nobody can choose a path that passes for another.
    same = hash(repr((current(), action, target.pk, details)))
    now = time.monotonic()
    if now - _recorded_at.get(same, now - REPEAT_SECONDS - 1) < REPEAT_SECONDS:
        return
    record(tenant, action, target, **details)
    with _lock:
        _recorded_at[same] = now
        _recorded_at.move_to_end(same)
        if len(_recorded_at) > _MOST_REMEMBERED:
            _recorded_at.popitem(last=False)
