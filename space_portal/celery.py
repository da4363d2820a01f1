"""The Celery app. Each Django app lists its own periodic jobs in `tasks.BEAT_SCHEDULE`."""

import os
from importlib import import_module
from typing import Any

from celery import Celery

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "space_portal.settings")

APPS = (
    "tenants",
    "sandboxes",
    "credentials",
    "network",
    "ports",
    "snapshots",
    "builds",
    "events",
    "e2b_api",
    "dashboard",
)

app = Celery("space_portal")
app.config_from_object("django.conf:settings", namespace="CELERY")
app.autodiscover_tasks(APPS)
app.set_default()


def _add_schedules(sender: Celery, **_: Any) -> None:
    for name in APPS:
        sender.conf.beat_schedule.update(import_module(f"{name}.tasks").BEAT_SCHEDULE)


app.on_after_finalize.connect(_add_schedules)
