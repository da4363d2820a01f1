import subprocess
import sys
from importlib import import_module

from space_portal.celery import APPS
from tests.support.portal import child_environment

PROGRAM = """
import django, threading
from space_portal.celery import app
django.setup()
from space_portal.jobs import Jobs

ran = threading.Semaphore(0)

@app.task(name="tick")
def tick():
    ran.release()

jobs = Jobs()
assert {entry["task"] for entry in app.conf.beat_schedule.values()} <= set(app.tasks)
assert len(app.conf.beat_schedule) > 1
app.conf.beat_schedule = {"tick": {"task": "tick", "schedule": 0.05}}
jobs.start()
assert all(ran.acquire(timeout=60) for _ in range(20))
jobs.stop()
"""


def test_beat_and_the_worker_run_jobs_as_threads(tmp_path):
    env = child_environment({"SPACE_DATA_DIR": str(tmp_path)})
    done = subprocess.run(
        [sys.executable, "-c", PROGRAM], env=env, capture_output=True, text=True, timeout=120
    )
    assert (done.returncode, done.stderr) == (0, "")


def test_each_condition_names_a_job_of_its_app():
    for tasks in (import_module(f"{name}.tasks") for name in APPS):
        assert getattr(tasks, "NEEDED_IF", {}).keys() <= tasks.BEAT_SCHEDULE.keys()
