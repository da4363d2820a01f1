"""Any portal serves any request, and nothing is lost with one."""

import hashlib
import json
import os
import socket
import ssl
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx
import pytest
from websockets.exceptions import ConnectionClosed

from tests.builds.driving import build
from tests.clients.outside import new_credential
from tests.fleet.driving import answered, near_and_far, pinned, through
from tests.ports.driving import listening
from tests.sandboxes.driving import Box, every, ok, refused
from tests.support import eventually, processes
from tests.support.mocks import Mock


def test_the_story_holds_whichever_portal_serves_each_step(fleet, box):
    near, far = (through(each, box) for each in near_and_far(box))
    with box.terminal(base=near_and_far(box)[1].url.replace("http", "ws")) as terminal:
        terminal.start_python()
        terminal.python("x := 1")
        near.write("kept", b"first")
        point = far.snapshot()
        terminal.python("x := 2")
        far.sh("rm kept")
        assert near.changes(**{"from": point["id"]})["/home/user/kept"] == "deleted"
    near.rewind(point["id"])
    [fork] = far.fork()
    far.pause()
    for each in (box, Box(fleet, fork.details)):
        assert each.read("kept") == b"first"
        with each.terminal() as terminal:
            terminal.told("attached")
            assert terminal.python("x") == "1"


def test_a_slow_reader_on_the_far_portal_fills_neither_portal(fleet, box):
    portals = near_and_far(box)
    far = through(portals[1], box)
    digest = far.sh("head -c 200M /dev/urandom | tee /tmp/big | sha256sum").split()[0]
    with (
        processes.MemoryGrowth(portals[0].process.pid) as near_growth,
        processes.MemoryGrowth(portals[1].process.pid) as far_growth,
        far.api.stream("GET", f"{box.url}/files", params={"path": "/tmp/big"}) as reply,
    ):
        far.sh("sleep 2")  # The link stays free for other calls meanwhile.
        read = hashlib.sha256()
        for chunk in reply.iter_bytes():
            read.update(chunk)
    assert read.hexdigest() == digest
    assert max(near_growth.mb, far_growth.mb) < 50
    far.write("up", data := os.urandom(20 * 2**20))
    assert far.sh("sha256sum up").split()[0] == hashlib.sha256(data).hexdigest()


def test_a_killed_portal_costs_a_terminal_only_a_reconnect(fleet):
    box = pinned(fleet)
    near, _ = near_and_far(box)
    with box.terminal(base=near.url.replace("http", "ws")) as terminal:
        terminal.start_python()
        terminal.python("x := 41")
        near.kill()
        with pytest.raises(ConnectionClosed):
            terminal.shows("never")
    with box.terminal() as terminal:
        terminal.told("attached")
        assert terminal.python("x + 1") == "42"
    assert [event["kind"] for event in box.events()] == ["created"]


def test_a_portal_that_is_stopped_lets_commands_end(fleet, box):
    near, far = near_and_far(box)
    with ThreadPoolExecutor(2) as pool:
        running = [
            pool.submit(
                through(portal, box).sh,
                f"touch {portal.name}; until [ -e go ]; do sleep 0.1; done; echo done",
            )
            for portal in (near, far)
        ]
        eventually(lambda: box.has(near.name) and box.has(far.name))
        near.process.terminate()
        eventually(lambda: not near.ready())
        through(far, box).write("go", b"")
        assert [each.result() for each in running] == ["done\n"] * 2
    assert near.process.wait(120) == 0


def test_a_portal_that_hangs_loses_its_nodes_and_its_turns(fleet):
    box = pinned(fleet).keeping_memory()
    near, far = near_and_far(box)
    node, stuck, free = fleet.node_of(box), through(near, box), through(far, box)
    box.sh("echo here > /tmp/memory")
    fleet.s3.hang()
    with ThreadPoolExecutor(1) as pool:
        pausing = pool.submit(stuck.post, "/pause")
        eventually(lambda: free.state == "pausing")
        near.hang()
        fleet.s3.wake()
        try:
            eventually(lambda: fleet.portal_of(node) is far, 120)
            assert (
                ok(answered(lambda: free.post("/commands", command="cat /tmp/memory")))["stdout"] == "here\n"
            )
        finally:
            near.wake()
        assert pausing.result().status_code in (409, 503)
    assert stuck.state == "running" and free.sh("cat /tmp/memory") == "here\n"


def test_both_portals_share_quotas_replies_and_revocations(fleet):
    team = fleet.new_tenant()
    apis = [fleet.client(team.api_key, portal.url) for portal in fleet.portals] * 3
    ok(fleet.api.patch(f"/operator/tenants/{team.tenant_id}/quotas", json={"sessions": 2}))
    with ThreadPoolExecutor(len(apis)) as pool:
        same = list(pool.map(lambda api: api.post("/sessions", headers={"Idempotency-Key": "once"}), apis))
        assert len({ok(reply, 201)["id"] for reply in same}) == 1
        assert sorted(pool.map(lambda api: api.post("/sessions").status_code, apis)) == [201, *[429] * 5]
    assert ok(team.get("/audit/verify"))["intact"]

    boxes = [Box(fleet, each, team) for each in every(team, "/sessions")]
    boxes[0].sh("echo here > /tmp/memory")
    ok(apis[0].post("/encryption-key/revoke"))
    refused(apis[1].post(f"{boxes[0].url}/commands", json={"command": "true"}), 409, "key_revoked")
    eventually(lambda: not any(node.holds() & {each.id for each in boxes} for node in fleet.nodes))
    ok(apis[1].post("/encryption-key/restore"))
    boxes[0].becomes("running")
    assert boxes[0].sh("cat /tmp/memory") == "here\n"

    limited = fleet.new_tenant()
    ok(fleet.api.patch(f"/operator/tenants/{limited.tenant_id}/quotas", json={"requests_per_minute": 4}))
    apis = [fleet.client(limited.api_key, portal.url) for portal in fleet.portals] * 3
    assert [api.get("/sessions").status_code for api in apis] == [*[200] * 4, 429, 429]


def test_a_one_off_session_ends_with_its_command_on_the_far_portal(fleet):
    box = Box.create(fleet, one_off=True)
    far = through(near_and_far(box)[1], box)
    assert len(far.sh("seq 100000").split()) == 100_000
    assert box.gone
    eventually(lambda: not fleet.s3.keys(f"portal/vaults/session-{box.id}"))


def test_previews_credentials_and_their_revocation_work_through_the_far_portal(fleet):
    with Mock(lambda seen: (200, {}, b"yes" if "real-" in str(seen.headers) else b"no")) as api:
        token = new_credential(fleet, api)
        box = Box.create(fleet, credentials=[token.name])
        portal = near_and_far(box)[1]
        far, call = through(portal, box), f'curl -fsS -H "Authorization: Bearer $TOKEN" {api.url}'
        assert far.sh(call) == "yes"
        far.start("echo page > index.html; python3 -m http.server 8000")
        eventually(lambda: 8000 in listening(far))
        headers = {**fleet.api.headers, "Host": ok(far.get("/ports/8000"))["url"].partition("//")[2]}
        assert httpx.get(portal.url, headers=headers, trust_env=False, timeout=60).text == "page\n"
        ok(far.api.delete(f"/credentials/{token.id}"), 204)
        assert far.run(call)["exit_code"] != 0 and len(api.seen) == 1


def test_a_worker_builds_a_template_and_bisects_through_a_portals_link(fleet):
    assert build(fleet.api, name="made", commands=["echo 0 > number"])["state"] == "ready"
    box, points = Box.create(fleet, template="made"), []
    for _ in range(3):
        points.append(box.snapshot(memory=False)["id"])
        box.sh("echo $(($(cat number) + 1)) > number")
    asked = {"command": "[ $(cat number) -lt 2 ]", "good": points[0], "bad": points[2]}
    route = f"/bisections/{ok(box.post('/bisections', **asked), 201)['id']}"
    eventually(lambda: ok(fleet.api.get(route))["state"] != "running", 120)
    assert ok(fleet.api.get(route))["state"] == "found"
    [template] = every(fleet.api, "/templates")
    ok(fleet.api.delete(f"/templates/{template['id']}"), 204)


def test_sessions_are_served_and_saved_without_redis(fleet):
    fleet.redis.kill()
    box = Box.create(fleet, snapshot_interval=1)
    box.sh("echo work > file")
    eventually(lambda: box.snapshots(trigger="rolling"))
    box.pause()
    assert box.sh("cat file") == "work\n"
    assert fleet.metrics(fleet.portals[0])["space_service_up", "redis"] == 0
    fleet.redis.start()
    eventually(lambda: all(each["changed"] for each in box.snapshots()))


def test_a_restart_of_the_database_is_a_retryable_refusal(fleet):
    box = pinned(fleet)
    box.sh("echo here > /tmp/memory")
    fleet.postgresql.stop()
    direct = through(fleet.portals[0], box)
    reply = direct.get()
    assert refused(reply, 503, "database_unavailable") and reply.headers["Retry-After"]
    assert not fleet.portals[0].ready()
    assert httpx.get(f"{fleet.portals[0].url}/healthz", trust_env=False).is_success
    fleet.heal()
    assert ok(answered(lambda: box.post("/commands", command="cat /tmp/memory")))["stdout"] == "here\n"
    assert not box.events("files_lost")


def test_waiting_requests_hold_no_database_connection(fleet, box):
    direct, count = through(fleet.portals[0], box), 40
    box.sh("mkfifo gate")
    with ThreadPoolExecutor(count) as pool:
        waiting = [pool.submit(direct.sh, "read <> gate") for _ in range(count)]
        eventually(lambda: sum(each["running"] for each in every(direct.api, f"{box.url}/commands")) == count)
        direct.sh(f"printf '\\n%.0s' {{1..{count}}} > gate")
        assert [each.result() for each in waiting] == [""] * count


def test_a_relay_serves_only_the_installations_own_processes(fleet, box):
    near, _ = near_and_far(box)
    stranger = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    stranger.check_hostname, stranger.verify_mode = False, ssl.CERT_NONE
    [(node, number)] = fleet.sql(
        "SELECT id::text, link_number FROM sandboxes_node WHERE name = ?", box.details["node"]
    )
    with stranger.wrap_socket(socket.create_connection(("127.0.0.1", near.relay_port), 30)) as connection:
        heard = b""
        with suppress(OSError):
            connection.sendall(f"space.node.v1 {node} {number}\n".encode())
            heard = connection.recv(100)
    assert heard == b""


def test_metrics_and_logs_tell_of_requests_and_hold_no_secret(fleet, box):
    portal = fleet.portals[0]
    direct = through(portal, box)
    reply = direct.api.get(
        f"{box.url}/files", params={"path": "private-name"}, headers={"X-Request-Id": "trace-12345"}
    )
    assert reply.headers["X-Request-Id"] == "trace-12345"
    assert len(box.get().headers["X-Request-Id"]) == 32  # nginx's own.
    eventually(lambda: "trace-12345" in portal.log)
    logged = "".join(part.log_of_this_run for part in (*fleet.portals, *fleet.workers))
    lines = [json.loads(line) for line in logged.splitlines()]
    [line] = [each for each in lines if each.get("request_id") == "trace-12345"]
    assert (line["method"], line["path"], line["status"]) == ("GET", f"/api/v1{box.url}/files", 404)

    metrics = fleet.metrics(portal)
    assert metrics["space_sessions", "running"] == metrics["space_node_sessions", box.details["node"]] == 1
    assert metrics["space_nodes", "connected"] == 2
    warm = str(box.details["started_warm"]).lower()
    assert sum(fleet.metrics(each).get(("space_starts_total", warm), 0) for each in fleet.portals) >= 1
    assert metrics["space_request_seconds_count", "GET", "api/v1/sessions/<uuid:id>/files", "4xx"] >= 1
    assert [metrics["space_service_up", name] for name in ("database", "store", "redis")] == [1, 1, 1]
    assert ("space_last_job_age_seconds",) in eventually(lambda: fleet.metrics(portal))
    assert httpx.get(f"{portal.url}/metrics", headers=fleet.api.headers, trust_env=False).status_code == 401

    secrets = [fleet.api_key, fleet.metrics_token, fleet.redis.password, fleet.postgresql.password[5:]]
    secrets += [fleet.s3.credentials["AWS_SECRET_ACCESS_KEY"], "X-Amz-Signature", "private-name"]
    secrets += [each for node in fleet.nodes for each in (node.token, node.secret)]
    secrets += [path.read_text().strip() for path in (fleet.folder / "secrets").iterdir()]
    logs = fleet.log + (fleet.nginx.folder / "space-portal.log").read_text()
    assert [each for each in secrets if each in logs] == []
