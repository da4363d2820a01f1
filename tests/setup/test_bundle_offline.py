"""A real bundle, started with an empty cache where there is no network but loopback."""

import fcntl
import json
import os
import shutil
import socket
import struct
import subprocess
import tarfile
import tempfile
import time
from pathlib import Path

import pytest

from space_runtime.host import libc
from space_runtime.setup import bundle_trees
from space_runtime.setup.bundle import MANIFEST, STORE, sha256
from space_runtime.store import open_store
from tests.setup.sessions import Session
from tests.setup.visitor import Visitor
from tests.support import need
from tests.support.portal import SPACE, child_environment

pytestmark = pytest.mark.slow

CLONE_NEWNET, SIOCSIFFLAGS, IFF_UP = 0x40000000, 0x8914, 1
# As an operator's would be. The suite's default keeps the node from looking for registries at all.
SETTINGS = {"SPACE_REGISTRIES": "auto", "PIP_FIND_LINKS": "http://127.0.0.1:9/wheels"}


@pytest.fixture(scope="module")
def archive(kit):
    need(os.geteuid() == 0, "Only root can leave the network and become another user.")
    with tempfile.TemporaryDirectory(prefix="space-bundle-") as folder:
        made = Path(folder, "bundle.tar")
        subprocess.run([*SPACE, "bundle", made], env=child_environment(), check=True)
        assert os.listdir(folder) == [made.name]
        yield made


@pytest.fixture
def no_network(archive):
    """Moves this thread, and so all that it starts, into a network namespace of its own."""
    with open("/proc/thread-self/ns/net") as home:
        libc.call("unshare", CLONE_NEWNET)
        try:
            with socket.socket() as handle:
                fcntl.ioctl(handle, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
            yield
        finally:
            libc.call("setns", home.fileno(), CLONE_NEWNET)


def attempts_to_leave():
    """The kernel counts each packet or connection that had no route, or found nothing listening."""
    rows = [line.split() for line in Path("/proc/thread-self/net/snmp").read_text().splitlines()]
    counts = {
        names[0] + name: value
        for names, values in zip(rows[::2], rows[1::2], strict=True)
        for name, value in zip(names, values, strict=True)
    }
    return sum(int(counts[name]) for name in ("Ip:OutNoRoutes", "Udp:NoPorts", "Tcp:AttemptFails"))


def unpack(archive, into):
    subprocess.run(["tar", "xf", archive, "-C", into.parent], check=True)
    return (into.parent / "space-portal").rename(into)


def first_session(portal):
    began = time.monotonic()
    session = Session(portal.start())
    assert session.run("echo hello") == "hello"
    print(f"The first command ended after {time.monotonic() - began:.0f} s.")
    assert session.details["backend"] == "gvisor"
    return session


def charts(portal):
    script = "import e2b_charts, matplotlib.pyplot, pandas; print(pandas.Series([1, 2]).sum())"
    return Session(portal, template="data").run(f"python -c '{script}'") == "3"


def give_another_template(bundle, marker):
    """Stands in for a later bundle, made from newer packages."""
    manifest = json.loads((bundle / MANIFEST).read_text())
    vault = open_store(bundle / STORE).public_vault()
    manifest["template"] = bundle_trees.with_files(vault, manifest["template"], "/opt/new", [marker])
    (bundle / MANIFEST).write_text(json.dumps(manifest))


def test_root_starts_builds_data_and_upgrades(archive, no_network, portal_run_by, tmp_path):
    bundle = unpack(archive, tmp_path / "a bundle")
    env = {**SETTINGS, "SPACE_CACHE_DIR": str(tmp_path / "cache")}
    portal = portal_run_by([bundle / "space"], env=env)
    session = first_session(portal)
    assert session.run("id -u; sudo id -u; echo kept >note").split() == ["1000", "0"]
    assert Session(portal, backend="namespaces").run("whoami") == "user"
    assert charts(portal)
    assert attempts_to_leave() == 0

    assert portal.command("doctor").returncode == 0
    again, env = tmp_path / "again.tar", child_environment({**env, "PYTHONPATH": ""})
    subprocess.run([bundle / "space", "bundle", again], env=env, check=True)
    with tarfile.open(again) as copy, tarfile.open(archive) as original:
        assert copy.getnames() == original.getnames()
    tests = subprocess.run([bundle / "space", "test"], env=env, capture_output=True)
    assert b"The tests are in the source checkout" in tests.stderr

    assert portal.stop() == 0
    shutil.rmtree(bundle)
    (marker := tmp_path / "marker").write_text("newer")
    give_another_template(unpack(again, bundle), marker)
    portal.start()
    assert session.run("cat note; test ! -e /opt/new") == "kept"
    assert Session(portal).run("cat /opt/new/marker") == "newer"


@pytest.mark.parametrize(("ids", "user_id"), [("single", "0"), ("subordinate", "1000")])
def test_an_ordinary_user_without_pip_starts(archive, no_network, portal_run_by, ids, user_id):
    need(shutil.which("newuidmap") and Path("/usr/bin/python3").exists(), "Install uidmap and python3.")
    with tempfile.TemporaryDirectory(prefix="space-visitor-") as folder:
        visitor = Visitor(Path(folder), lambda into: unpack(archive, into))
        portal = portal_run_by(visitor.space(ids), env=SETTINGS)
        visitor.give(portal.folder)
        try:
            session = first_session(portal)
            assert session.run("id -u; id -u user; stat -c %u . /usr/local").split() == [user_id] * 4
            assert session.run("sudo sh -c 'echo one >/etc/note'; cat /etc/note") == "one"
            assert charts(portal)
            assert attempts_to_leave() == 0
        finally:
            portal.close()  # Before its cache goes.


def test_the_archive_holds_only_what_its_manifest_lists(archive, tmp_path):
    bundle = unpack(archive, tmp_path / "bundle")
    found = {str(path.relative_to(bundle)): sha256(path) for path in bundle.rglob("*") if path.is_file()}
    del found[MANIFEST]
    assert found == json.loads((bundle / MANIFEST).read_text())["sha256"]
    with tarfile.open(archive) as tar:
        assert {(member.uid, member.uname, member.mode) for member in tar} == {(0, "", 0o644), (0, "", 0o755)}
