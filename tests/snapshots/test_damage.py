"""What users and the operator meet when the store is damaged."""

import pytest

from tests.sandboxes.driving import Box, every, refused
from tests.support.damage import flip, packs_of


@pytest.fixture
def team(portal):
    """Its vault's damage must not outlast the test, since other tests share the portal."""
    api = portal.new_tenant("Unlucky")
    api.vault, api.flipped = portal.data_dir / f"store/vaults/tenant-{api.tenant_id}", []
    yield api
    for pack in api.flipped:
        if pack.exists():
            flip(pack)
    for each in every(api, "/sessions"):
        api.delete(f"/sessions/{each['id']}")


def damaged_snapshot(team, box, **fields):
    """Spoils the middle of the largest pack that it adds."""
    earlier = set(packs_of(team.vault))
    snapshot = box.snapshot(**fields)["id"]
    flip(pack := max(set(packs_of(team.vault)) - earlier, key=lambda each: each.stat().st_size))
    team.flipped.append(pack)
    return snapshot, pack


def test_damaged_files_are_never_restored_and_the_present_stays(portal, team):
    box = Box.create(portal, team, snapshot_interval=0)
    box.sh("head -c 900000 /dev/urandom > zdata; echo old > notes")
    snapshot, pack = damaged_snapshot(team, box, memory=False)
    box.sh("rm zdata; echo present > notes")

    for route, fields in (("/restore", {"path": "."}), ("/fork", {}), ("/rewind", {})):
        assert (
            pack.name in refused(box.post(route, snapshot=snapshot, **fields), 503, "store_error")["message"]
        )
        assert box.state == "running"
        assert box.sh("cat notes; ls -A /home | grep -c . ; ls") == "present\n1\nnotes\n"
    assert [each["id"] for each in every(team, "/sessions")] == [box.id]


def test_damaged_memory_brings_the_files_back_and_says_so(portal, team):
    box = Box.create(portal, team, snapshot_interval=0).keeping_memory()
    box.sh("echo saved > notes; head -c 900000 /dev/urandom > /tmp/in-memory")
    snapshot, pack = damaged_snapshot(team, box)
    box.sh("echo later > notes; rm /tmp/in-memory")
    lost = box.rewind(snapshot)["processes_lost"]
    assert "memory could not be loaded" in lost and pack.name in lost
    assert box.sh("cat notes; ls /tmp") == "saved\n"


def test_the_check_names_what_is_harmed_and_the_next_snapshot_mends_it(portal, team):
    box = Box.create(portal, team, name="thesis", snapshot_interval=0)
    digest = box.sh("head -c 900000 /dev/urandom | tee $'da\\e[2Jta' | sha256sum")
    snapshot, pack = damaged_snapshot(team, box, memory=False, name="draft")

    report = portal.command("store", "check")
    assert report.returncode == 1 and "Vault public: read" in report.stderr, report.stderr
    for said in (f"{pack.name} is damaged", "Tenant “Unlucky”", "session “thesis”", f"{snapshot} “draft”"):
        assert said in report.stdout
    assert "files /home/user/da\\x1b[2Jta\n" in report.stdout and report.stdout.count("Pack ") == 1

    box.snapshot(memory=False)
    box.sh("rm da*")
    box.rewind(snapshot)
    assert box.sh("cat da* | sha256sum") == digest
