"""Calling webhooks, signed as the Standard Webhooks specification says."""

import base64
import hmac
import logging
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta
from functools import partial
from typing import Any
from uuid import UUID

import requests
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from events.actions.webhooks import give_up_deliveries
from events.api.serializers import FeedEventSerializer
from events.limits import OLD_SECRET_LASTS, RETRY_AFTER
from events.models import Delivery, DeliveryState, Webhook
from sandboxes import lifecycle
from sandboxes.threads import tidily
from tenants import audit, keys, outbound
from tenants.api.formats import encode_json
from tenants.coordination import scope, turns
from tenants.prepared import prepared

log = logging.getLogger(__name__)

# Not the worker's own threads, which a few slow receivers would take from other jobs.
_callers = ThreadPoolExecutor(32, thread_name_prefix="webhook")
_CALLS_OF_A_TENANT = 4
_SLICE_SECONDS = 3
_GONE = 410

# The webhooks that are being served, with their tenants.
_busy: dict[UUID, UUID] = {}
_busy_lock = threading.Lock()


@prepared
def webhooks_due(now: datetime) -> QuerySet[Delivery, tuple[UUID, UUID]]:
    return Delivery.objects.filter(due_at__lte=now).values_list("webhook", "webhook__tenant").distinct()


def deliver_due() -> None:
    """Each webhook gets one call at a time, and a tenant a few."""
    due = webhooks_due(timezone.now())
    random.shuffle(due)  # Or the same slow ones would always take their tenant's share.
    for pk, tenant_id in due:
        with _busy_lock:
            if pk not in _busy and [*_busy.values()].count(tenant_id) < _CALLS_OF_A_TENANT:
                _busy[pk] = tenant_id
                _callers.submit(tidily, partial(_serve, pk))


def _serve(pk: UUID) -> None:
    try:
        with turns.turn(f"webhook {pk}", 0) as taken:
            if taken:
                _deliver_for_a_while(pk)
    except Exception:
        log.exception("Webhook %s could not be served.", pk)
    finally:
        with _busy_lock:
            _busy.pop(pk, None)


def _deliver_for_a_while(pk: UUID) -> None:
    deadline = time.monotonic() + _SLICE_SECONDS
    while time.monotonic() < deadline and not lifecycle.shutting_down.is_set():
        due = Delivery.objects.filter(webhook=pk, due_at__lte=timezone.now())
        delivery = due.select_related("event", "webhook__tenant").order_by("due_at", "event__number").first()
        if delivery is None or not keys.usable(delivery.webhook.tenant):
            return
        with scope.within(delivery.webhook.tenant_id):
            _record(delivery, _call(delivery))


def _signed_headers(webhook: Webhook, name: str, body: bytes) -> dict[str, str]:
    kept, now = webhook.secrets(), timezone.now()
    recent = webhook.rotated_at and now - webhook.rotated_at < OLD_SECRET_LASTS
    stamp, signatures = str(int(now.timestamp())), []
    for secret in [kept["secret"], *([kept["old_secret"]] if recent else [])]:
        key = base64.b64decode(secret.removeprefix("whsec_"))
        signatures.append(
            base64.b64encode(hmac.digest(key, f"{name}.{stamp}.".encode() + body, "sha256")).decode()
        )
    return {
        "webhook-id": name,
        "webhook-timestamp": stamp,
        "webhook-signature": " ".join(f"v1,{each}" for each in signatures),
    }


def _call(delivery: Delivery) -> dict[str, Any]:
    webhook, body = delivery.webhook, encode_json(FeedEventSerializer(delivery.event).data)
    headers = {"Content-Type": "application/json", "User-Agent": "Space-Portal"}
    headers |= _signed_headers(webhook, str(delivery.event_id), body)
    attempt: dict[str, Any] = {"at": timezone.now().isoformat(), "status": None, "error": None}
    began = time.monotonic()
    try:
        with outbound.new_session() as session:
            attempt["status"] = session.post(webhook.url, data=body, headers=headers).status_code
    except outbound.CallFailed as error:
        attempt["error"] = str(error)
    except (requests.RequestException, ValueError):
        attempt["error"] = "The URL can't be called."  # Their own text would repeat it.
    return attempt | {"ms": round(1000 * (time.monotonic() - began))}


@transaction.atomic
def _record(delivery: Delivery, attempt: dict[str, Any]) -> None:
    now, webhook, status = timezone.now(), delivery.webhook, attempt["status"] or 0
    tried, row = len(delivery.attempts), Delivery.objects.filter(pk=delivery.pk)
    row.update(attempts=[*delivery.attempts, attempt])
    if 200 <= status < 300:
        row.update(state=DeliveryState.DELIVERED, due_at=None)
        Webhook.objects.filter(pk=webhook.pk).update(succeeded_at=now)
    elif status != _GONE and tried < len(RETRY_AFTER):
        wait = timedelta(seconds=RETRY_AFTER[tried] * random.uniform(1, 1.1))
        row.filter(state=DeliveryState.PENDING).update(due_at=now + wait)
    else:
        row.update(state=DeliveryState.FAILED, due_at=None)
        if status == _GONE:
            _switch_off(webhook, "Its receiver answered 410 Gone.")
        elif not webhook.succeeded_at or webhook.succeeded_at < delivery.created_at:
            _switch_off(webhook, "Every delivery has failed for three days.")


def _switch_off(webhook: Webhook, problem: str) -> None:
    if Webhook.objects.filter(pk=webhook.pk, enabled=True).update(enabled=False, problem=problem):
        give_up_deliveries(webhook)
        audit.record(webhook.tenant, "webhook.switched_off", webhook, reason=problem)
