import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest

from tests.support import eventually
from tests.support.portal import child_environment


class Probe:
    def __init__(self, pid, port, log, http):
        self.pid, self.port, self.log, self.http = pid, port, log, http
        self.ws_url = f"ws://127.0.0.1:{port}"

    def note(self, name):
        return self.http.get("/state").json().get(name)

    def wait_for(self, name, value):
        eventually(lambda: self.note(name) == value)

    def dial(self, data=b""):
        connection = socket.create_connection(("127.0.0.1", self.port), timeout=60)
        connection.sendall(data)
        return connection

    def ask(self, line, *headers, body=b""):
        """Sends a request by hand, and returns the open socket."""
        return self.dial(
            "\r\n".join([f"{line} HTTP/1.1", "Host: localhost", *headers, "", ""]).encode() + body
        )


@contextmanager
def running_probe(folder, **env):
    log = folder / "log"
    with socket.create_server(("127.0.0.1", 0), backlog=512) as listener, log.open("w") as output:
        port = listener.getsockname()[1]
        process = subprocess.Popen(
            [sys.executable, "-P", Path(__file__).with_name("probe_server.py"), str(listener.fileno())],
            env=child_environment(
                {"SPACE_DATA_DIR": str(folder / "none"), "SPACE_LOG_LEVEL": "debug", **env}
            ),
            pass_fds=[listener.fileno()],
            stdin=subprocess.PIPE,
            stderr=output,
        )
    # A new connection for each call: the impatient server closes idle ones.
    limits = httpx.Limits(max_keepalive_connections=0)
    with (
        process,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60, limits=limits, trust_env=False) as http,
    ):
        http.get("/state")
        yield Probe(process.pid, port, log, http)


@pytest.fixture(scope="module")
def probe(tmp_path_factory):
    with running_probe(tmp_path_factory.mktemp("probe")) as running:
        yield running


@pytest.fixture(scope="module")
def impatient(tmp_path_factory):
    timings = {"SPACE_CLIENT_TIMEOUT": "1", "SPACE_PING_INTERVAL": "0.2"}
    with running_probe(tmp_path_factory.mktemp("probe"), **timings) as running:
        yield running
