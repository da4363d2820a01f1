"""`./space` for a user who owns neither the checkout nor the machine, and whose Python has no pip."""

import json
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest

from space_runtime.host.identity import detect
from space_runtime.setup.trees import unpacked
from space_runtime.store import open_store
from tests.sandboxes.driving import Box
from tests.setup.sessions import Session
from tests.setup.visitor import Visitor
from tests.support import eventually, need


@pytest.fixture(scope="module")
def visitor(kit, copy_checkout):
    need(os.geteuid() == 0, "Only root can become another user.")
    need(shutil.which("newuidmap") and Path("/usr/bin/python3").exists(), "Install uidmap and python3.")
    with tempfile.TemporaryDirectory(prefix="space-visitor-") as folder:
        yield Visitor(Path(folder), copy_checkout)


@pytest.mark.slow
def test_the_launcher_survives_being_killed_and_being_run_twice_at_once(visitor):
    shutil.rmtree(visitor.cache / "environments", ignore_errors=True)
    with visitor.start("--help") as doomed:
        assert any(line.startswith("Fetching the Python packages") for line in doomed.stdout)
        os.killpg(doomed.pid, signal.SIGKILL)
    pair = [visitor.start("--help") for _ in range(2)]
    said = [launcher.communicate()[0] for launcher in pair]
    assert [launcher.returncode for launcher in pair] == [0, 0], said
    assert "".join(said).count("Making a virtual environment") == 1
    assert visitor.start("--help").communicate()[0].startswith("usage:")
    assert not list(visitor.cache.glob("environments/*/bin/pytest"))


def rewinds_and_uses_sudo(portal):
    session = Session(portal)
    assert session.details["backend"] == "gvisor"
    session.run("echo one >note; sudo sh -c 'echo one >/etc/note'")
    sleeper = session.run("setsid sleep 9999 >/dev/null 2>&1 & echo $!")
    snapshot = session.post("snapshots")
    session.run(f"kill {sleeper}; rm note; sudo rm /etc/note")
    session.post("rewind", snapshot=snapshot["id"])
    assert session.run(f"cat note /etc/note /proc/{sleeper}/comm; whoami").split() == [
        "one",
        "one",
        "sleep",
        "user",
    ]
    return session


def test_with_subordinate_ids_nothing_is_lost(visitor, kit, portal_run_by):
    # Root's template has the same owners, so a copy of its store spares a build.
    for name in ("store", "templates"):
        shutil.copytree(kit.cache / name, visitor.cache / name, dirs_exist_ok=True)
        visitor.give(visitor.cache / name)
    for folder in (visitor.cache, visitor.cache.parent):
        os.chown(folder, visitor.uid, visitor.uid)
    portal = portal_run_by(visitor.space("subordinate"))
    visitor.give(portal.folder)
    session = rewinds_and_uses_sudo(portal.start())
    assert session.run("id -u; stat -c %U note /etc/note").split() == ["1000", "user", "root"]


@pytest.mark.slow
def test_without_subordinate_ids_only_owners_are_lost(visitor, kit, portal_run_by):
    # Packing root's template spares the installation of its packages.
    root = unpacked(kit.cache, detect(), open_store(kit.cache / "store").public_vault(), kit.template)
    subprocess.run(["tar", "-cf", tarball := visitor.folder / "root.tar", "-C", root, "."], check=True)
    tarball.chmod(0o644)
    env = {"SPACE_TEMPLATE_TARBALL": str(tarball)}
    portal = portal_run_by(visitor.space("single"), env=env)
    visitor.give(portal.folder)
    assert rewinds_and_uses_sudo(portal.start()).run("id -u") == "0"

    doctor = visitor.start("doctor", env=env)
    said = " ".join(doctor.communicate()[0].split())
    assert doctor.returncode == 0, said
    assert "file owners are lost" in said and "usermod --add-subuids" in said
    assert "Start as root, on a machine that has loop devices" in said


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["subordinate", "single"])
def test_their_machine_joins_a_portal_and_gets_its_template_from_there(visitor, new_portal, mode):
    portal = new_portal()
    token = json.loads(portal.command("nodes", "add", "desk", "--label", "desk").stdout)["token"]
    cache = visitor.home / f"cache-{mode}"
    env = {"SPACE_JOIN_TOKEN": token, "SPACE_DATA_DIR": str(visitor.home / mode), "SPACE_REGISTRIES": "none"}
    own = {"env": env, "mode": mode, "within": [f"SPACE_CACHE_DIR={cache}"]}
    with visitor.start("node", "--join", portal.url, **own) as node:
        try:
            eventually(
                lambda: (
                    node.poll()
                    or portal.sql("SELECT 1 FROM sandboxes_node WHERE NOT local AND greeted_at IS NOT NULL")
                ),
                500,
                0.5,
            )
            box = Box.create(portal, node_labels={"desk": ""})
            assert box.details["backend"] == "gvisor" and not (cache / "store").exists()
            box.sh("echo one | tee note /tmp/note; sudo touch /etc/note; git init -q; pip --version")
            box.pause()
            assert box.sh("cat note /tmp/note /etc/note") == "one\none\n"
        finally:
            node.terminate()
            print(node.communicate()[0])
            print(visitor.start("node", "--leave", **own).communicate()[0])
    assert not (visitor.home / mode / "joined-node").exists()
