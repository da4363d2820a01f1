"""Other SDKs and a framework, each as a program that has only the environment to go by."""

import json
import os
import select
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from tests.clients.outside import TcpMock
from tests.support import mocks
from tests.support.tools import conda_tool, npm_tool, pip_tool

PROGRAMS = Path(__file__).with_name("programs")
BASICS = "hello ['b.txt']\n"


def printed(*command, **env):
    done = subprocess.run(command, env=os.environ | env, capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout


def test_the_oldest_python_sdk():
    packages = str(pip_tool("e2b==2.31.0"))
    assert printed(sys.executable, "-S", PROGRAMS / "basics.py", PYTHONPATH=packages) == BASICS


def test_the_javascript_sdks():
    node, packages = (
        conda_tool("nodejs=22") / "bin/node",
        npm_tool("e2b@2.62.1", "@e2b/code-interpreter@2.9.1"),
    )
    assert json.loads(printed(node, PROGRAMS / "basics.mjs", packages)) == {
        "stdout": "12",
        "changed": "three",
        "listed": 3,
        "value": "42",
        "signed": "1",
        "found": 1,
        "running": False,
    }


def test_a_framework():
    env = {"PYTHONPATH": str(pip_tool("openai-agents[e2b]==0.28.0")), "OPENAI_AGENTS_DISABLE_TRACING": "1"}
    assert printed(sys.executable, "-S", PROGRAMS / "framework.py", **env) == "from the manifest, and more\n"


def test_the_host_name_form_behind_tls(portal):
    names = set()

    def end_tls(connection):
        """As a proxy, so that no name is looked up."""
        names.add(name := connection.recv(4096).split()[1].decode().partition(":")[0])
        connection.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        with (
            suppress(OSError),
            mocks.server_context(name).wrap_socket(connection, server_side=True) as client,
            socket.create_connection(("127.0.0.1", portal.port)) as upstream,
        ):
            ends = {client: upstream, upstream: client}
            while data := (ready := select.select(ends, [], [])[0][0]).recv(65536):
                ends[ready].sendall(data)

    env = {
        "E2B_API_URL": "",
        "E2B_SANDBOX_URL": "",
        "SSL_CERT_FILE": portal.env["SSL_CERT_FILE"],
        "no_proxy": "",
    }
    with TcpMock(end_tls) as proxy:
        assert (
            printed(sys.executable, PROGRAMS / "basics.py", f"http://127.0.0.1:{proxy.port}", **env) == BASICS
        )
    assert {name[:6] for name in names} == {"api.lo", "49983-"}
