"""Many sessions. Size: how many."""

import os
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.speed import footprint
from benchmarks.speed.bench import Bench
from benchmarks.speed.figures import Figure, spread
from benchmarks.speed.product import Product

MB = 10**6
IDLE_SESSIONS, ROOM_FOR_EACH = 100, 100 * MB
REST_SECONDS = 15
# The collector goes through new snapshots after a minute, and each sandbox is woken once a minute.
SETTLING_SECONDS, WATCH_SECONDS = 75, 60
_POOL_SECONDS = 2
CHURNED_SESSIONS, AT_A_TIME = 1000, 20
# What a process's memory varies by from one look to the next.
MEMORY_SLACK = 5 * MB


def idle(bench: Bench) -> Iterator[Figure]:
    product = bench.product
    count = min(bench.size(IDLE_SESSIONS), footprint.available_bytes() // ROOM_FOR_EACH)
    product.create().delete()  # The pool fills once it has been asked.
    time.sleep(_POOL_SECONDS)
    product.wait_until_quiet()
    without = footprint.memory_bytes(product.processes())

    def leave_a_shell_open(_: int) -> None:
        (session := product.create()).terminal().close()
        session.snapshot()  # Or the rolling one would fall into the time that is watched.

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(leave_a_shell_open, range(count)))
    time.sleep(SETTLING_SECONDS)
    parts = {"portal": [product.portal.pid], "all": product.processes()}
    before = {name: footprint.cpu_seconds(pids) for name, pids in parts.items()}
    time.sleep(WATCH_SECONDS)
    portal, share = ((footprint.cpu_seconds(parts[name]) - before[name]) / WATCH_SECONDS for name in parts)
    running = product.api.get("/sessions", params={"state": "running", "limit": 1000}).json()["results"]
    assert len(running) == count
    used = f"{share:.1%} of a core, of which the portal {portal:.1%}"
    yield Figure(f"{count} idle sessions with a shell open", used, target="20%", met=share < 0.2)
    each = (footprint.memory_bytes(product.processes()) - without) / count / MB
    yield Figure("Memory for each of them", f"{each:.1f} MB", target="50 MB", met=each <= 50)


def _holdings(product: Product) -> tuple[Counter[str], int]:
    """What there is of each kind, and the memory of the portal and the node."""
    time.sleep(REST_SECONDS)
    portal, node = product.portal, product.portal.node_pid
    # The store keeps what is deleted for its grace time.
    names = (path.relative_to(portal.data_dir) for path in portal.data_dir.rglob("*"))
    found = Counter(
        processes=len(product.processes()),
        mounts=len(Path(f"/proc/{node}/mountinfo").read_text().splitlines()),
        files=sum(name.parts[0] != "store" for name in names),
    )
    found["open files of the node"] = len(os.listdir(f"/proc/{node}/fd"))
    return found, footprint.memory_bytes([portal.pid, node])


def churn(bench: Bench) -> Iterator[Figure]:
    product, count = bench.product, bench.size(CHURNED_SESSIONS)
    seconds: list[float] = []
    warm: list[bool] = []

    def live_once(number: int) -> str | None:
        began = time.perf_counter()
        try:
            session = product.create()
            assert session.run(f"echo {number} > note && cat note") == f"{number}\n"
            session.delete()
        except Exception as error:
            return repr(error)
        seconds.append(time.perf_counter() - began)
        warm.append(session.warm)
        return None

    def errors_of(sessions: int) -> list[str]:
        with ThreadPoolExecutor(AT_A_TIME) as pool:
            return list(filter(None, pool.map(live_once, range(sessions))))

    errors = errors_of(min(3 * AT_A_TIME, count))  # Threads, caches and heaps grow to their working size.
    before, memory_before = _holdings(product)
    del seconds[:], warm[:]
    began = time.monotonic()
    errors += errors_of(count)
    rate = count / (time.monotonic() - began)
    for error, times in Counter(errors).most_common(5):
        print(f"{times} times: {error}")
    work = f"{count:,} sessions created, used and deleted, {AT_A_TIME} at a time"
    outcome = f"{spread(seconds)}; {rate:.1f} a second; {len(errors)} errors"
    yield Figure(work, outcome, target="no error", met=not errors, warm=warm)
    after, memory_after = _holdings(product)
    left, grown = after - before, memory_after - memory_before
    listed = ", ".join(f"{number} {kind}" for kind, number in left.items()) or "No process, mount or file"
    yield Figure("Left over", listed, target="nothing", met=not left)
    growth = f"{grown / MB:+.0f} MB"
    yield Figure("Memory of the portal and the node", growth, target="no growth", met=grown <= MEMORY_SLACK)
