"""Runs in a sandbox. HTTP on 8000, and on [::1]:7000 a raw echo that says how much it got once that ends."""

import base64
import hashlib
import json
import socket
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, unquote_to_bytes


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def pieces(self):
        if self.headers["Transfer-Encoding"]:
            while size := int(self.rfile.readline(), 16):
                yield self.rfile.read(size + 2)[:-2]
            self.rfile.readline()
        else:
            yield self.rfile.read(int(self.headers["Content-Length"] or 0))

    def serve(self):
        path, _, query = self.path.partition("?")
        write = self.wfile.write
        self.close_connection = True
        if self.headers["Upgrade"]:
            self.websocket()
        elif path == "/raw":
            write(unquote_to_bytes(query))
        elif path == "/huge-head":
            write(b"HTTP/1.1 200 OK\r\n" + b"A: b\r\n" * 20000 + b"\r\n")
        elif path == "/hold":
            write(b"HTTP/1.1 200 OK\r\n\r\nfirst\n")
            self.rfile.read(1)
        elif path == "/flood":
            write(b"HTTP/1.1 200 OK\r\n\r\n")
            with Path("/tmp/flooded").open("w", buffering=1) as count:
                for megabytes in range(1, 65):
                    write(bytes(2**20))
                    print(megabytes, file=count)
        elif path == "/duplex":
            write(b"HTTP/1.1 200 OK\r\n\r\n")
            for piece in self.pieces():
                write(piece.upper())
        else:
            digest = hashlib.sha256(b"".join(self.pieces())).hexdigest()
            seen = {"method": self.command, "target": self.path, "sha256": digest}
            body = json.dumps({**seen, "headers": {k.lower(): v for k, v in self.headers.items()}}).encode()
            self.send_response(200)
            for name, value in parse_qsl(query) if path == "/headers" else []:
                self.send_header(name, value)
            self.send_header("Content-Length", len(body))
            self.end_headers()
            write(body)

    do_GET = do_POST = do_PUT = serve

    def websocket(self):
        """Echoes each frame."""
        key = self.headers["Sec-WebSocket-Key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
        self.send_response(101)
        self.send_header("Upgrade", "websocket")
        self.send_header("Connection", "Upgrade")
        self.send_header(
            "Sec-WebSocket-Accept", base64.b64encode(hashlib.sha1(key.encode()).digest()).decode()
        )
        if protocol := self.headers["Sec-WebSocket-Protocol"]:
            self.send_header("Sec-WebSocket-Protocol", protocol)
        self.end_headers()
        while head := self.rfile.read(2):
            size = head[1] & 127
            extended = self.rfile.read({126: 2, 127: 8}.get(size, 0))
            length = int.from_bytes(extended) or size
            mask = (self.rfile.read(4) * (length // 4 + 1))[:length]
            data = (int.from_bytes(self.rfile.read(length)) ^ int.from_bytes(mask)).to_bytes(length)
            self.wfile.write(bytes([0x8A if head[0] == 0x89 else head[0], size]) + extended + data)
            if head[0] == 0x88:
                return


def echo(connection):
    with connection:
        total = 0
        while data := connection.recv(65536):
            total += len(data)
            connection.sendall(data)
        connection.sendall(b"[%d]" % total)


def speak_first(connection):
    """Ends its own direction at once, and goes on reading."""
    with connection:
        connection.sendall(b"hello")
        connection.shutdown(socket.SHUT_WR)
        time.sleep(0.2)
        Path("/tmp/heard").write_text(str(len(connection.makefile("rb").read())))


def accept(listener, serve):
    while True:
        threading.Thread(target=serve, args=[listener.accept()[0]]).start()


class Server(ThreadingHTTPServer):
    request_queue_size = 512

    def server_bind(self):
        self.socket.bind(self.server_address)  # Without looking up its own name.


if __name__ == "__main__":
    threading.Thread(
        target=accept, args=[socket.create_server(("::1", 7000), family=socket.AF_INET6), echo]
    ).start()
    threading.Thread(target=accept, args=[socket.create_server(("127.0.0.2", 7001)), speak_first]).start()
    Server(("127.0.0.1", 8000), Handler).serve_forever()
