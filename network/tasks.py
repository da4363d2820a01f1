from celery import shared_task

from network.actions.expiry import expire_due

_EXPIRY_SECONDS = 60

BEAT_SCHEDULE = {
    "expire-network-history": {
        "task": "network.tasks.expire",
        "schedule": _EXPIRY_SECONDS,
        "options": {"expires": _EXPIRY_SECONDS},
    }
}


def expire() -> None:
    expire_due()


shared_task(expire)
