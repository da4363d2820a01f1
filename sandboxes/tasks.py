from celery import shared_task

from sandboxes import key_leases, links, metering, reconciler, tenant_removal
from sandboxes.fleet import moving, switchboard
from tenants.coordination.chores import Chore

SWEEP_SECONDS = 2

BEAT_SCHEDULE = {
    "remove-tenants": {"task": "sandboxes.tasks.remove_tenants", "schedule": 2, "options": {"expires": 2}},
}


def reconcile() -> None:
    for node_id in links.own_nodes():
        reconciler.sweep_soon(node_id)


def read_meters() -> None:
    metering.read_all(links.own_nodes())


def remove_tenants() -> None:
    tenant_removal.remove_deleted()


shared_task(remove_tenants)

CHORES = [
    Chore(reconcile, SWEEP_SECONDS),
    Chore(read_meters, metering.TICK_SECONDS),
    Chore(key_leases.tend, 1),
    Chore(moving.tend, 1),
    Chore(switchboard.refresh, 1, hint=switchboard.HINT),
]
