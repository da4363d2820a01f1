from celery import shared_task

from dashboard import health, storage_metering
from sandboxes import links

# More often than a reading is due, so that a node has its first soon after it connects.
LOOK_SECONDS = 5

BEAT_SCHEDULE = {
    "meter-storage": {
        "task": "dashboard.tasks.meter_storage",
        "schedule": storage_metering.TICK_SECONDS,
        "options": {"expires": storage_metering.TICK_SECONDS},
    },
    "measure-nodes": {
        "task": "dashboard.tasks.measure_nodes",
        "schedule": LOOK_SECONDS,
        "options": {"expires": LOOK_SECONDS},
    },
}


def measure_nodes() -> None:
    for node_id in links.linked_nodes():
        health.measure(node_id)


def meter_storage() -> None:
    storage_metering.read_all()


shared_task(meter_storage)
shared_task(measure_nodes)
