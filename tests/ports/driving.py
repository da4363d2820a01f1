"""Reaches ports as their users do. A preview's name is only in the Host header, so nothing is looked up."""

import re
import shutil
import socket
import subprocess
from pathlib import Path

import httpx
from websockets.sync.client import connect

from tests.sandboxes.driving import at, ok, sql
from tests.support import eventually, need
from tests.support.portal import SPACE, child_environment

SERVER = Path(__file__).with_name("server.py")
NAVIGATION = {"Sec-Fetch-Dest": "document", "Sec-Fetch-Site": "none", "Accept": "text/html"}


def listening(box):
    return {each["port"]: each for each in ok(box.get("/ports"))["results"]}


def serve(box, script):
    ok(box.api.put(at(f"{box.url}/files", "/tmp/server.py"), content=script.read_bytes()), 204)
    box.sh("setsid python3 /tmp/server.py >/dev/null 2>&1 &")
    eventually(lambda: 8000 in listening(box))


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def audited(box, action):
    rows = sql(
        box.portal,
        "SELECT actor_kind, details FROM tenants_auditentry WHERE action = ? AND tenant_id = ?",
        action,
        box.api.tenant_id.replace("-", ""),
    )
    return [f"{kind} {details}" for kind, details in rows]


class Visitor:
    def __init__(self, box, port=8000, headers=()):
        self.portal = box.portal
        self.origin = ok(box.get(f"/ports/{port}"))["url"]
        self.host = self.origin.partition("//")[2]
        self.headers = {"Host": self.host, **dict(headers)}

    def _client(self):
        return httpx.Client(
            base_url=self.portal.url, headers=self.headers, timeout=60, trust_env=False, verify=False
        )

    def ask(self, path="/", method="GET", **options):
        with self._client() as client:
            return client.request(method, path, **options)

    def dial(self):
        return socket.create_connection(("127.0.0.1", self.portal.port), 60)

    def send_head(self, line, *more):
        connection = self.dial()
        lines = [f"{line} HTTP/1.1", *(f"{name}: {value}" for name, value in self.headers.items()), *more]
        connection.sendall("\r\n".join([*lines, "", ""]).encode())
        return connection

    def websocket(self, **options):
        headers = {name: value for name, value in self.headers.items() if name != "Host"}
        return connect(
            f"ws://{self.host}/", sock=self.dial(), additional_headers=headers, max_size=None, **options
        )


def read_until(connection, wanted):
    got = b""
    while wanted not in got:
        data = connection.recv(65536)
        assert data, got
        got += data
    return got


def sign_in(portal, team):
    """A client with the cookies of the tenant's owner."""
    browser = httpx.Client(base_url=portal.url, trust_env=False, timeout=60)
    address, _, token = portal.password_link(team.tenant_id).partition("#")
    browser.csrf = re.search(r'name="csrfmiddlewaretoken" value="(\w+)"', browser.get(address).text)[1]
    fields = {"token": token, "email": f"{team.tenant_id}@example.com", "password": "a long enough phrase"}
    assert browser.post(address, data={**fields, "csrfmiddlewaretoken": browser.csrf}).is_redirect
    return browser


class Client:
    """The `space` command and OpenSSH, in a home folder of their own."""

    def __init__(self, portal, team, home):
        self.home = home
        ours = {"HOME": str(home), "XDG_CONFIG_HOME": str(home / "my 100% config"), "XDG_DATA_HOME": ""}
        self.bare_env = child_environment(ours)
        self.env = {**self.bare_env, "SPACE_URL": f"{portal.url}/app/", "SPACE_API_KEY": team.api_key}
        self._started = []

    def run(self, *command, env=None, input=""):
        need(shutil.which("ssh"), "OpenSSH's client is not on PATH.")
        options = {"env": env or self.env, "cwd": self.home, "timeout": 120}
        return subprocess.run(command, input=input, capture_output=True, text=True, **options)

    def space(self, *words, **options):
        return self.run(*SPACE, *words, **options)

    def start(self, *command):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        self._started.append(subprocess.Popen(command, env=self.env, text=True, **pipes))
        return self._started[-1]

    def forward(self, session, *ports):
        """The process, and the local port for each."""
        process = self.start(*SPACE, "forward", session, *(f"0:{port}" for port in ports))
        return process, [int(re.search(r":(\d+)", process.stdout.readline())[1]) for _ in ports]

    def close(self):
        for process in self._started:
            process.kill()
            process.communicate()
