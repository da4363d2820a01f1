"""Small OCI images, and Debian's registry to hold them."""

import gzip
import hashlib
import io
import json
import platform
import re
import shutil
import socket
import ssl
import subprocess
import tarfile
from contextlib import contextmanager
from pathlib import Path

import httpx

from tests.support import eventually, mocks, need

USER, PASSWORD = "puller", "pull-s3cret"
_BCRYPT = "$2b$04$cUnhtPYNkle60zoUyGDMEOzAC5AcNE/JWC0f7JhaFD6vyAze0cI6."
_MANIFEST = "application/vnd.oci.image.manifest.v1+json"
ARCHITECTURE = {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()]


def tar(entries):
    """Each value is a file's bytes, or a member's type and its link."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for name, content in entries.items():
            (member := tarfile.TarInfo(name)).mode = 0o755
            if isinstance(content, bytes):
                member.size = len(content)
            else:
                (member.type, member.linkname), content = content, b""
            archive.addfile(member, io.BytesIO(content))
    return packed.getvalue()


def shell_layer():
    """This machine's dash and its libraries: no bash and no Python."""
    dash = shutil.which("dash")
    need(dash, "dash is not on PATH.")
    libraries = re.findall(r"(/\S+) \(", subprocess.check_output(["ldd", dash], text=True))
    return tar(
        {"bin/sh": Path(dash).read_bytes(), **{path[1:]: Path(path).read_bytes() for path in libraries}}
    )


def digest(blob):
    return f"sha256:{hashlib.sha256(blob).hexdigest()}"


def image(*layers, architecture=ARCHITECTURE):
    """Its manifest, and its blobs by digest."""
    about = {"os": "linux", "architecture": architecture, "config": {"Env": ["GREETING=hello there"]}}
    blobs = [json.dumps(about).encode(), *(gzip.compress(layer, 1, mtime=0) for layer in layers)]
    kinds = ["config.v1+json", *["layer.v1.tar+gzip"] * len(layers)]
    config, *rest = (
        {"mediaType": f"application/vnd.oci.image.{kind}", "digest": digest(blob), "size": len(blob)}
        for kind, blob in zip(kinds, blobs, strict=True)
    )
    manifest = {"schemaVersion": 2, "mediaType": _MANIFEST, "config": config, "layers": rest}
    return json.dumps(manifest).encode(), {digest(blob): blob for blob in blobs}


def oci_archive(manifest, blobs):
    index = json.dumps({"manifests": [{"digest": digest(manifest)}]}).encode()
    parts = {
        f"blobs/{name.replace(':', '/')}": blob
        for name, blob in {**blobs, digest(manifest): manifest}.items()
    }
    return tar({"index.json": index, **parts})


def docker_archive(*layers):
    names = [f"{number}/layer.tar" for number in range(len(layers))]
    listing = json.dumps([{"Config": "config.json", "Layers": names}]).encode()
    return tar({"manifest.json": listing, "config.json": b"{}", **dict(zip(names, layers, strict=True))})


@contextmanager
def registry(folder, name, manifest, blobs):
    """Over TLS and behind a password, with that one image. Yields its host and port."""
    need(shutil.which("docker-registry"), "docker-registry is not on PATH.")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    pem = folder / "tls.pem"
    mocks.authority().issue_cert(
        f"registry.{mocks.DOMAIN}", "127.0.0.1"
    ).private_key_and_cert_chain_pem.write_to_path(pem)
    (folder / "users").write_text(f"{USER}:{_BCRYPT}\n")
    settings = {
        "version": "0.1",
        "storage": {"filesystem": {"rootdirectory": str(folder / "images")}},
        "auth": {"htpasswd": {"realm": "tests", "path": str(folder / "users")}},
        "http": {"addr": f"127.0.0.1:{port}", "tls": {"certificate": str(pem), "key": str(pem)}},
    }
    (folder / "registry.yml").write_text(json.dumps(settings))
    mocks.authority().configure_trust(trust := ssl.create_default_context())
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with (
        subprocess.Popen(["docker-registry", "serve", folder / "registry.yml"], **quiet) as server,
        httpx.Client(
            base_url=f"https://127.0.0.1:{port}", auth=(USER, PASSWORD), verify=trust, trust_env=False
        ) as api,
    ):
        try:
            eventually(lambda: _listens(port))
            repository, tag = name.split(":")
            for key, blob in blobs.items():
                place = api.post(f"/v2/{repository}/blobs/uploads/").headers["Location"]
                api.put(f"{place}&digest={key}", content=blob).raise_for_status()
            headers = {"Content-Type": _MANIFEST}
            api.put(f"/v2/{repository}/manifests/{tag}", content=manifest, headers=headers).raise_for_status()
            yield f"registry.{mocks.DOMAIN}:{port}"
        finally:
            server.kill()


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
