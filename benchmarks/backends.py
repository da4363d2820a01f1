"""Times the same work on every backend that `space up` offers with this environment's settings."""

import os
import statistics
from collections import defaultdict

from benchmarks.speed.figures import timed
from benchmarks.speed.product import Session
from tests.support.portal import Portal

_ROUNDS = 5
_SETTINGS = ("SPACE_", "KUBECONFIG", "SSL_CERT_FILE")


def _round(portal: Portal, backend: str, times: dict[str, list[float]]) -> None:
    made: list[Session] = []

    def create() -> None:
        made.append(Session.create(portal.api, backend=backend, snapshot_interval=0))
        made[0].answer()

    times["Create, to the first command's result"].append(timed(create))
    (session,) = made
    times["A command"].append(statistics.median(timed(session.answer) for _ in range(9)))
    session.post("/snapshots")
    session.run("echo changed > file")
    points: list[str] = []
    times["A snapshot after one change"].append(
        timed(lambda: points.append(session.post("/snapshots")["id"]))
    )
    times["Rewind, to the first command's result"].append(
        timed(lambda: (session.post("/rewind", snapshot=points[0]), session.answer()))
    )
    session.delete()


def main() -> None:
    settings = {name: value for name, value in os.environ.items() if name.startswith(_SETTINGS)}
    portal = Portal(env={**settings, "SPACE_WARM_POOL": "0"})
    try:
        offered = [each["name"] for each in portal.start().api.get("/backends").json()["results"]]
        times: dict[str, dict[str, list[float]]] = {name: defaultdict(list) for name in offered}
        for _ in range(_ROUNDS):
            for name in offered:
                _round(portal, name, times[name])
    finally:
        portal.close()
    print("| ms |", " | ".join(offered), "|")
    for work in times[offered[0]]:
        medians = (f"{1000 * statistics.median(times[name][work]):,.0f}" for name in offered)
        print(f"| {work} |", " | ".join(medians), "|")


if __name__ == "__main__":
    main()
