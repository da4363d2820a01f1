"""What needs no cluster: settings, credentials, images and their registry."""

import base64
import io
import json
import os
import shutil
import subprocess
import sys
import tarfile
import time
from urllib.parse import parse_qs, urlsplit

import jwt
import pytest
import trustme
import zstandard
from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding

from space_runtime.node.backends.base import BackendError, Plan
from space_runtime.node.backends.kubernetes import oci
from space_runtime.node.backends.kubernetes.api import Api
from space_runtime.node.backends.kubernetes.images import Images
from space_runtime.node.backends.kubernetes.settings import PREFIX, Settings
from tests.support import mocks, need
from tests.support.services import Process, free_port


def settings(**more):
    named = {"NAMESPACE": "sandboxes", "IMAGE_REPOSITORY": "registry.example.com/a/b", **more}
    return Settings.read({PREFIX + name: value for name, value in named.items()})


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("NAMESPACE", ""),
        ("NAMESPACE", "a/../b"),
        ("IMAGE_REPOSITORY", "registry.example.com/a:latest"),
        ("IMAGE_REPOSITORY", "user:s3cret@registry.example.com/a"),
        ("REGISTRY_LOGIN", "s3cret"),
        ("RUNTIME_CLASS", "Two words"),
        ("ORPHAN_SECONDS", "0"),
    ],
)
def test_a_bad_setting_is_named_and_not_quoted(name, value):
    with pytest.raises(BackendError, match=f"{PREFIX}{name} must be") as caught:
        settings(**{name: value})
    assert "s3cret" not in f"{caught.value} {settings(REGISTRY_LOGIN='user:s3cret')}"


@pytest.mark.parametrize(
    "text", [None, "", "token: s3cret: [", "users: s3cret", '{"users": [{"a": "s3cret"}]}']
)
def test_a_bad_kubeconfig_is_named_and_not_quoted(tmp_path, monkeypatch, text):
    monkeypatch.setenv("KUBECONFIG", str(path := tmp_path / "config"))
    if text is not None:
        path.write_text(text)
    with pytest.raises(BackendError, match="KUBECONFIG") as caught:
        Api("sandboxes")
    assert "s3cret" not in str(caught.value)


def test_a_node_without_a_cluster_does_not_load_the_client():
    code = "import sys, space_runtime.node.program; sys.exit('lightkube' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def tree(folder, names=("b", "a")):
    (folder / "etc").mkdir(parents=True)
    for name in names:
        (folder / "etc" / name).write_text(name)
        (folder / "etc" / name).chmod(0o4750)
    (folder / "link").symlink_to("etc")
    for path in [folder, *folder.rglob("*")]:
        os.utime(path, ns=(0, 1_700_000_000_123_456_789), follow_symlinks=False)
    return folder


def test_the_same_tree_gives_the_same_image_with_exact_metadata(tmp_path):
    first = oci.build({"/": tree(tmp_path / "1", "ab")}, layer := io.BytesIO(), lambda count: None)
    assert first == oci.build({"/": tree(tmp_path / "2", "ba")}, io.BytesIO(), lambda count: None)
    assert first != oci.build({"/": tree(tmp_path / "3", "ac")}, io.BytesIO(), lambda count: None)
    raw = zstandard.ZstdDecompressor().decompressobj().decompress(layer.getvalue())
    assert json.loads(first.config)["rootfs"]["diff_ids"] == [oci.digest_of(raw)]
    with tarfile.open(fileobj=io.BytesIO(raw)) as archive:
        assert archive.getnames() == ["etc", "etc/a", "etc/b", "link"]
        entry = archive.getmember("etc/a")
    assert (entry.mode, entry.pax_headers["mtime"]) == (0o4750, "1700000000.123456789")


class Registry(Process):
    """Behind a token service, as the hosted ones are."""

    def __init__(self, folder):
        super().__init__(folder, "registry")
        self.port, self._authority = free_port(), trustme.CA()
        self._signer = self._authority.issue_cert("tokens.test")
        self.tokens = mocks.Mock(self._grant, tls=False)

    def command(self):
        self._authority.cert_pem.write_to_path(bundle := self.folder / "ca.pem")
        realm = f"http://127.0.0.1:{self.tokens.port}/token"
        config = {
            "version": "0.1",
            "storage": {"filesystem": {"rootdirectory": str(self.folder / "images")}},
            "auth": {"token": {"realm": realm, "service": "r", "issuer": "i", "rootcertbundle": str(bundle)}},
            "http": {"addr": f"127.0.0.1:{self.port}"},
        }
        (path := self.folder / "config.yml").write_text(json.dumps(config))
        return ["docker-registry", "serve", path]

    def _grant(self, seen):
        if seen.headers["Authorization"] != f"Basic {base64.b64encode(b'user:s3cret').decode()}":
            return 401, {}, b""
        asked = parse_qs(urlsplit(seen.target).query)
        kind, name, actions = asked["scope"][0].split(":")
        access = [{"type": kind, "name": name, "actions": actions.split(",")}]
        claims = {"iss": "i", "aud": asked["service"][0], "exp": int(time.time()) + 900, "access": access}
        certificate = x509.load_pem_x509_certificate(self._signer.cert_chain_pems[0].bytes())
        chain = {"x5c": [base64.b64encode(certificate.public_bytes(Encoding.DER)).decode()]}
        token = jwt.encode(claims, self._signer.private_key_pem.bytes(), "ES256", chain)
        return 200, {}, json.dumps({"token": token}).encode()


async def test_an_image_is_pushed_once_and_named_by_its_digest(tmp_path):
    need(shutil.which("docker-registry"), "docker-registry is not on PATH.")
    registry, plan = Registry(tmp_path), Plan(tree(tmp_path / "abc"), {}, [], None, tmp_path)
    name = f"127.0.0.1:{registry.port}/team/sandboxes"

    def push(login):
        return Images(settings(IMAGE_REPOSITORY=f"http://{name}", REGISTRY_LOGIN=login), "root").root(plan)

    with registry.tokens:
        with pytest.raises(BackendError, match="out of reach"):
            await push("user:s3cret")
        try:
            registry.start()
            with pytest.raises(BackendError, match=f"answered 401. Check {PREFIX}REGISTRY_LOGIN"):
                await push("user:wrong")
            digest = oci.digest_of(oci.build({"/": plan.root}, io.BytesIO(), lambda count: None).manifest)
            assert await push("user:s3cret") == f"{name}@{digest}"
            shutil.rmtree(plan.root)
            assert await push("user:s3cret") == f"{name}@{digest}"
        finally:
            registry.kill()
