"""Backups, and moving from one machine to a fleet and back."""

import json

import pytest

from tests.sandboxes.driving import Box, every, ok
from tests.support import eventually
from tests.support.fleet import Fleet, operators_key


@pytest.fixture
def empty_fleet():
    made = Fleet()
    try:
        yield made.start_services()
    finally:
        print(made.log)
        made.close()


def succeeds(done):
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def everything(box):
    routes = (f"{box.url}/snapshots", f"{box.url}/events", f"{box.url}/history", "/credentials", "/audit")
    return json.loads(json.dumps([every(box.api, route) for route in routes]).replace(box.portal.url, ""))


def test_an_installation_moves_to_a_fleet_and_its_backup_opens_on_one_machine(
    new_portal, empty_fleet, tmp_path
):
    portal, fleet = new_portal(), empty_fleet
    ok(
        portal.api.post(
            "/credentials",
            json={"name": "api", "secret": "s3cret", "hosts": ["api.example.com"], "env": "KEY"},
        ),
        201,
    )
    box = Box.create(
        portal, name="Größe 😀", labels={"täg": "ü"}, env={"SEALED": "yes"}, credentials=["api"]
    ).keeping_memory()
    box.value("x = 1")
    point = box.snapshot(name="early")
    box.value("x = 2")
    box.pause()
    operator = portal.backstage(operators_key)
    before = everything(box)
    assert "is in use" in fleet.command("restore", str(portal.data_dir)).stderr
    portal.stop()

    fleet.s3.client.put_object(Bucket=fleet.s3.BUCKET, Key="taken/vaults/tenant-1/header", Body=b"theirs")
    taken = fleet.command("restore", str(portal.data_dir), env={"SPACE_STORE_URL": fleet.s3.url("taken")})
    assert "holds tenants' data" in taken.stderr
    succeeds(fleet.command("restore", str(portal.data_dir), timeout=280))
    assert "is in use" in fleet.command("restore", str(portal.data_dir)).stderr
    fleet.serve(operator, nodes=1)
    moved = Box(fleet, box.details, fleet.client(portal.api_key))
    after = everything(moved)
    assert [each["id"] for each in after[0]] == [each["id"] for each in before[0]]
    assert after[1:4] == before[1:4]
    assert after[4][-len(before[4]) :] == before[4]
    assert [each["id"] for each in every(moved.api, "/sessions", label="täg=ü")] == [box.id]
    assert (moved.value("x"), moved.sh("echo $SEALED")) == ("2", "yes\n")
    moved.rewind(point["id"])
    assert moved.value("x") == "1"

    backup = tmp_path / "backup"
    succeeds(fleet.command("backup", str(backup), timeout=280))
    moved.value("x = 3")
    moved.snapshot()
    succeeds(fleet.command("backup", str(backup)))
    again = new_portal(start=False)
    succeeds(again.command("restore", str(backup)))
    again.start()
    back = Box(again, box.details, again.client(portal.api_key))
    eventually(lambda: ok(back.get())["node"] == "local" and back.state == "running")
    assert back.value("x") == "3"
    assert ok(back.api.get("/audit/verify"))["intact"]


def test_a_backup_of_a_running_portal_restores_and_replaces_nothing_else(new_portal, tmp_path):
    portal, backup = new_portal(), tmp_path / "backup"
    box, leaving = Box.create(portal), portal.new_tenant("Leaving")
    Box.create(portal, leaving).snapshot()
    box.write("file", b"kept")
    box.snapshot()
    (tmp_path / "precious").write_text("")
    assert "neither empty nor a backup" in portal.command("backup", str(tmp_path)).stderr
    succeeds(portal.command("backup", str(backup), "--without-secrets"))
    vault = backup / f"store/vaults/tenant-{leaving.tenant_id}"
    assert vault.exists()
    ok(leaving.post("/tenant/delete", json={"confirm": "Leaving"}), 204)
    eventually(lambda: not (portal.data_dir / vault.relative_to(backup)).exists())

    again = new_portal(start=False)
    assert "has no root key" in again.command("restore", str(backup)).stderr
    assert "holds the root key" in succeeds(portal.command("backup", str(backup)))
    assert not vault.exists()
    assert "already running" in portal.command("restore", str(backup)).stderr
    succeeds(again.command("restore", str(backup)))
    again.start()
    assert again.api_key == portal.api_key
    restored = Box(again, box.details)
    assert restored.sh("cat file") == "kept"
