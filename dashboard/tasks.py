from celery import shared_task

from dashboard import health
from sandboxes import links

# More often than a reading is due, so that a node has its first soon after it connects.
LOOK_SECONDS = 5

BEAT_SCHEDULE = {
    "measure-nodes": {
        "task": "dashboard.tasks.measure_nodes",
        "schedule": LOOK_SECONDS,
        "options": {"expires": LOOK_SECONDS},
    }
}


def measure_nodes() -> None:
    for node_id in links.linked_nodes():
        health.measure(node_id)


shared_task(measure_nodes)
