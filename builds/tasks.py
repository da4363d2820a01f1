from celery import shared_task

from builds.actions.job import any_waiting, build_next

BEAT_SCHEDULE = {"build-templates": {"task": "builds.tasks.build", "schedule": 1, "options": {"expires": 1}}}
NEEDED_IF = {"build-templates": any_waiting}


def build() -> None:
    build_next()


shared_task(build)
