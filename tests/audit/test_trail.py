import sqlite3
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from tests.sandboxes.driving import Box, every, ok, sql


@pytest.fixture(scope="module")
def team(portal):
    return portal.new_tenant()


def test_work_in_a_session_leaves_who_what_and_from_where_and_no_secret(portal, team):
    box = Box.create(portal, team, name="traced", env={"TOKEN": "env-secret"})
    box.run("echo command-secret")
    box.write("notes", b"file-secret")
    for _ in range(3):
        ok(team.get(f"{box.url}/files", params={"path": "notes"}))
    with box.terminal() as terminal:
        terminal.told("attached")
    snapshot = box.snapshot(memory=False)["id"]
    ok(team.get(f"/snapshots/{snapshot}/files", params={"path": "notes"}))
    ok(team.get(f"{box.url}/diff"))
    ok(team.post("/sessions/bulk", json={"action": "pause", "sessions": [box.id]}))
    ok(team.delete(box.url), 204)

    trail = every(team, "/audit", target=box.id)[::-1]
    assert [entry["action"] for entry in trail if entry["action"] != "sandbox.release_ordered"] == [
        *("session.created", "sandbox.start_ordered", "command.started", "file.written", "file.read"),
        *("terminal.attached", "snapshot.taken", "file.read", "changes.downloaded"),
        *("sandbox.pause_ordered", "session.deleted"),
    ]
    (key,) = every(team, "/api-keys")
    assert {(e["actor"]["kind"], e["key"], e["address"], e["target"]["name"]) for e in trail} == {
        ("key", key["id"], "127.0.0.1", "traced")
    }
    assert trail[4]["details"] == {"path": "/home/user/notes"}
    assert "secret" not in str(trail)


def test_concurrent_writers_make_one_chain_that_the_database_guards(portal, team, tmp_path):
    before = len(every(team, "/audit", action="audit.exported"))
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda _: ok(team.get("/audit/export")), range(16)))
    assert len(every(team, "/audit", action="audit.exported")) == before + 16
    for statement in ("UPDATE tenants_auditentry SET action = 'x'", "DELETE FROM tenants_auditentry"):
        with pytest.raises((sqlite3.IntegrityError, psycopg.IntegrityError), match="append-only"):
            sql(portal, statement)

    checkpoint = ok(team.get("/audit/verify"))["checkpoint"]
    done = portal.command("audit", "verify", "--tenant", team.tenant_id, "--checkpoint", checkpoint)
    assert (done.returncode, done.stdout.split()[-1]) == (0, checkpoint)
    (export := tmp_path / "log.jsonl").write_bytes(
        ok(team.get("/audit/export")).replace(b"127.0.0.1", b"::1")
    )
    done = portal.command("audit", "verify", "--file", str(export))
    assert done.returncode == 1 and "BROKEN" in done.stdout


def test_an_entry_names_the_file_that_was_read_however_it_was_asked_for(portal):
    box = Box.create(portal, portal.new_tenant())
    box.write("hidden.env", b"value")
    box.read("./" * 2000 + "hidden.env")
    box.get("/comparison/file", path="hidden.env").raise_for_status()
    for action in ("file.read", "changes.viewed"):
        assert every(box.api, "/audit", action=action)[0]["details"]["path"].endswith("hidden.env")
    box.delete()
