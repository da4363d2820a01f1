from celery import shared_task

from dashboard import health, storage_metering
from sandboxes import links
from tenants.coordination.chores import Chore

# More often than a reading is due, so that a node has its first soon after it connects.
LOOK_SECONDS = 5

BEAT_SCHEDULE = {
    "meter-storage": {
        "task": "dashboard.tasks.meter_storage",
        "schedule": storage_metering.TICK_SECONDS,
        "options": {"expires": storage_metering.TICK_SECONDS},
    },
}


def measure_nodes() -> None:
    for node_id in links.own_nodes():
        health.measure(node_id)


def meter_storage() -> None:
    storage_metering.read_all()


shared_task(meter_storage)

CHORES = [Chore(measure_nodes, LOOK_SECONDS)]
