from celery import shared_task

from sandboxes import key_leases, links, metering, reconciler, tenant_removal

SWEEP_SECONDS = 2

BEAT_SCHEDULE = {
    "tend-key-leases": {"task": "sandboxes.tasks.tend_key_leases", "schedule": 1, "options": {"expires": 1}},
    "remove-tenants": {"task": "sandboxes.tasks.remove_tenants", "schedule": 2, "options": {"expires": 2}},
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


def tend_key_leases() -> None:
    key_leases.tend()


def remove_tenants() -> None:
    tenant_removal.remove_deleted()


shared_task(reconcile)
shared_task(tend_key_leases)
shared_task(remove_tenants)
