"""A real fleet on loopback: two portals behind nginx, a worker and nodes, on PostgreSQL, Redis and S3."""

import json
import os
import shutil
import signal
import ssl
import subprocess
from contextlib import ExitStack, suppress

import httpx
import trustme
from prometheus_client.parser import text_string_to_metric_families

from tests.support import eventually, processes
from tests.support.cable import Cable
from tests.support.portal import SPACE, Portal, child_environment
from tests.support.services import S3, Nginx, PostgreSQL, Process, Redis, free_port, new_database

LEASE_SECONDS = 12


class Part(Process):
    """A `space` command that runs until it is stopped."""

    def __init__(self, fleet, name, *words, env):
        super().__init__(fleet.folder, name)
        self.fleet, self._words, self.env = fleet, words, child_environment(env)

    def command(self):
        return [*SPACE, *self._words]

    def ready(self):
        return True


class OnePortal(Part):
    def __init__(self, fleet, name):
        self.port, self.relay_port = free_port(), free_port()
        env = fleet.env | {"SPACE_RELAY_ADDRESS": f":{self.relay_port}"}
        super().__init__(fleet, name, "serve", "--port", str(self.port), env=env)
        self.url = f"http://127.0.0.1:{self.port}"

    def ready(self):
        with suppress(httpx.TransportError):
            return httpx.get(f"{self.url}/readyz", trust_env=False).is_success


class JoinedNode(Part):
    """It knows nothing of the fleet's services, and reaches the portal over a cable of its own."""

    def __init__(self, fleet, name, env=(), **settings):
        invited = fleet.api.post("/operator/nodes", json={"name": name, **settings}).raise_for_status().json()
        self.id, self.token, self.cable = invited["id"], invited["token"], Cable(fleet.port)
        self.url = fleet.url.replace(f":{fleet.port}", f":{self.cable.port}")
        env = fleet.node_env | {
            "SPACE_JOIN_TOKEN": self.token,
            "SPACE_DATA_DIR": str(fleet.folder / name),
            **dict(env),
        }
        super().__init__(fleet, name, "node", "--join", self.url, env=env)

    @property
    def described(self):
        return self.fleet.api.get(f"/operator/nodes/{self.id}").json()

    @property
    def secret(self):
        return json.loads((self.folder / "joined-node/identity.json").read_text())["secret"]

    def ready(self):
        with suppress(httpx.TransportError, ValueError):
            return self.described.get("state") == "connected"

    def holds(self):
        return {folder.name for folder in (self.folder / "joined-node/sessions").glob("*")}

    def lose_power(self):
        """Its sandboxes die with it. Its disk stays."""
        self.kill()
        for pid in processes.mentioning(self.folder):
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)

    def leave(self):
        self.cable.mend()
        self.stop()
        left = subprocess.run(
            [*SPACE, "node", "--leave"], env=self.env, capture_output=True, text=True, timeout=120
        )
        self.cable.close()
        assert left.returncode == 0, left.stderr


class Fleet(Portal):
    """Stands in for a Portal. `api` goes through nginx, and is an operator's."""

    def __init__(self, *, env=None, tls=False):
        super().__init__()
        self._undo = ExitStack()
        self.postgresql, self.redis, self.s3 = PostgreSQL(self.folder), Redis(self.folder), S3(self.folder)
        self.port = free_port()
        self.url = f"https://localhost:{self.port}" if tls else f"http://127.0.0.1:{self.port}"
        self.metrics_token = os.urandom(16).hex()
        self.node_env, self._certificate = dict(self.env), None
        if tls:
            authority = trustme.CA()
            self._certificate = authority.issue_cert("localhost")
            with open(self.env["SSL_CERT_FILE"], "ab") as trusted:
                trusted.write(authority.cert_pem.bytes())
            self.verify = ssl.create_default_context(cafile=self.env["SSL_CERT_FILE"])
            # The threaded websocket client reads TLS 1.3's late tickets while it sends, and may then hang.
            self.verify.maximum_version = ssl.TLSVersion.TLSv1_2
        self.env |= self.s3.credentials | {
            "REDIS_URL": self.redis.url,
            "SPACE_STORE_URL": self.s3.url(),
            "SPACE_PUBLIC_URL": self.url,
            "SPACE_SECRETS_DIR": str(self.folder / "secrets"),
            "SPACE_NODE_LEASE_SECONDS": str(LEASE_SECONDS),
            "SPACE_METRICS_TOKEN": self.metrics_token,
            **(env or {}),
        }
        self.portals, self.workers, self.nodes = [], [], []

    def start_services(self):
        self._start(self.postgresql, self.redis, self.s3)
        self.env["DATABASE_URL"] = new_database(self.postgresql.url())
        return self

    def start(self, nodes=2, workers=1):
        self.start_services()
        self.migrated = self.command("migrate", timeout=600)
        assert self.migrated.returncode == 0, self.migrated.stderr
        return self.serve(self.backstage(operators_key), nodes, workers)

    def serve(self, api_key, nodes=2, workers=1):
        self.portals = [OnePortal(self, f"portal-{number}") for number in (1, 2)]
        self.workers = [
            Part(self, f"worker-{number + 1}", "worker", env=self.env) for number in range(workers)
        ]
        self.nginx = Nginx(self.folder, self.port, [each.port for each in self.portals], self._certificate)
        self._start(*self.portals, *self.workers, self.nginx)
        self.api_key = api_key
        self.api = self.client(api_key)
        for each in [self.add_node(f"node-{number + 1}", wait=False) for number in range(nodes)]:
            each.await_ready(280)
        if nodes:
            self.heal()
        return self

    def _start(self, *parts):
        for each in parts:
            self._undo.callback(each.launch().stop)
        for each in parts:
            each.await_ready()

    def add_node(self, name, *, wait=True, **options):
        self.nodes.append(node := JoinedNode(self, name, **options).launch())
        return node.await_ready(280) if wait else node

    def remove_node(self, node):
        self.nodes.remove(node)
        self.api.delete(f"/operator/nodes/{node.id}")
        node.leave()

    @property
    def parts(self):
        return [*self.portals, *self.workers, *self.nodes]

    def heal(self):
        for node in self.nodes:
            node.cable.mend()
        for group in ([self.postgresql, self.redis, self.s3], [*self.portals, *self.workers], self.nodes):
            for part in group:
                part.wake() if part.running else part.launch()
            for part in group:
                part.await_ready()
        for portal in self.portals:
            eventually(lambda: self.reached_by(portal) == len(self.nodes))  # noqa: B023

    def metrics(self, portal):
        asked = httpx.get(
            f"{portal.url}/metrics",
            headers={"Authorization": f"Bearer {self.metrics_token}"},
            timeout=60,
            trust_env=False,
        )
        families = text_string_to_metric_families(asked.raise_for_status().text)
        return {
            (each.name, *each.labels.values()): each.value for family in families for each in family.samples
        }

    def reached_by(self, portal):
        return sum(value for name, value in self.metrics(portal).items() if name[0] == "space_node_links")

    def node_of(self, box):
        name = box.get().json()["node"]
        return next(node for node in self.nodes if node.name == name)

    def portal_of(self, node):
        """The one that has its link."""
        asked = "SELECT relay_address FROM sandboxes_node WHERE id = ?"
        address = eventually(lambda: self.sql(asked, node.id)[0][0])
        return next(each for each in self.portals if address.endswith(f":{each.relay_port}"))

    def command(self, *words, timeout=120, env=()):
        env = child_environment(self.env | {"SPACE_DATA_DIR": str(self.data_dir)} | dict(env))
        return subprocess.run([*SPACE, *words], env=env, capture_output=True, text=True, timeout=timeout)

    @property
    def running(self):
        return any(each.running for each in self.portals)

    @property
    def log(self):
        return "".join(each.log for each in self.parts)

    def close(self):
        with ExitStack() as last:
            last.callback(shutil.rmtree, self.folder, ignore_errors=True)
            last.push(self._undo)
            for each in self.nodes:
                last.callback(each.leave)
            for each in self._clients:
                last.callback(each.close)
            self._leave_backstage()


def operators_key():
    from tenants.access import first_owner
    from tenants.actions.api_keys import create_api_key
    from tenants.scopes import SCOPES

    return create_api_key(first_owner(None), "Tests", scopes=SCOPES)[1]
