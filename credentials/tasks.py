from celery import shared_task

from credentials.actions import uses

LOOK_SECONDS = 60

BEAT_SCHEDULE = {
    "audit-credential-uses": {
        "task": "credentials.tasks.audit_uses",
        "schedule": LOOK_SECONDS,
        "options": {"expires": LOOK_SECONDS},
    }
}


def audit_uses() -> None:
    uses.tell_of_folded_uses()


shared_task(audit_uses)
