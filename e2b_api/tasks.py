from celery import shared_task
from django.utils import timezone

from e2b_api.actions.deadlines import end_overdue, overdue
from e2b_api.actions.network import forget_unused_headers

BEAT_SCHEDULE = {
    "end-sandboxes": {"task": "e2b_api.tasks.end", "schedule": 0.5, "options": {"expires": 1}},
    "forget-headers": {"task": "e2b_api.tasks.forget", "schedule": 60, "options": {"expires": 60}},
}
NEEDED_IF = {"end-sandboxes": lambda: overdue(timezone.now())}


def end() -> None:
    end_overdue()


def forget() -> None:
    forget_unused_headers()


shared_task(end)
shared_task(forget)
