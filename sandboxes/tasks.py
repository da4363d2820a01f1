from celery import shared_task
from django.conf import settings

from sandboxes import key_leases, links, metering, reconciler, tenant_removal
from sandboxes.fleet import moving, switchboard
from tenants.coordination.chores import Chore

SWEEP_SECONDS = 1 if settings.SPACE_FLEET else 2

BEAT_SCHEDULE = {
    "remove-tenants": {"task": "sandboxes.tasks.remove_tenants", "schedule": 2, "options": {"expires": 2}},
}
NEEDED_IF = {"remove-tenants": tenant_removal.deleted_tenants}


def read_meters() -> None:
    metering.read_all(links.own_nodes())


def remove_tenants() -> None:
    tenant_removal.remove_deleted()


shared_task(remove_tenants)

CHORES = [
    Chore(reconciler.sweep_due, SWEEP_SECONDS),
    Chore(read_meters, metering.TICK_SECONDS),
    Chore(key_leases.tend, 1),
    Chore(moving.tend, 1),
    Chore(switchboard.refresh, 1, hint=switchboard.HINT),
]
