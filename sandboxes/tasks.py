from celery import shared_task

from sandboxes import links, metering, reconciler

SWEEP_SECONDS = 2

BEAT_SCHEDULE = {
    "read-meters": {
        "task": "sandboxes.tasks.read_meters",
        "schedule": metering.TICK_SECONDS,
        "options": {"expires": metering.TICK_SECONDS},
    },
    "reconcile-sessions": {
        "task": "sandboxes.tasks.reconcile",
        "schedule": SWEEP_SECONDS,
        # Sweeps that queued up behind a long job would all find the same.
        "options": {"expires": SWEEP_SECONDS},
    },
}


def reconcile() -> None:
    for node_id in links.linked_nodes():
        reconciler.sweep(node_id)


def read_meters() -> None:
    metering.read_all()


shared_task(read_meters)
shared_task(reconcile)
