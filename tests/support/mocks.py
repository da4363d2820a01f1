"""Servers on loopback that stand for the outside world. Every test portal trusts and may reach them."""

import os
import socket
import ssl
import threading
from contextlib import suppress
from dataclasses import dataclass
from email.message import Message
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import trustme

# Any name below it leads to 127.0.0.1, with no look-up.
DOMAIN = "mock.test"


@cache
def authority():
    return trustme.CA()


def server_context(*names):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority().issue_cert(*(names or (f"*.{DOMAIN}", "localhost"))).configure_cert(context)
    return context


def operator_settings(folder):
    """No registry, so that no test's sandbox can reach this machine's own."""
    bundle = Path(folder) / "trusted.pem"
    # The machine's own stay in, for a portal that has to build its template first.
    machine = os.environ.get("SSL_CERT_FILE") or ssl.get_default_verify_paths().cafile
    bundle.write_bytes(authority().cert_pem.bytes() + (Path(machine).read_bytes() if machine else b""))
    return {
        "SSL_CERT_FILE": str(bundle),
        "SPACE_EGRESS_PRIVATE_HOSTS": f"*.{DOMAIN}=127.0.0.1,localhost",
        "SPACE_REGISTRIES": "none",
    }


@dataclass
class Seen:
    method: str
    target: str
    headers: Message
    body: bytes


class Mock:
    """`answer(seen)` returns `(status, headers, body)`; a body that is not bytes is sent as chunks."""

    def __init__(self, answer=lambda seen: (200, {}, b"ok"), *, name="api", tls=True):
        self.answer, self.seen, self.connections = answer, [], 0
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.mock, self._server.context = self, server_context() if tls else None
        self.host, self.port = f"{name}.{DOMAIN}", self._server.server_port
        self.place = f"{self.host}:{self.port}"
        self.url = f"{'https' if tls else 'http'}://{self.place}"
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()


class _Server(ThreadingHTTPServer):
    def server_bind(self):
        self.socket.bind(self.server_address)  # The inherited one looks up its own name.
        self.server_port = self.socket.getsockname()[1]

    def finish_request(self, request, address):
        self.mock.connections += 1
        request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with (
            suppress(OSError),
            self.context.wrap_socket(request, server_side=True) if self.context else request as peer,
        ):
            super().finish_request(peer, address)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def __getattr__(self, name):
        if name.startswith("do_"):
            return self._answer
        raise AttributeError(name)

    def log_message(self, *_):
        pass

    def _body(self):
        if "chunked" not in self.headers.get("Transfer-Encoding", ""):
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        parts = []
        while size := int(self.rfile.readline().partition(b";")[0], 16):
            parts.append(self.rfile.read(size + 2)[:-2])
        self.rfile.readline()
        return b"".join(parts)

    def _answer(self):
        mock = self.server.mock
        mock.seen.append(seen := Seen(self.command, self.path, self.headers, self._body()))
        status, headers, body = mock.answer(seen)
        whole = isinstance(body, bytes)
        framing = {"Content-Length": len(body)} if whole else {"Transfer-Encoding": "chunked"}
        self.send_response(status)
        for name, value in {**framing, **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "HEAD":
            return
        if whole:
            self.wfile.write(body)
        else:
            for part in filter(None, body):
                self.wfile.write(b"%x\r\n%s\r\n" % (len(part), part))
            self.wfile.write(b"0\r\n\r\n")
