"""What the clients in a sandbox talk to, and the credentials that they use there."""

import base64
import os
import secrets
import socket
import subprocess
import threading
from contextlib import suppress
from dataclasses import dataclass

from tests.sandboxes.driving import Box, every, ok
from tests.support import eventually, need
from tests.support.mocks import DOMAIN

BACKENDS = ["gvisor", "namespaces"]


def box_on(portal, backend, **fields):
    response = portal.api.post("/sessions", json={"backend": backend, "snapshot_interval": 0, **fields})
    need(response.status_code == 201 or "backend" not in response.text, f"No {backend}: {response.text}")
    return Box(portal, ok(response, 201))


@dataclass
class Credential:
    id: str
    name: str
    secret: str
    placeholder: str


def new_credential(portal, *mocks, env="TOKEN", **fields):
    name, secret = f"key-{secrets.token_hex(4)}", f"real-{secrets.token_hex(16)}"
    body = {"name": name, "secret": secret, "hosts": [mock.place for mock in mocks], "env": env, **fields}
    made = ok(portal.api.post("/credentials", json=body), 201)
    return Credential(made["id"], name, secret, made["placeholder"])


def allow(box, *hosts, **fields):
    return ok(box.post("/network/rules", hosts=list(hosts), **fields), 201)["results"]


def logged(box, **wanted):
    """The first entry of its network log with these values, once there is one."""

    def find():
        return next(
            (each for each in every(box.api, f"{box.url}/network/log") if wanted.items() <= each.items()),
            None,
        )

    return eventually(find)


def basic(user, password):
    return "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()


def git_server(folder, wants):
    """An answer for a Mock: git's own server, for those who send the header that `wants()` gives."""

    def answer(seen):
        if seen.headers["Authorization"] != wants():
            return 401, {"WWW-Authenticate": 'Basic realm="git"'}, b""
        path, _, query = seen.target.partition("?")
        env = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(folder),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": "user",
            "REQUEST_METHOD": seen.method,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": seen.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": seen.headers.get("Content-Encoding", ""),
            "GIT_PROTOCOL": seen.headers.get("Git-Protocol", ""),
        }
        done = subprocess.run(["git", "http-backend"], input=seen.body, env=env, capture_output=True)
        head, _, body = done.stdout.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().split("\r\n"))
        return int(headers.pop("Status", "200")[:3]), headers, body

    return answer


class TcpMock:
    """Runs `serve(connection)` in a thread for each client."""

    def __init__(self, serve, name="db"):
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.host, self.port = f"{name}.{DOMAIN}", self._listener.getsockname()[1]
        self.place = f"{self.host}:{self.port}"
        # Sends its input, and prints the whole reply. Under gVisor `nc -N` may drop the end of one.
        self.talk = f"""python3 -c 'import socket
s = socket.create_connection(("{self.host}", {self.port}))
s.sendall(open(0, "rb").read()); s.shutdown(socket.SHUT_WR); print(s.makefile().read(), end="")'"""
        self.connections = []
        threading.Thread(target=self._accept, args=[serve], daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for each in (self._listener, *self.connections):
            with each, suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def _accept(self, serve):
        with suppress(OSError):
            while True:
                self.connections.append(self._listener.accept()[0])
                threading.Thread(target=serve, args=self.connections[-1:], daemon=True).start()


def copy(source, sink):
    with suppress(OSError):
        while data := source.recv(65536):
            sink.sendall(data)
        sink.shutdown(socket.SHUT_WR)


def greet_and_echo(connection):
    connection.sendall(b"hello\n")
    copy(connection, connection)
