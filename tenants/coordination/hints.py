"""Tells every process that something in the database has changed.

A hint only saves time. It may be lost, so whoever listens also looks by itself now and then.
"""

import logging
import queue
import secrets
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from operator import methodcaller
from typing import Any

from django.conf import settings

from tenants.coordination import shared_memory

log = logging.getLogger(__name__)

_CHANNEL = "space-portal.hints"
_OURS = secrets.token_hex(8)

_listeners: dict[str, Callable[[str], None]] = {}
_outbox: queue.Queue[str] = queue.Queue(10_000)


def listen(topic: str, listener: Callable[[str], None]) -> None:
    """`listener` is given the hint's subject, on any thread, and must return at once."""
    _listeners[topic] = listener


def give(topic: str, subject: object = "") -> None:
    """This process hears it before the call returns. It never waits for Redis."""
    if listener := _listeners.get(topic):
        listener(str(subject))
    if settings.SPACE_REDIS_URL:
        with suppress(queue.Full):
            _outbox.put_nowait(f"{_OURS} {topic} {subject}")


def start() -> None:
    for work in (_send_forever, _hear_forever) if settings.SPACE_REDIS_URL else ():
        threading.Thread(target=work, name="hints", daemon=True).start()


def _send_forever() -> None:
    while True:
        shared_memory.attempt(methodcaller("publish", _CHANNEL, _outbox.get()))


def _hear_forever() -> None:
    while True:
        shared_memory.attempt(_hear)
        time.sleep(1)


def _hear(redis: Any) -> None:
    with redis.pubsub(ignore_subscribe_messages=True) as channel:
        channel.subscribe(_CHANNEL)
        while True:
            if message := channel.get_message(timeout=5):
                try:
                    sender, topic, subject = message["data"].decode().split(" ", 2)
                    if sender != _OURS and topic in _listeners:
                        _listeners[topic](subject)
                except ValueError:
                    log.warning("A hint from Redis could not be read.")
