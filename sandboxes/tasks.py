from celery import shared_task

from sandboxes import links, reconciler

SWEEP_SECONDS = 2

BEAT_SCHEDULE = {
    "reconcile-sessions": {
        "task": "sandboxes.tasks.reconcile",
        "schedule": SWEEP_SECONDS,
        # Sweeps that queued up behind a long job would all find the same.
        "options": {"expires": SWEEP_SECONDS},
    }
}


def reconcile() -> None:
    for node_id in links.linked_nodes():
        reconciler.sweep(node_id)


shared_task(reconcile)
