"""Redis, for what may be lost: nothing that is kept there is needed for a right answer."""

import logging
import time
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

from django.conf import settings

log = logging.getLogger(__name__)

T = TypeVar("T")

_PATIENCE_SECONDS = 1
_REST_SECONDS = 3

_resting_until = 0.0


@cache
def client() -> Any:
    from redis import Redis
    from redis.backoff import NoBackoff
    from redis.retry import Retry

    return Redis.from_url(
        settings.SPACE_REDIS_URL,
        socket_timeout=_PATIENCE_SECONDS,
        socket_connect_timeout=_PATIENCE_SECONDS,
        retry=Retry(NoBackoff(), 1),
        health_check_interval=10,
    )


def attempt(work: Callable[[Any], T]) -> T | None:
    """None without Redis. After a failure it is left alone for a while, so that few calls wait for it."""
    global _resting_until
    if not settings.SPACE_REDIS_URL or time.monotonic() < _resting_until:
        return None
    from redis import RedisError

    try:
        result = work(client())
    except RedisError as error:
        if not _resting_until:
            log.warning("Redis can't be reached (%s).", type(error).__name__)
        _resting_until = time.monotonic() + _REST_SECONDS
        return None
    _resting_until = 0
    return result
