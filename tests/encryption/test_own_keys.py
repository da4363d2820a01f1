"""A tenant's own key through its life: chosen, rotated, revoked, out of reach, and back."""

import json
import os
import signal
import threading
import time
from contextlib import suppress
from pathlib import Path

import httpx
import pytest

from tests.encryption.providers import FileKey, KmsKey, VaultKey
from tests.sandboxes.driving import Box, every, ok, on_node, refused, sql
from tests.support import eventually
from tests.support.damage import packs_of
from tests.support.mocks import Mock
from tests.support.portal import sqlite_only

MARK = "plain-text-of-the-tenant"


def on_disk(portal, wanted):
    """The files of the data folder that hold these bytes, as the node sees them with its own mounts."""
    found = []
    for folder, inside, names in os.walk(f"/proc/{portal.node_pid}/root{portal.data_dir}"):
        # The template, and the same files as in a session's `disk`.
        inside[:] = set(inside) - {"public", "root"}
        for path in (Path(folder, name) for name in names if name != "disk.img"):
            with suppress(OSError):
                if path.is_file() and wanted in path.read_bytes():
                    found.append(path)
    return found


def wrapping(portal, team):
    columns = "wrapped_data_key, wrapped_credentials_key"
    return sql(portal, f"SELECT {columns} FROM tenants_tenant WHERE id = ?", team.tenant_id.replace("-", ""))[
        0
    ]


def working(portal, team, **fields):
    """A session with a file and a variable that no snapshot has yet."""
    box = Box.create(portal, team, snapshot_interval=0, **fields).keeping_memory()
    box.sh(f"echo {MARK} >file; echo {MARK} >/tmp/memory")
    return box


def is_whole(box):
    box.becomes("running")
    return box.sh("cat file /tmp/memory") == f"{MARK}\n" * 2


def is_gone_from_the_node(portal, box):
    return box.id not in on_node(portal) and not on_disk(portal, MARK.encode())


@sqlite_only
def test_switching_rewrites_no_data_and_leaves_no_copy_under_the_old_key(portal, team, vault, kms):
    box = working(portal, team)
    box.pause()
    packs = {
        path: path.read_bytes() for path in packs_of(portal.data_dir / "store") if team.tenant_id in str(path)
    }
    assert packs
    for key in (VaultKey(vault), KmsKey(kms), FileKey(portal, team), None):
        before = wrapping(portal, team)
        assert on_disk(portal, before[0])
        status = team.use(key) if key else ok(team.put("/encryption-key", json={"provider": "installation"}))
        assert status["state"] == "available" and box.read("file") == f"{MARK}\n".encode()
        eventually(lambda before=before: not any(on_disk(portal, each) for each in before))
        for name in ("token", "secret_access_key") if key else ():
            if secret := key.choice.get(name):
                assert not on_disk(portal, secret.encode()) and secret not in f"{status} {portal.log}"
    assert {path: path.read_bytes() for path in packs} == packs
    box.resume()
    assert is_whole(box)


def test_after_a_rotation_the_keys_earlier_versions_can_be_retired(portal, team, vault):
    team.use(key := VaultKey(vault))
    vault.post(f"/transit/keys/{key.name}/rotate").raise_for_status()
    ok(team.post("/encryption-key/rotate"))
    vault.post(f"/transit/keys/{key.name}/config", json={"min_decryption_version": 2}).raise_for_status()
    assert ok(team.post("/encryption-key/check"))["state"] == "available"

    refused(team.put("/encryption-key/credentials", json={"token": "wrong"}), 400, "provider_refused")
    vault.post("/auth/token/revoke", json={"token": key.choice["token"]}).raise_for_status()
    assert ok(team.post("/encryption-key/check"))["state"] == "revoked"
    assert (
        ok(team.put("/encryption-key/credentials", json={"token": key.new_token()}))["state"] == "available"
    )


def test_a_key_that_does_not_work_changes_nothing(portal, team, vault):
    before, good = wrapping(portal, team), VaultKey(vault).choice
    for wrong in (
        {"token": "wrong"},
        {"key": "../sys"},
        {"key": "other"},
        {"address": "vault"},
        {"region": "a"},
    ):
        refused(team.put("/encryption-key", json=good | wrong), 400)
    for name in ("../../secrets/root-key", "missing"):
        refused(team.put("/encryption-key", json={"provider": "key_file", "key": name}), 400)
    assert wrapping(portal, team) == before and team.key()["provider"] == "installation"


@pytest.mark.parametrize("where", ["portal", "vault", "kms", "file"])
def test_revocation_saves_and_stops_everything_and_all_comes_back(portal, team, where, request):
    kinds = {"vault": VaultKey, "kms": KmsKey}
    key = kinds[where](request.getfixturevalue(where)) if where in kinds else FileKey(portal, team)
    if where == "portal":
        key.revoke, key.restore = (
            lambda v=verb: ok(team.post(f"/encryption-key/{v}")) for verb in ("revoke", "restore")
        )
    else:
        team.use(key)
    fields = {"name": "api", "secret": "s3cret", "hosts": ["api.mock.test:1"], "env": "TOKEN"}
    credential = ok(team.post("/credentials", json=fields), 201)["id"]
    box, bystander = working(portal, team), Box.create(portal)
    snapshot = box.snapshot()["id"]
    assert on_disk(portal, MARK.encode())
    reads = [
        f"{box.url}/{part}" for part in ("diff", "export", "files?path=file", "recordings/events", "history")
    ]
    reads.append(f"/snapshots/{snapshot}/files?path=file")
    assert MARK in team.get(reads[0]).text
    box.sh("echo later >/tmp/unsaved")

    with box.terminal() as terminal:
        terminal.bash("open")
        key.revoke()
        assert terminal.told("error")["code"] == "key_revoked"
    status = team.key()
    assert (status["state"], status["revoked_by"]) == (
        "revoked",
        "portal" if where == "portal" else "provider",
    )
    writes = [team.post("/sessions"), box.post("/resume"), team.post(f"/credentials/{credential}/test")]
    for reply in (*map(team.get, reads), *writes):
        refused(reply, 409, "key_revoked")
    refused(team.put("/encryption-key", json={"provider": "installation"}), 409, "key_revoked")
    eventually(lambda: is_gone_from_the_node(portal, box))
    assert MARK not in team.get(f"{box.url}/timeline").text and bystander.sh("echo fine") == "fine\n"
    bystander.delete()

    key.restore()
    assert is_whole(box) and box.sh("cat /tmp/unsaved") == "later\n"
    assert MARK in team.get(reads[0]).text


def test_an_unreachable_provider_is_told_apart_and_destroys_nothing(portal, team, vault):
    down = threading.Event()

    def relay(seen):
        if down.is_set():
            return 403, {}, b"<html>A proxy's own refusal</html>"
        token = {"X-Vault-Token": seen.headers["X-Vault-Token"]}
        reply = vault.post(seen.target.removeprefix("/v1"), content=seen.body, headers=token)
        return reply.status_code, {}, reply.content

    with Mock(relay) as front:
        key = VaultKey(vault)
        key.choice["address"] = front.url
        team.use(key)
        box = working(portal, team)
        one_off = Box.create(portal, team, one_off=True, idle_timeout=2)
        one_off.start("sleep 999")
        # This backend can't save processes at all.
        held = Box.create(portal, team, backend="namespaces")
        held.sh("echo kept >/tmp/memory")
        down.set()
        eventually(lambda: not team.key()["usable"])
        assert (team.key()["state"], team.key()["revoked_by"]) == ("unreachable", None)
        refused(reply := box.get("/files", path="file"), 503, "key_unreachable")
        assert reply.headers["Retry-After"]
        eventually(lambda: is_gone_from_the_node(portal, box))
        time.sleep(8)  # To the end of the lease, and past the one-off session's idle timeout.
        down.clear()
        assert is_whole(box) and held.sh("cat /tmp/memory") == "kept\n"
        one_off.becomes("running")
    told = [each["action"] for each in every(team, "/audit", action="encryption_key")]
    assert told[-3:] == [f"encryption_key.{what}" for what in ("returned", "became_unreachable", "switched")]


def test_a_node_keeps_the_lease_without_the_portal(portal, team):
    team.use(FileKey(portal, team))
    box = working(portal, team)
    os.kill(portal.pid, signal.SIGSTOP)
    try:
        eventually(lambda: box.id not in on_node(portal))
    finally:
        os.kill(portal.pid, signal.SIGCONT)
    eventually(lambda: any("encryption key" in each["message"] for each in box.events("paused")))
    assert is_whole(box)


def test_a_switch_that_is_cut_short_leaves_one_whole_key(portal, team, vault):
    box, old, key = working(portal, team), FileKey(portal, team), VaultKey(vault)
    box.pause()
    team.use(old)

    def relay(seen):
        if "/decrypt/" in seen.target:
            portal.kill()
        token = {"X-Vault-Token": seen.headers["X-Vault-Token"]}
        return 200, {}, vault.post(seen.target.removeprefix("/v1"), content=seen.body, headers=token).content

    with Mock(relay) as front, pytest.raises(httpx.TransportError):
        team.put("/encryption-key", json=key.choice | {"address": front.url})
    portal.start()
    assert team.key()["provider"] == "key_file"
    team.use(key)
    old.revoke()
    portal.kill()
    portal.start()
    box.resume()
    assert is_whole(box)


def test_a_token_that_ran_out_while_the_server_was_down_costs_no_work(portal, team, vault):
    team.use(key := VaultKey(vault))
    box = working(portal, team)
    os.kill(portal.pid, signal.SIGSTOP)
    os.kill(portal.node_pid, signal.SIGKILL)
    portal.kill()
    vault.post("/auth/token/revoke", json={"token": key.choice["token"]}).raise_for_status()
    portal.start()
    assert team.key()["state"] == "revoked"
    time.sleep(5)  # For the node to hear of it.
    ok(team.put("/encryption-key/credentials", json={"token": key.new_token()}))
    assert is_whole(box)


def test_the_root_key_is_replaced_while_the_portal_runs(portal, team, vault):
    other = portal.new_tenant()
    ok(other.put("/encryption-key", json=VaultKey(vault).choice))
    box, path = working(portal, team), portal.data_dir / "secrets/root-key"
    before = (path.read_bytes().strip(), *wrapping(portal, team))
    assert portal.command("root-key", "rotate").returncode == 0
    assert len(path.read_text().split()) == 1
    box.pause(), box.resume()
    assert is_whole(box) and ok(other.post("/encryption-key/check"))["state"] == "available"
    assert not any(on_disk(portal, each) for each in before)


def test_deleting_a_tenant_destroys_its_key_and_then_everything(portal, team):
    box = working(portal, team, name=MARK, egress={"allow": ["api.mock.test"]})
    box.snapshot(name=MARK), box.fork()
    ok(team.post("/credentials", json={"name": MARK, "secret": "a", "hosts": ["a.test"], "env": "A"}), 201)
    wrapped = wrapping(portal, team)
    assert list(portal.data_dir.glob(f"store/*/*{team.tenant_id}"))
    refused(team.post("/tenant/delete", json={"confirm": "Theirs"}), 400)
    ok(team.post("/tenant/delete", json={"confirm": "Ours"}), 204)
    refused(team.get("/tenant"), 401)
    eventually(lambda: not any(on_disk(portal, each) for each in (*wrapped, MARK.encode())))
    eventually(lambda: not list(portal.data_dir.glob(f"store/*/*{team.tenant_id}")))
    assert box.id not in on_node(portal)
    ok(portal.api.get("/tenant"))


def test_the_operators_key_never_passes_to_another_tenant(new_portal):
    portal = new_portal(start=False)
    assert set(json.loads(portal.command("tenant", "create", "A customer").stdout)) == {"id", "api_key"}
    portal.start()
    ok(portal.api.post("/tenant/delete", json={"confirm": "My team"}), 204)
    portal.restart()
    assert ok(portal.client(portal.api_key).get("/tenant"))["name"] == "My team"
