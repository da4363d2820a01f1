from importlib import import_module

from celery import shared_task
from django.conf import settings
from django.utils import timezone

from tenants.actions.sign_in import ATTEMPT_WINDOW
from tenants.models import PasswordLink, SignInAttempt

BEAT_SCHEDULE = {"forget-expired-sign-ins": {"task": "tenants.tasks.forget_expired", "schedule": 3600}}


def forget_expired() -> None:
    now = timezone.now()
    SignInAttempt.objects.filter(at__lte=now - ATTEMPT_WINDOW).delete()
    PasswordLink.objects.filter(expires_at__lte=now).delete()
    import_module(settings.SESSION_ENGINE).SessionStore.clear_expired()


shared_task(forget_expired)
