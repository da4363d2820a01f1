from celery import shared_task
from django.utils import timezone

from events.actions.delivering import deliver_due, webhooks_due
from events.actions.feed import expire_old

BEAT_SCHEDULE = {
    "deliver-webhooks": {"task": "events.tasks.deliver", "schedule": 1, "options": {"expires": 1}},
    "expire-events": {"task": "events.tasks.expire", "schedule": 60, "options": {"expires": 60}},
}
NEEDED_IF = {"deliver-webhooks": lambda: webhooks_due(timezone.now())}


def deliver() -> None:
    deliver_due()


def expire() -> None:
    expire_old()


shared_task(deliver)
shared_task(expire)
