"""A tenant's events, numbered without gaps."""

import asyncio
import threading
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any
from uuid import UUID, uuid5

from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from events.limits import KEPT_FOR, MAX_KEPT, MAX_STREAMS
from events.models import Delivery, EventType, Feed, FeedEvent, Webhook
from tenants.coordination import hints, scope
from tenants.errors import Invalid, RateLimited, SpaceError
from tenants.prepared import prepared

_EXPIRED_AT_ONCE = 2000
# The scope for deleting old events, which nothing else changes.
_EXPIRY = uuid5(scope.VISITORS, "events")

_listeners: dict[UUID, dict[asyncio.Event, asyncio.AbstractEventLoop]] = {}
_listeners_lock = threading.Lock()


def matches(kind: str, wanted: Collection[str]) -> bool:
    """Each of `wanted` is a type, or a family such as `session`. None at all means every one."""
    return not wanted or kind in wanted or kind.partition(".")[0] in wanted


@prepared
def _locked(tenant_id: UUID) -> QuerySet[Feed]:
    return Feed.objects.select_for_update().filter(tenant_id=tenant_id)


@prepared
def _enabled(tenant_id: UUID) -> QuerySet[Webhook]:
    return Webhook.objects.filter(tenant_id=tenant_id, enabled=True).only("types")


@transaction.atomic
def publish(
    tenant_id: UUID,
    kind: EventType,
    details: Sequence[dict[str, Any]],
    session: UUID | None = None,
    *,
    only_to: Webhook | None = None,
) -> list[Delivery]:
    """One event for each of `details`."""
    if not details:
        return []
    feed = _locked.first(tenant_id) or Feed.objects.select_for_update().get_or_create(tenant_id=tenant_id)[0]
    Feed.objects.filter(pk=feed.pk).update(last=feed.last + len(details))
    events = FeedEvent.objects.bulk_create(
        FeedEvent(tenant_id=tenant_id, number=number, type=kind, session=session, data=data)
        for number, data in enumerate(details, start=feed.last + 1)
    )
    webhooks = [only_to] if only_to else [each for each in _enabled(tenant_id) if matches(kind, each.types)]
    transaction.on_commit(partial(hints.give, "feed", tenant_id))
    return Delivery.objects.bulk_create(
        Delivery(webhook=webhook, event=event) for event in events for webhook in webhooks
    )


def latest_number(tenant_id: UUID) -> int:
    return Feed.objects.filter(pk=tenant_id).values_list("last", flat=True).first() or 0


@dataclass(frozen=True)
class Batch:
    events: list[FeedEvent]
    # Where to go on from. It also moves past events that were not wanted.
    cursor: int
    more: bool


def read(
    tenant_id: UUID, after: int, limit: int, *, types: Collection[str] = (), session: UUID | None = None
) -> Batch:
    """Oldest first. An `after` of 0 starts at the oldest that is kept."""
    last, rows = latest_number(tenant_id), FeedEvent.objects.filter(tenant_id=tenant_id)
    if after > last:
        raise Invalid(f"after: The latest event has the number {last}.", field="after")
    wanted = Q(type__in=[kind for kind in EventType.values if matches(kind, types)])
    wanted &= Q(session=session) if session else Q()
    found = list(rows.filter(wanted, number__gt=after, number__lte=last).order_by("number")[: limit + 1])
    if 0 < after < last and not rows.filter(number=after + 1).exists():
        message = f"The events after {after} have expired. Read the present state, and go on from {last}."
        raise SpaceError(message, code="events_expired", status=410)
    more = len(found) > limit
    return Batch(found[:limit], found[limit - 1].number if more else last, more)


def expire_old() -> None:
    _delete(FeedEvent.objects.filter(created_at__lt=timezone.now() - KEPT_FOR).order_by("created_at"))
    for tenant_id, last in Feed.objects.filter(last__gt=MAX_KEPT).values_list("tenant", "last"):
        _delete(FeedEvent.objects.filter(tenant=tenant_id, number__lte=last - MAX_KEPT).order_by("number"))


def _delete(old: QuerySet[FeedEvent]) -> None:
    while batch := list(old.values_list("pk", flat=True)[:_EXPIRED_AT_ONCE]):
        with scope.within(_EXPIRY):
            FeedEvent.objects.filter(pk__in=batch).delete()


def require_room(tenant_id: UUID) -> None:
    if len(_listeners.get(tenant_id, ())) >= MAX_STREAMS:
        message = f"The tenant has {MAX_STREAMS} event streams open, which is the limit."
        raise RateLimited(message, code="too_many_streams", retry_after=5)


@contextmanager
def listening(tenant_id: UUID) -> Iterator[asyncio.Event]:
    """It is set when something has been published for the tenant."""
    news = asyncio.Event()
    with _listeners_lock:
        _listeners.setdefault(tenant_id, {})[news] = asyncio.get_running_loop()
    try:
        yield news
    finally:
        with _listeners_lock:
            del _listeners[tenant_id][news]


def _wake(tenant_id: str) -> None:
    with _listeners_lock:
        for news, loop in _listeners.get(UUID(tenant_id), {}).items():
            with suppress(RuntimeError):
                loop.call_soon_threadsafe(news.set)


hints.listen("feed", _wake)
