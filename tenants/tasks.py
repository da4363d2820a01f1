from importlib import import_module

from celery import shared_task
from django.conf import settings
from django.utils import timezone

from tenants.actions.api_keys import forget_ended_keys
from tenants.api.idempotency import forget_old_replies
from tenants.coordination.chores import Chore
from tenants.encryption import leases, scrubbing
from tenants.identity.attempts import ATTEMPT_WINDOW
from tenants.models import Invitation, PasswordLink, SignInAttempt

BEAT_SCHEDULE = {
    "forget-expired-sign-ins": {"task": "tenants.tasks.forget_expired", "schedule": 3600},
}


def forget_expired() -> None:
    now = timezone.now()
    SignInAttempt.objects.filter(at__lte=now - ATTEMPT_WINDOW).delete()
    PasswordLink.objects.filter(expires_at__lte=now).delete()
    Invitation.objects.filter(expires_at__lte=now).delete()
    import_module(settings.SESSION_ENGINE).SessionStore.clear_expired()
    forget_ended_keys()
    forget_old_replies()


def renew_keys() -> None:
    leases.renew_due()
    scrubbing.scrub_if_owed()


shared_task(forget_expired)

CHORES = [Chore(renew_keys, 1, hint=leases.HINT)]
