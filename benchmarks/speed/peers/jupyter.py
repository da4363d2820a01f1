"""Jupyter Server on loopback, with IPython kernels and its terminals."""

import json
import os
import secrets
import subprocess
import sys
from pathlib import Path

import httpx
from websockets.sync.client import ClientConnection, connect

from tests.support import eventually
from tests.support.tools import pip_tool

PACKAGES = ("jupyter-server==2.21.3", "ipykernel==7.4.0")


class Jupyter:
    def __init__(self, home: Path) -> None:
        self._key = {"Authorization": f"token {(token := secrets.token_hex())}"}
        env = {"PATH": os.defpath, "HOME": str(home), "SHELL": "/bin/bash", "JUPYTER_TOKEN": token}
        env |= {"PYTHONPATH": str(pip_tool(*PACKAGES)), "JUPYTER_RUNTIME_DIR": str(home)}
        options = ["--ip=127.0.0.1", "--port=0", "--no-browser", "--allow-root", "--log-level=ERROR"]
        options += ["--ServerApp.jpserver_extensions=jupyter_server_terminals=True"]
        # Its limit is meant for a browser, and would drop the results of cells that come this fast.
        options += ["--ZMQChannelsWebsocketConnection.limit_rate=False"]
        with (home / "log").open("w") as log:
            self._process = subprocess.Popen(
                [sys.executable, "-m", "jupyter_server", *options], env=env, cwd=home, stdout=log, stderr=log
            )
        note = home / f"jpserver-{self._process.pid}.json"
        eventually(lambda: self._process.poll() is not None or (note.exists() and note.read_text()), 120)
        assert self._process.poll() is None, (home / "log").read_text()
        self._place = f"127.0.0.1:{json.loads(note.read_text())['port']}"
        self._api = httpx.Client(
            base_url=f"http://{self._place}/api", headers=self._key, timeout=120, trust_env=False
        )

    def _dial(self, path: str) -> ClientConnection:
        url = f"ws://{self._place}{path}"
        options = {"proxy": None, "compression": None, "open_timeout": 120}
        return connect(url, additional_headers=self._key, **options).__enter__()

    def new_kernel(self) -> "Kernel":
        name = self._api.post("/kernels").raise_for_status().json()["id"]
        return Kernel(name, self._dial(f"/api/kernels/{name}/channels"))

    def end_kernel(self, kernel: "Kernel") -> None:
        kernel.socket.close()
        self._api.delete(f"/kernels/{kernel.name}").raise_for_status()

    def terminal(self) -> ClientConnection:
        """Its shell has answered once."""
        name = self._api.post("/terminals").raise_for_status().json()["name"]
        socket = self._dial(f"/terminals/websocket/{name}")
        socket.send(json.dumps(["stdin", "echo $((6 * 7))-up\n"]))
        shown = ""
        while "42-up" not in shown:
            shown += str(socket.recv(120))
        return socket

    def close(self) -> None:
        self._process.terminate()  # It ends its kernels and shells.
        self._process.wait(120)


class Kernel:
    def __init__(self, name: str, socket: ClientConnection) -> None:
        self.name, self.socket = name, socket

    def cell(self, code: str) -> str | None:
        """Returns when the kernel says that it is idle, which is how a client knows that it has all."""
        header = {"msg_id": secrets.token_hex(), "msg_type": "execute_request", "session": self.name}
        request = {"header": header | {"version": "5.3", "username": ""}, "parent_header": {}, "metadata": {}}
        self.socket.send(
            json.dumps(request | {"channel": "shell", "content": {"code": code, "silent": False}})
        )
        value = None
        while True:
            message = json.loads(self.socket.recv(120))
            if message["parent_header"].get("msg_id") != header["msg_id"]:
                continue
            assert message["msg_type"] != "error", message
            if message["msg_type"] == "execute_result":
                value = message["content"]["data"]["text/plain"]
            if message["content"].get("execution_state") == "idle":
                return value
