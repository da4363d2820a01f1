from celery import shared_task

from builds.actions.job import build_next

BEAT_SCHEDULE = {"build-templates": {"task": "builds.tasks.build", "schedule": 1, "options": {"expires": 1}}}


def build() -> None:
    build_next()


shared_task(build)
