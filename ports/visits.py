"""Audit records of ways in that are used in bursts: one for a burst, not one for each request."""

import threading
import time
from collections.abc import Hashable
from typing import Any

from sandboxes.models import Session
from tenants import audit

PREVIEW_SECONDS = 3600
FORWARD_SECONDS = 60
_MAX_REMEMBERED = 10_000

_quiet_until: dict[Hashable, float] = {}
_recording = threading.Lock()


def record_once(seconds: float, actor: audit.Actor, session: Session, action: str, **details: Any) -> bool:
    """False if the same was recorded within that time."""
    visit, now = (actor, session.pk, action, *details.values()), time.monotonic()
    if _quiet_until.get(visit, 0) > now:
        return False
    with _recording, audit.acting_as(actor):
        if _quiet_until.get(visit, 0) > now:
            return False
        audit.record(session.tenant_id, action, session, **details)
        if len(_quiet_until) >= _MAX_REMEMBERED:
            _quiet_until.clear()
        _quiet_until[visit] = now + seconds
    return True
