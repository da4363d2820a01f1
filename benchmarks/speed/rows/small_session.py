"""What runs in a sandbox whose memory is saved, the same on both sides: a Python that holds some data."""

from benchmarks.speed.bench import Bench
from benchmarks.speed.peers.runsc import Runsc, Sandbox
from benchmarks.speed.product import Session

HEAP_MB = 5
IS_ALIVE = "kill -0 $(cat /tmp/pid) && echo alive"


def _holder(heap_mb: int) -> str:
    program = (
        f"import os, time; x = os.urandom({heap_mb} << 20); print(os.getpid(), flush=True); time.sleep(1e6)"
    )
    return (
        f"setsid python3 -c '{program}' >/tmp/pid 2>&1 & until [ -s /tmp/pid ]; do sleep 0.1; done; echo up"
    )


def ours(bench: Bench, heap_mb: int = HEAP_MB) -> Session:
    (session := bench.product.create()).run(_holder(heap_mb))
    return session


def bare(bench: Bench, heap_mb: int = HEAP_MB) -> tuple[Runsc, Sandbox]:
    runsc = bench.runsc()
    sandbox = runsc.start()
    assert sandbox.first_line_of(_holder(heap_mb)) == b"up\n"
    return runsc, sandbox
