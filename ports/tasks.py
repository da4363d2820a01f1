from celery import shared_task
from django.utils import timezone

from ports.models import PreviewPass, ShareLink

BEAT_SCHEDULE = {"forget-expired-previews": {"task": "ports.tasks.forget_expired", "schedule": 3600}}


def forget_expired() -> None:
    for model in (PreviewPass, ShareLink):
        model.objects.filter(expires_at__lte=timezone.now()).delete()


shared_task(forget_expired)
