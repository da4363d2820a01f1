"""A real `space up`, as a child process with a data folder and a port of its own."""

import json
import os
import re
import shutil
import signal
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing, suppress
from pathlib import Path
from uuid import UUID

import httpx
import psycopg
import pytest

from tests.support import eventually, mocks, processes
from tests.support.backstage import Backstage, printed_by_space
from tests.support.migrated import migrated_database
from tests.support.services import new_database

CHECKOUT = Path(__file__).resolve().parents[2]
SPACE = [sys.executable, "-m", "space_portal"]
START_SECONDS = 280  # Enough to build the template, if `./space test` hasn't.
# Set by `./space test --postgresql`: the URL of a database that each portal gets a copy of.
TEMPLATE_DATABASE = "TEST_TEMPLATE_DATABASE"

sqlite_only = pytest.mark.skipif(TEMPLATE_DATABASE in os.environ, reason="It looks at SQLite's files.")


def child_environment(extra=()):
    """Without the developer's own portal settings, but with their cache and their choice of backend."""
    kept = ("SPACE_CACHE_DIR", "SPACE_BACKENDS")
    ours = {name: value for name, value in os.environ.items() if name in kept or name[:6] != "SPACE_"}
    ours.pop("DATABASE_URL", None)
    # A warm pool saves no CPU, and its last sandboxes are booted in vain.
    return {**ours, "PYTHONPATH": str(CHECKOUT), "SPACE_WARM_POOL": "0", **dict(extra)}


def _as_in_sqlite(value):
    return (
        value.hex
        if isinstance(value, UUID)
        else json.dumps(value)
        if isinstance(value, list | dict)
        else value
    )


class Portal:
    """`api` is an httpx client under /api/v1 for the first tenant's owner. It stays good across restarts."""

    def __init__(self, *, env=None, args=(), migrated=True):
        """Without `migrated`, `start` begins with no data folder, as a user's first does."""
        self.folder = Path(tempfile.mkdtemp(prefix="space-"))
        self.data_dir = self.folder / "data"
        self.env = {**mocks.operator_settings(self.folder), **(env or {})}
        if url := os.environ.get(TEMPLATE_DATABASE):
            self.env.setdefault("DATABASE_URL", new_database(url, like=url.rpartition("/")[2]))
        self._migrated = migrated
        self.verify = True
        self.args = list(args)
        self.port = 0
        self.process = self.url = self.api_key = self.api = None
        self._log_path = self.folder / "portal.log"
        self._clients = []
        self._backstage = None

    def launch(self):
        """Starts it without waiting. Later starts keep the port."""
        assert not self.running
        self._leave_backstage()  # The settings and keys that it has read may have changed.
        command = [*SPACE, "up", "--data-dir", str(self.data_dir), "--port", str(self.port), *self.args]
        with self._log_path.open("ab") as log:
            self.process = subprocess.Popen(
                command,
                env=child_environment(self.env),
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def start(self, env=None, *, patient=False):
        self.env.update(env or {})
        if self._migrated and "DATABASE_URL" not in self.env and not self.data_dir.exists():
            self.data_dir.mkdir()
            shutil.copy(migrated_database(), self.data_dir / "portal.sqlite3")
        local_json = self.data_dir / "local.json"
        local_json.unlink(missing_ok=True)  # A killed portal's stays until the new one has the lock.
        earlier = len(self.log)
        self.launch()

        def settled():
            is_late = not patient and "node hasn't started" in self.log[earlier:]
            return local_json.exists() or not self.running or is_late

        eventually(settled, START_SECONDS)
        assert local_json.exists(), f"The portal didn't start:\n{self.log[earlier:][-6000:]}"
        details = json.loads(local_json.read_text())
        self.url, self.api_key = details["url"], details["api_key"]
        self.port = httpx.URL(self.url).port
        self.api = self.api or self.client(self.api_key)
        return self

    def stop(self, how=signal.SIGTERM):
        """Returns its exit status."""
        self.process.send_signal(how)
        return self.process.wait(120)

    def kill(self):
        self.stop(signal.SIGKILL)

    def restart(self, env=None):
        if self.running:
            assert self.stop() == 0, self.log[-6000:]
        return self.start(env)

    def kill_node(self):
        """`kill -9`. Returns once the portal has started another, which may not have dialled yet."""
        old = self.node_pid
        os.kill(old, signal.SIGKILL)
        eventually(lambda: self.node_pid not in (None, old))

    @property
    def running(self):
        return self.process is not None and self.process.poll() is None

    @property
    def pid(self):
        return self.process.pid

    @property
    def node_pid(self):
        return next(iter(processes.children(self.pid)), None)

    @property
    def log(self):
        """Everything that it has printed, over all its starts."""
        return self._log_path.read_text(errors="replace") if self._log_path.exists() else ""

    @property
    def ws_url(self):
        return "ws" + self.url.removeprefix("http")

    @property
    def printed_link(self):
        """The last set-password link that it printed."""
        return re.findall(r"http\S+#\w+", self.log)[-1]

    def sql(self, statement, *values):
        """Ids and JSON come back as SQLite keeps them, from either database."""
        if url := self.env.get("DATABASE_URL"):
            with psycopg.connect(url, cursor_factory=psycopg.ClientCursor) as database:
                done = database.execute(statement.replace("%", "%%").replace("?", "%s"), values)
                return [tuple(map(_as_in_sqlite, row)) for row in done] if done.description else []
        with closing(sqlite3.connect(self.data_dir / "portal.sqlite3", timeout=30)) as database, database:
            return database.execute(statement, values).fetchall()

    def database_bytes(self):
        """All that its database holds, to look for what it must not."""
        if "DATABASE_URL" not in self.env:
            return b"".join(path.read_bytes() for path in self.data_dir.glob("portal.sqlite3*"))
        tables = self.sql("SELECT tablename FROM pg_tables WHERE schemaname = 'public'")
        values = (each for (table,) in tables for row in self.sql(f"SELECT * FROM {table}") for each in row)
        return b" ".join(each if isinstance(each, bytes) else str(each).encode() for each in values)

    def client(self, api_key=None, url=None):
        headers = {"Authorization": f"Bearer {api_key}"} if api_key else {}
        client = httpx.Client(
            base_url=f"{url or self.url}/api/v1",
            headers=headers,
            timeout=120,
            trust_env=False,
            verify=self.verify,
        )
        self._clients.append(client)
        return client

    def command(self, *words):
        """Runs another `space` command on this data folder."""
        return subprocess.run(
            [*SPACE, *words, "--data-dir", str(self.data_dir)],
            env=child_environment(self.env),
            capture_output=True,
            text=True,
            timeout=120,
        )

    def backstage(self, function, *arguments, **options):
        """Calls a module's function with Django set up on this data folder. Values travel as JSON."""
        own = {"SPACE_DATA_DIR": str(self.data_dir), "DJANGO_SETTINGS_MODULE": "space_portal.settings"}
        self._backstage = self._backstage or Backstage(child_environment(self.env | own))
        return self._backstage.call(function, *arguments, **options)

    def _leave_backstage(self):
        if self._backstage:
            self._backstage.close()
        self._backstage = None

    def new_tenant(self, name="Another team"):
        """A client for a new tenant's owner, with `tenant_id` and `api_key` attributes."""
        made = json.loads(self.backstage(printed_by_space, "tenant", "create", name))
        client = self.client(made["api_key"])
        client.tenant_id, client.api_key = made["id"], made["api_key"]
        return client

    def password_link(self, tenant_id=None):
        """A fresh link for that tenant's owner, or the first tenant's."""
        whose = ["--tenant", tenant_id] if tenant_id else []
        return self.backstage(printed_by_space, "password-link", *whose)

    def leftovers(self):
        return processes.mentioning(self.data_dir)

    def close(self):
        """Ends it and removes everything that it made, whatever state a test left it in."""
        try:
            if not self.running and self.leftovers() and self.url:
                self.start()  # Only a portal can tidy up after a killed one's sandboxes.
            if self.running:
                self._delete_sessions()
                self.stop()
        finally:
            self._leave_backstage()
            if self.running:
                self.kill()
            for pid in self.leftovers():
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            for client in self._clients:
                client.close()
            shutil.rmtree(self.folder, ignore_errors=True)

    def forget_sessions(self):
        """Deletes every session, and closes the clients that were made since the last call."""
        self._delete_sessions()
        for client in self._clients[1:]:
            client.close()
        del self._clients[1:]

    def _delete_sessions(self):
        """Quicker than letting the shutdown save them."""
        for client in self._clients:
            with suppress(httpx.HTTPError, RuntimeError):
                for session in client.get("/sessions", params={"limit": 1000}).json().get("results", []):
                    client.delete(f"/sessions/{session['id']}")
