"""The quota on REST calls. Counting one writes nothing to the database."""

import math
import secrets
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Protocol
from uuid import UUID

from tenants.coordination import shared_memory
from tenants.models import Member, Tenant
from tenants.quotas import REQUESTS, QuotaExceeded, limit_of

WINDOW_SECONDS = 60
# Enough for a member's open pages, which keep themselves current by REST.
LEAST_BROWSER_READS = 600

# These stop or secure work, or take it away, so no flood of other calls may stand in their way.
NEVER_REFUSED = {
    ("POST", "sessions/<uuid:id>/pause"),
    ("DELETE", "sessions/<uuid:id>"),
    ("GET", "sessions/<uuid:id>/export"),
    ("DELETE", "api-keys/<uuid:id>"),
    ("DELETE", "api-keys/current"),
    ("DELETE", "members/<uuid:id>"),
    ("DELETE", "credentials/<uuid:id>"),
    ("POST", "encryption-key/revoke"),
}


class Counter(Protocol):
    """A sliding window for each tenant, or member."""

    def take(self, tenant_id: UUID, limit: int) -> float:
        """Counts a call and returns 0, or counts nothing and returns the seconds until there is room."""

    def used(self, tenant_id: UUID) -> int: ...


class MemoryCounter:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._lock = threading.Lock()
        self._calls: dict[UUID, deque[float]] = {}

    def take(self, tenant_id: UUID, limit: int) -> float:
        with self._lock:
            now = self._clock()
            calls = self._recent(tenant_id, now)
            if len(calls) >= limit:
                return calls[-limit] + WINDOW_SECONDS - now
            calls.append(now)
            return 0

    def used(self, tenant_id: UUID) -> int:
        with self._lock:
            return len(self._recent(tenant_id, self._clock()))

    def _recent(self, tenant_id: UUID, now: float) -> deque[float]:
        calls = self._calls.setdefault(tenant_id, deque())
        while calls and calls[0] + WINDOW_SECONDS <= now:
            calls.popleft()
        return calls


class SharedCounter:
    """In Redis, by its clock. Without Redis, or while that is down, each portal counts for itself."""

    _TAKE = """
        local clock = redis.call('TIME')
        local now, limit, window = clock[1] * 1000000 + clock[2], tonumber(ARGV[1]), ARGV[2] * 1000000
        redis.call('ZREMRANGEBYSCORE', KEYS[1], 0, now - window)
        local used = redis.call('ZCARD', KEYS[1])
        if limit == 0 then return used end
        if used >= limit then
            return redis.call('ZRANGE', KEYS[1], used - limit, used - limit, 'WITHSCORES')[2] + window - now
        end
        redis.call('ZADD', KEYS[1], now, ARGV[3])
        redis.call('EXPIRE', KEYS[1], ARGV[2])
        return 0
    """

    def __init__(self) -> None:
        self._own = MemoryCounter()

    def take(self, tenant_id: UUID, limit: int) -> float:
        wait = self._ask(tenant_id, limit)
        return self._own.take(tenant_id, limit) if wait is None else wait / 1e6

    def used(self, tenant_id: UUID) -> int:
        used = self._ask(tenant_id, 0)
        return self._own.used(tenant_id) if used is None else used

    def _ask(self, tenant_id: UUID, limit: int) -> int | None:
        arguments = f"space-portal.calls.{tenant_id}", limit, WINDOW_SECONDS, secrets.token_hex(8)
        return shared_memory.attempt(lambda redis: int(redis.eval(self._TAKE, 1, *arguments)))


counter: Counter = SharedCounter()


def count_call(tenant: Tenant, method: str, route: str) -> None:
    if (method, route) not in NEVER_REFUSED:
        _take(tenant.pk, limit_of(tenant, REQUESTS))


def count_browser_call(member: Member, method: str, route: str) -> None:
    """Reads have a window for each member, so that open pages and busy agents can't shut each other out."""
    if method not in ("GET", "HEAD"):
        count_call(member.tenant, method, route)
    elif (method, route) not in NEVER_REFUSED and (limit := limit_of(member.tenant, REQUESTS)):
        _take(member.pk, max(limit, LEAST_BROWSER_READS))


def _take(window: UUID, limit: float | None) -> None:
    if wait := counter.take(window, math.ceil(limit) if limit else 2**62):
        seconds = math.ceil(wait)
        raise QuotaExceeded(REQUESTS, limit or 0, counter.used(window), f"Try again in {seconds} s.", seconds)
