"""A long run of faults on a real fleet, checked against a model. See docs/fleet.md.

Run it from the checkout, in the test environment: `python -m benchmarks.faults [FAULTS [SEED]]`.
"""

import statistics
import sys
import time

from tests.fleet import fault_run
from tests.support.fleet import LEASE_SECONDS, Fleet


def main(faults: int = 200, seed: int = 1) -> None:
    fleet, began = (
        Fleet(tls=True, env={"SPACE_STORE_GRACE": "60", "SPACE_LOG_LEVEL": "warning"}),
        time.monotonic(),
    )
    try:
        report = fault_run.run(fleet.start(workers=2), seed, faults)
    finally:
        print(fleet.log, file=sys.stderr)
        fleet.close()
    print(f"Seed {seed}: every check passed, in {(time.monotonic() - began) / 60:.0f} minutes.")
    print(f"Sessions: {report.sessions}")
    for name in ("faults", "calls", "events", "snapshots"):
        counts = getattr(report, name)
        print(f"{name.capitalize()}:", ", ".join(f"{each} {count}" for each, count in sorted(counts.items())))
    if leases := [seconds / LEASE_SECONDS for seconds in report.failover_seconds]:
        print(f"Failover, in leases: median {statistics.median(leases):.2f}, longest {max(leases):.2f}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
