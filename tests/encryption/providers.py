"""Where a customer keeps a key: a real Vault, moto's KMS and a file. Each is revoked as its owner would."""

import os
import secrets
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress

import httpx
from botocore.session import Session

from tests.support import eventually
from tests.support.tools import conda_tool

VAULT = "vault=1.21.4"


@contextmanager
def _serving(command_for, folder):
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command_for(port), env=os.environ | {"HOME": str(folder)}, **quiet) as process:
        try:
            yield port
        finally:
            process.kill()


def _answers(url):
    with suppress(httpx.TransportError):
        return httpx.get(url, trust_env=False).is_success


@contextmanager
def vault_server(folder):
    program = conda_tool(VAULT) / "bin/vault"
    flags = ("server", "-dev", "-dev-root-token-id=root", "-dev-no-store-token")
    with _serving(lambda port: [program, *flags, f"-dev-listen-address=127.0.0.1:{port}"], folder) as port:
        eventually(lambda: _answers(f"http://127.0.0.1:{port}/v1/sys/health"))
        headers = {"X-Vault-Token": "root"}
        with httpx.Client(base_url=f"http://127.0.0.1:{port}/v1", headers=headers, trust_env=False) as root:
            eventually(lambda: root.post("/sys/mounts/transit", json={"type": "transit"}).is_success)
            yield root


@contextmanager
def kms_server(folder):
    with _serving(
        lambda port: [sys.executable, "-m", "moto.server", "-H127.0.0.1", f"-p{port}"], folder
    ) as port:
        eventually(lambda: _answers(f"http://127.0.0.1:{port}/moto-api/data.json"))
        keys = {"aws_access_key_id": "TEST", "aws_secret_access_key": "test"}
        yield Session().create_client("kms", "eu-west-1", endpoint_url=f"http://127.0.0.1:{port}", **keys)


class VaultKey:
    def __init__(self, root):
        self.root, self.name = root, secrets.token_hex(4)
        root.post(f"/transit/keys/{self.name}").raise_for_status()
        self.restore()
        address = f"http://localhost:{root.base_url.port}/ui/vault"
        self.choice = {"provider": "vault", "address": address, "key": self.name, "token": self.new_token()}

    def new_token(self):
        return self.root.post("/auth/token/create", json={"policies": [self.name]}).json()["auth"][
            "client_token"
        ]

    def restore(self):
        policy = "".join(
            f'path "transit/{verb}/{self.name}" {{ capabilities = ["update"] }}\n'
            for verb in ("encrypt", "decrypt")
        )
        self.root.put(f"/sys/policies/acl/{self.name}", json={"policy": policy}).raise_for_status()

    def revoke(self):
        self.root.delete(f"/sys/policies/acl/{self.name}").raise_for_status()


class KmsKey:
    def __init__(self, client):
        self.client, self.arn = client, client.create_key()["KeyMetadata"]["Arn"]
        address = client.meta.endpoint_url.replace("127.0.0.1", "localhost")
        self.choice = {"provider": "aws_kms", "address": address, "key": self.arn}
        self.choice |= {"access_key_id": "TEST", "secret_access_key": f"secret-{secrets.token_hex(8)}"}

    def revoke(self):
        self.client.disable_key(KeyId=self.arn)

    def restore(self):
        self.client.enable_key(KeyId=self.arn)


class FileKey:
    def __init__(self, portal, team):
        self.folder = portal.data_dir / "key-files" / team.tenant_id
        self.folder.mkdir(parents=True, exist_ok=True)
        self.path, self._text = self.folder / f"{secrets.token_hex(4)}.key", secrets.token_hex(32) + "\r\n"
        self.choice = {"provider": "key_file", "key": self.path.name}
        self.restore()

    def revoke(self):
        self.path.unlink()

    def restore(self):
        self.path.write_text(self._text)
