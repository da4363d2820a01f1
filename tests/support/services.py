"""Real PostgreSQL, Redis, S3 and nginx, each on loopback with a folder of its own."""

import json
import os
import re
import secrets
import signal
import socket
import subprocess
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

import botocore.session
import psycopg
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from tests.support import eventually, processes
from tests.support.tools import conda_tool

CHECKOUT = Path(__file__).resolve().parents[2]
POSTGRESQL, REDIS, SEAWEEDFS, NGINX = "postgresql=18", "redis-server=8", "seaweedfs=4", "nginx=1"

_taken = set()


def free_port():
    """Below the kernel's own range, so that no connection takes it while its server is down."""
    while True:
        port = 10_000 + secrets.randbelow(20_000)
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            if port not in _taken:
                _taken.add(port)
                return port


class Process:
    """It can be killed and started again, or made to hang."""

    def __init__(self, folder, name):
        self.name = name
        self.folder = Path(folder) / name
        self.folder.mkdir(parents=True, exist_ok=True)
        self.process = None
        self.env = None
        self._log = self.folder.with_suffix(".log")

    def launch(self):
        self._logged_before = len(self.log)
        assert not self.running
        with self._log.open("ab") as log:
            self.process = subprocess.Popen(
                self.command(),
                env=self.env,
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        return self

    def await_ready(self, seconds=120):
        eventually(lambda: not self.running or self.ready(), seconds)
        assert self.running, f"{self.name} ended:\n{self.log[-4000:]}"
        return self

    def start(self):
        return self.launch().await_ready()

    def ready(self):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.port), 1):
            return True

    @property
    def running(self):
        return self.process is not None and self.process.poll() is None

    @property
    def log(self):
        return self._log.read_text(errors="replace") if self._log.exists() else ""

    @property
    def log_of_this_run(self):
        return self.log[self._logged_before :]

    def send(self, number):
        if self.running:
            for pid in [self.process.pid, *processes.children(self.process.pid)]:
                with suppress(ProcessLookupError):
                    os.kill(pid, number)

    def hang(self):
        self.send(signal.SIGSTOP)

    def wake(self):
        self.send(signal.SIGCONT)

    def kill(self):
        self.send(signal.SIGKILL)
        if self.process:
            self.process.wait(60)

    def stop(self, how=signal.SIGTERM):
        self.wake()
        if self.running:
            self.process.send_signal(how)
        return self.process and self.process.wait(120)


class PostgreSQL(Process):
    def __init__(self, folder, *settings):
        super().__init__(folder, "postgresql")
        self.port, self.password, self._settings = free_port(), f"p@ss/{secrets.token_hex(8)}", settings
        self._bin = conda_tool(POSTGRESQL) / "bin"
        # It refuses to run as root. In a user namespace it is someone else, with the same files.
        self._as_user = ["unshare", "--map-user=1", "--map-group=1"] if os.geteuid() == 0 else []
        (password := self.folder / "password").write_text(self.password)
        options = ["-U", "portal", f"--pwfile={password}", "-A", "scram-sha-256", "-E", "UTF8", "--no-sync"]
        initdb = [*self._as_user, self._bin / "initdb", *options, "--locale=C.UTF-8", "data"]
        subprocess.run(initdb, cwd=self.folder, check=True, capture_output=True)

    def command(self):
        settings = (
            "listen_addresses=127.0.0.1",
            "unix_socket_directories=",
            "max_connections=400",
            *self._settings,
        )
        words = [word for each in settings for word in ("-c", each)]
        return [*self._as_user, self._bin / "postgres", "-D", "data", "-p", str(self.port), *words]

    def url(self, name="postgres"):
        return f"postgresql://portal:{quote(self.password, safe='')}@127.0.0.1:{self.port}/{name}"

    def ready(self):
        with suppress(psycopg.OperationalError), psycopg.connect(self.url()):
            return True

    def stop(self, how=signal.SIGINT):
        return super().stop(how)


def new_database(url, like="template1"):
    """On the server that `url` names. Returns its URL."""
    server, name = url.rpartition("/")[0], f"portal_{secrets.token_hex(6)}"
    with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name} TEMPLATE {like}")
    return f"{server}/{name}"


class Redis(Process):
    def __init__(self, folder):
        super().__init__(folder, "redis")
        self.port, self.password = free_port(), secrets.token_hex(8)
        self.url = f"redis://:{self.password}@127.0.0.1:{self.port}/0"

    def command(self):
        options = [
            "--bind",
            "127.0.0.1",
            "--port",
            str(self.port),
            "--requirepass",
            self.password,
            "--save",
            "",
        ]
        return [conda_tool(REDIS) / "bin/redis-server", *options]


class S3(Process):
    BUCKET = "snapshots"

    def __init__(self, folder):
        super().__init__(folder, "s3")
        self.port, key, secret = free_port(), secrets.token_hex(8), secrets.token_hex(16)
        self.credentials = {
            "AWS_ACCESS_KEY_ID": key,
            "AWS_SECRET_ACCESS_KEY": secret,
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        self.endpoint = f"http://127.0.0.1:{self.port}"
        self._ports = {
            f"{part}.port{grpc}": free_port()
            for part in ("master", "volume", "filer", "s3")
            for grpc in ("", ".grpc")
        }
        self._ports["s3.port"] = self.port
        user = {
            "name": "portal",
            "credentials": [{"accessKey": key, "secretKey": secret}],
            "actions": ["Admin"],
        }
        (self.folder / "s3.json").write_text(json.dumps({"identities": [user]}))
        config = Config(retries={"total_max_attempts": 1}, connect_timeout=1, read_timeout=60, proxies={})
        self.client = botocore.session.get_session().create_client(
            "s3",
            "us-east-1",
            endpoint_url=self.endpoint,
            aws_access_key_id=key,
            aws_secret_access_key=secret,
            config=config,
        )

    def command(self):
        return [
            *(conda_tool(SEAWEEDFS) / "bin/weed", "server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"),
            *(
                "-s3",
                "-s3.config=s3.json",
                "-s3.port.iceberg=0",
                "-master.telemetry=false",
                "-master.peers=none",
            ),
            *(
                "-master.volumeSizeLimitMB=1024",
                "-volume.max=64",
                "-volume.minFreeSpace=0",
                "-volume.preStopSeconds=0",
            ),
            *(f"-{name}={port}" for name, port in self._ports.items()),
        ]

    def url(self, prefix="portal"):
        return f"s3://{self.BUCKET}/{prefix}?endpoint={self.endpoint}"

    def ready(self):
        with suppress(BotoCoreError, ClientError):
            if not self.client.list_buckets().get("Buckets"):
                self.client.create_bucket(Bucket=self.BUCKET)
            return self.client.put_object(Bucket=self.BUCKET, Key="ready", Body=bytes(4096))

    def keys(self, prefix):
        pages = self.client.get_paginator("list_objects_v2").paginate(Bucket=self.BUCKET, Prefix=prefix)
        return [row["Key"] for page in pages for row in page.get("Contents", ())]

    def stop(self, how=signal.SIGKILL):
        return super().stop(how)


class Nginx(Process):
    """With the configuration in deploy/, and only its addresses and paths changed."""

    def __init__(self, folder, port, upstream_ports, certificate=None):
        super().__init__(folder, "nginx")
        self.port = port
        site, ports = (CHECKOUT / "deploy/nginx/space-portal.conf").read_text(), iter(upstream_ports)
        site = re.sub(r"10\.0\.0\.\d+:8000", lambda _: f"127.0.0.1:{next(ports)}", site)
        site = site.replace("listen 443", f"listen 127.0.0.1:{port}").replace(
            "/var/log/nginx", str(self.folder)
        )
        if certificate:
            certificate.private_key_and_cert_chain_pem.write_to_path(pem := self.folder / "tls.pem")
            site = re.sub(r"/etc/space-portal/tls/\w+\.pem", str(pem), site)
        else:
            site = re.sub(r" ssl(?=;)| +ssl_.*\n", "", site)
        scratch = "".join(
            f"{kind}_temp_path {self.folder};"
            for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        )
        top = f"daemon off; master_process off; pid {self.folder}/pid; events {{ worker_connections 8192; }}"
        user = "user root;" if os.geteuid() == 0 else ""
        (self.folder / "nginx.conf").write_text(f"{user} {top} http {{ {scratch}\n{site} }}")

    def command(self):
        program = next(conda_tool(NGINX).glob("*bin/nginx"))
        return [program, "-p", self.folder, "-e", "stderr", "-c", self.folder / "nginx.conf"]
