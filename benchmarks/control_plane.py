"""What the control plane costs with SIMULATED nodes: no sandbox runs. See docs/sizing.md.

Run it from the checkout, in the test environment: `python -m benchmarks.control_plane [NODES [SECONDS]]`.
"""

import asyncio
import http.client
import importlib
import json
import logging
import math
import os
import random
import secrets
import statistics
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path
from typing import Any

from benchmarks.simulated_node import SimulatedNode, World
from tests.support import eventually, processes
from tests.support.fleet import Fleet, operators_key

SESSIONS_A_NODE = 100
CREATES_A_MINUTE_A_NODE = 20
TENANTS = 100
_CLIENTS = 32


def fill(nodes: int) -> dict[str, Any]:
    """Inside Django. The running sessions are put there as rows, since creating them is measured apart."""
    from django.utils import timezone

    from sandboxes import vaults
    from sandboxes.fleet import leases
    from sandboxes.models import Meter, Node, Session, State
    from space_runtime.layer import capture_folder
    from space_runtime.store import Manifest
    from tenants.actions.api_keys import create_api_key
    from tenants.actions.tenants import create_tenant
    from tenants.tokens import digest

    def stored(vault: Any, text: str, template: str | None) -> list[str]:
        with tempfile.TemporaryDirectory() as folder, vault.writer() as writer:
            Path(folder, "file").write_text(text)
            tree = capture_folder(writer, Path(folder))
            manifest = writer.put_manifest(Manifest(tree, template or tree))
            writer.commit()
        return [manifest, tree]

    template = stored(vaults.public_vault(), "base", None)[1]
    leases.publish_base(architecture="simulated", template=template, interpreter=template, guest=template)
    owners = [create_tenant(f"Tenant {number}") for number in range(TENANTS)]
    states = {
        f"tenant-{each.tenant_id}": [
            stored(vaults.tenant_vault(each.tenant), text, template) for text in "ab"
        ]
        for each in owners
    }
    held, earlier = {}, timezone.now() - timedelta(hours=1)
    for number in range(nodes):
        node = Node.objects.create(
            name=f"simulated-{number}", token_digest=digest(token := secrets.token_hex(32))
        )
        usual = {
            "node": node,
            "backend": "gvisor",
            "template_address": template,
            "state": State.RUNNING,
            "epoch": 1,
        }
        sessions = Session.objects.bulk_create(
            Session(tenant=random.choice(owners).tenant, name="simulated", idle_timeout=None, **usual)
            for _ in range(SESSIONS_A_NODE)
        )
        Meter.objects.bulk_create(Meter(session=each) for each in sessions)
        held[token] = [str(each.pk) for each in sessions]
    Session.objects.update(created_at=earlier, state_changed_at=earlier)
    return {
        "template": template,
        "states": states,
        "held": held,
        "keys": [create_api_key(each, "Load")[1] for each in owners],
    }


def _cpu_seconds(pid: int) -> float:
    """With its children's, living or not."""
    try:
        ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:15]
    except OSError:
        return 0
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK") + sum(map(_cpu_seconds, processes.children(pid)))


class Bench:
    def __init__(self, fleet: Fleet, world: World, keys: list[str], seconds: float) -> None:
        self._fleet, self._world, self._keys, self._seconds = fleet, world, keys, seconds

    def _cpu(self) -> dict[str, float]:
        fleet = self._fleet
        groups = {
            "portals": fleet.portals,
            "worker": fleet.workers,
            "PostgreSQL": [fleet.postgresql],
            "Redis, nginx and S3": [fleet.redis, fleet.nginx, fleet.s3],
        }
        found = {
            name: sum(_cpu_seconds(each.process.pid) for each in parts) for name, parts in groups.items()
        }
        return found | {"simulation": time.process_time()}

    def _snapshots(self) -> int:
        return int(self._fleet.sql("SELECT count(*) FROM snapshots_snapshot")[0][0])

    def _create_and_delete(self, until: float) -> float | None:
        """Returns how long the creation took, None if its time never came, or infinity if it failed."""
        if (began := time.monotonic()) >= until:
            return None
        headers = {"Authorization": f"Bearer {random.choice(self._keys)}", "Content-Type": "application/json"}
        connection = http.client.HTTPConnection("127.0.0.1", self._fleet.port, timeout=120)
        connection.request("POST", "/api/v1/sessions", b'{"idle_timeout": null}', headers)
        with connection.getresponse() as reply:
            body, taken = reply.read(), time.monotonic() - began
        if reply.status == 201:
            connection.request("DELETE", f"/api/v1/sessions/{json.loads(body)['id']}", headers=headers)
            connection.getresponse().read()
        connection.close()
        return taken if reply.status == 201 else math.inf

    def phase(self, name: str, *, period: float = 0, creates_a_minute: float = 0) -> dict[str, float]:
        """Returns the cores that each part used, and the rates that were reached."""
        self._world.change_every(period)
        time.sleep(10 if period else 3)
        cpu, snapshots, began = self._cpu(), self._snapshots(), time.monotonic()
        until, calls = began + self._seconds, []
        with ThreadPoolExecutor(_CLIENTS) as clients:
            while (now := time.monotonic()) < until:
                while len(calls) < (now - began) * creates_a_minute / 60:
                    calls.append(clients.submit(self._create_and_delete, until))
                time.sleep(0.02)
        taken = time.monotonic() - began
        cores = {part: (seconds - cpu[part]) / taken for part, seconds in self._cpu().items()}
        waits = [seconds for each in calls if (seconds := each.result()) is not None]
        made = [seconds for seconds in waits if seconds < math.inf]
        rates = {"snapshots": (self._snapshots() - snapshots) / taken, "creates": len(made) / taken}
        print(f"{name}:", ", ".join(f"{part} {used:.2f}" for part, used in cores.items()), "cores")
        print(f"  {60 * rates['snapshots']:,.0f} snapshots and {60 * rates['creates']:,.0f} creates a minute")
        if made:
            median, slow = statistics.median(made), statistics.quantiles(made, n=20)[-1]
            failed = len(waits) - len(made)
            print(f"  a create took {1000 * median:.0f} ms, 95% under {1000 * slow:.0f}; {failed} failed")
        sys.stdout.flush()
        return cores | rates


def _simulate(fleet: Fleet, world: World, held: dict[str, list[str]]) -> None:
    async def run() -> None:
        url = f"{fleet.ws_url}/ws/node"
        await asyncio.gather(
            *(SimulatedNode(url, token, world, names).run() for token, names in held.items())
        )

    threading.Thread(target=asyncio.run, args=[run()], daemon=True).start()


def main(nodes: int = 100, seconds: int = 60) -> None:
    fleet, sessions, creates = Fleet(), nodes * SESSIONS_A_NODE, nodes * CREATES_A_MINUTE_A_NODE
    fleet.env |= {
        "SPACE_NODE_LEASE_SECONDS": "60",
        "SPACE_LOG_LEVEL": "warning",
    }
    try:
        fleet.start_services()
        assert fleet.command("migrate", "--keep-base").returncode == 0
        made = fleet.backstage(importlib.import_module(__spec__.name).fill, nodes)
        fleet.sql("ANALYZE")
        fleet.serve(fleet.backstage(operators_key), nodes=0)
        _simulate(fleet, world := World(made["template"], made["states"]), made["held"])
        eventually(lambda: all(fleet.reached_by(each) == nodes for each in fleet.portals), 120, 1)
        print(
            f"SIMULATED: {nodes} nodes and {sessions:,} running sessions, on {os.cpu_count()} cores in all."
        )
        bench = Bench(fleet, world, made["keys"], seconds)
        idle = bench.phase("At rest")
        costs = {
            "creates": bench.phase("A tenth of the creates", creates_a_minute=creates / 10),
            "snapshots": bench.phase("A tenth of the snapshots", period=600),
        }
        bench.phase(
            f"All: {sessions:,} snapshots and {creates:,} creates a minute",
            period=60,
            creates_a_minute=creates,
        )
        for what, found in costs.items():
            each = (
                f"{part} {1000 * (found[part] - idle[part]) / found[what]:.1f}"
                for part in ("portals", "worker", "PostgreSQL")
            )
            print(f"CPU for each of the {what}, in ms:", ", ".join(each))
        [(size,)] = fleet.sql(
            "SELECT pg_total_relation_size('snapshots_snapshot') / count(*) FROM snapshots_snapshot"
        )
        print(f"A snapshot's row and indexes: {size:,} bytes. Leases that lapsed: {world.lapses}.")
        print(
            "Each portal's memory, in MB:",
            [round(processes.memory_mb(each.process.pid)) for each in fleet.portals],
        )
    finally:
        logging.disable()  # The simulated nodes are about to lose their links.
        print(fleet.log[-5000:], file=sys.stderr)
        fleet.close()


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
