import json
import os
import tarfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from io import BytesIO

import pytest

from tenants import request_rate
from tenants.actions.tenants import create_tenant
from tenants.quotas import QuotaExceeded
from tests.sandboxes.driving import Box, every, ok, refused
from tests.support import eventually
from tests.support.people import Person

SMALL = {"memory_mb": 256, "cpus": 0.7}


def at_once(call, times):
    with ThreadPoolExecutor(times) as pool:
        return list(pool.map(lambda _: call(), range(times)))


@pytest.mark.parametrize(
    "quota", [{"sessions": 2}, {"memory_mb": 700}, {"cpus": 1.4}], ids=lambda q: next(iter(q))
)
def test_a_quota_is_exact_under_concurrent_requests(team, quota):
    team.limit(**quota)
    replies = at_once(lambda: team.post("/sessions", json={"limits": SMALL}), 8)
    assert Counter(reply.status_code for reply in replies) == {201: 2, 429: 6}
    refusal = next(reply for reply in replies if reply.status_code == 429)
    assert {(error := refused(refusal, 429))["quota"]: error["limit"]} == quota
    assert error["quota"] in error["message"] and int(refusal.headers["Retry-After"]) > 0
    assert len(every(team, "/sessions")) == ok(team.get("/quotas"))["sessions"]["used"] == 2


def test_every_way_to_a_sandbox_is_counted_and_a_refusal_loses_nothing(portal, team):
    team.limit(sessions=1)
    first = Box.create(portal, team)
    first.write("work", b"kept")
    refused(first.post("/fork"), 429)
    first.rewind(first.snapshot()["id"])
    first.pause()
    refused(first.post("/fork", count=2), 409, "quota_exceeded")
    second = Box.create(portal, team)
    for waking in (first.post("/resume"), first.post("/commands", command="true")):
        refused(waking, 429, "quota_exceeded")
    assert first.read("work") == b"kept"
    second.delete()
    assert first.sh("cat work") == "kept"


def test_full_storage_refuses_new_work_and_keeps_what_there_is(portal, team):
    box = Box.create(portal, team)
    box.sh("head -c 3M /dev/urandom >first")
    box.snapshot()
    team.limit(storage_mb=1)
    for new in (team.post("/sessions"), box.post("/snapshots"), box.post("/fork")):
        assert refused(new, 409)["quota"] == "storage_mb"
    digest = box.sh("head -c 2M /dev/urandom >second; sha256sum second")
    box.pause()
    assert box.sh("sha256sum second") == digest


def test_a_one_off_sessions_storage_counts_too(portal, team):
    box = Box.create(portal, team, one_off=True, idle_timeout=None)
    box.write("large", os.urandom(3 * 2**20))
    box.pause()
    team.limit(storage_mb=1)
    assert refused(team.post("/sessions", json={"one_off": True}), 409)["quota"] == "storage_mb"


def test_the_request_rate_is_exact_shared_by_keys_and_never_in_the_way_of_revoking(portal, team):
    other = portal.client(ok(team.post("/api-keys", json={"name": "other"}), 201)["key"])
    team.limit(requests_per_minute=11)
    replies = at_once(lambda: other.get("/tenant"), 25)
    assert Counter(reply.status_code for reply in replies) == {200: 10, 429: 15}
    reply = team.get("/tenant")
    assert refused(reply, 429, "rate_limited")["quota"] == "requests_per_minute"
    assert 0 < int(reply.headers["Retry-After"]) <= 60
    ok(other.delete("/api-keys/current"), 204)
    ok(portal.api.get("/tenant"))


def test_calls_by_cookie_count_but_a_full_quota_leaves_pages_their_reads(portal, team):
    browser = Person(portal, team.tenant_id, "owner").browser
    team.limit(requests_per_minute=2)
    changes = [browser.patch("/api/v1/tenant", json={}).status_code for _ in range(3)]
    assert changes == [200, 200, 429] and team.get("/tenant").status_code == 429
    ok(browser.get("/api/v1/tenant"))


def test_reads_by_cookie_have_a_bound_of_their_own(db, settings, monkeypatch):
    settings.SPACE_QUOTA_REQUESTS_PER_MINUTE = 2
    monkeypatch.setattr(request_rate, "counter", request_rate.MemoryCounter(clock=lambda: 0))
    member = create_tenant("Team")
    for _ in range(600):
        request_rate.count_browser_call(member, "GET", "tenant")
    with pytest.raises(QuotaExceeded):
        request_rate.count_browser_call(member, "GET", "tenant")


def test_a_spent_budget_pauses_work_which_can_still_be_taken_away(portal, team):
    box = Box.create(portal, team)
    box.write("work", b"kept")
    ok(team.put("/budget", json={"credits": 0.0001}))
    box.becomes("paused")
    assert ok(box.get())["pause_reason"] == "budget"
    other = portal.client(ok(team.post("/api-keys", json={"name": "other"}), 201)["key"])
    for reply in (other.post("/sessions"), box.post("/resume")):
        refused(reply, 402, "budget_spent")
    with tarfile.open(fileobj=BytesIO(ok(box.get("/export")))) as archive:
        assert archive.extractfile("home/user/work").read() == b"kept"
    ok(team.put("/budget", json={"credits": 100}))
    assert box.sh("cat work") == "kept"


def test_new_sessions_get_the_tenants_defaults(portal, team):
    ok(team.put("/tenant/session-defaults", json={"limits": {"memory_mb": 300}, "idle_timeout": None}))
    usual, own = (
        Box.create(portal, team, **wish).details for wish in ({}, {"limits": {"cpus": 1}, "idle_timeout": 9})
    )
    assert (usual["limits"]["memory_mb"], usual["idle_timeout"]) == (300, None)
    assert (own["limits"]["memory_mb"], own["limits"]["cpus"], own["idle_timeout"]) == (300, 1, 9)
    assert ok(team.put("/tenant/session-defaults", json={}))["limits"]["memory_mb"] == 2048


def test_an_operator_sees_figures_only_and_the_tenant_sees_the_operator(portal, team, operator):
    box = Box.create(portal, team, name="private-name", labels={"private-label": "x"})
    route = f"/operator/tenants/{team.tenant_id}"
    eventually(lambda: ok(operator.get(f"{route}/usage"))["total"]["sandbox_seconds"])
    assert "private" not in str([ok(operator.get(route + part)) for part in ("", "/usage")])
    refused(operator.get(f"{box.url}/files/list"), 404)
    shown = json.loads(portal.command("tenant", "quota", team.tenant_id, "--sessions", "3").stdout)
    assert shown["quotas"]["sessions"] == {"limit": 3, "used": 1}
    assert "--cpus" in portal.command("tenant", "quota", team.tenant_id, "--cpus", "many").stderr
    portal.password_link(team.tenant_id)
    done = {each["action"] for each in every(team, "/audit", actor="operator")}
    assert {"usage.viewed", "quotas.changed", "user.password_link_issued"} <= done
