import time
from datetime import timedelta
from uuid import uuid4

import pytest
from django.utils import timezone

from dashboard import health
from dashboard.pages import plots
from sandboxes.models import EventKind, PauseReason, State
from tenants.actions.tenants import create_tenant
from tenants.models import Member, Tenant
from tenants.rights import Role

FIGURES = {
    "cpus": 4,
    "load": 1.5,
    "memory_total_mb": 8000,
    "memory_available_mb": 6000,
    "disk_total_mb": 9000,
    "disk_free_mb": 1000,
}


def fail(session, command, ago=timedelta(0)):
    return session.command_records.create(
        command_id=uuid4(), command=command, started_at=timezone.now() - ago, exit_code=2
    )


def test_trouble_is_listed_for_its_own_tenant_only(client, add_session):
    theirs = add_session("secret", tenant=create_tenant("Others").tenant, pause_reason=PauseReason.STOPPED)
    theirs.events.create(kind=EventKind.LIMIT, message="secret")
    fail(theirs, "secret")
    add_session("dead", pause_reason=PauseReason.STOPPED)
    hungry = add_session("hungry", state=State.RUNNING)
    for message in ("Earlier.", "<b>Out of memory.</b>"):
        hungry.events.create(kind=EventKind.LIMIT, message=message)
    recent = fail(hungry, "<b>make</b>")
    fail(hungry, "yesterday", timedelta(hours=30))

    found = client.get("/api/v1/overview").json()
    assert [found["sessions"][name] for name in ("total", "running", "paused")] == [2, 1, 1]
    assert [(each["name"], each["message"]) for each in found["attention"]] == [
        ("dead", "Its sandbox stopped."),
        ("hungry", "<b>Out of memory.</b>"),
    ]
    assert [each["id"] for each in found["failures"]] == [str(recent.command_id)]
    week = client.get("/api/v1/overview?range=week").json()
    assert (len(week["failures"]), len(week["activity"])) == (2, 168)
    assert client.get("/api/v1/overview?range=year").json()["error"]["field"] == "range"
    page = client.get("/app/").text
    assert "&lt;b&gt;make" in page and "&lt;b&gt;Out" in page and str(recent.command_id) in page
    assert "secret" not in page and "<b>" not in page


def test_a_nodes_history_is_bounded_and_counts_only_ones_own(client, node, add_session, monkeypatch):
    add_session("own", state=State.RUNNING)
    add_session("theirs", state=State.RUNNING, tenant=create_tenant("Others").tenant)
    minute = int(time.time()) // 60 * 60 - 600
    node.readings.create(at=minute - health.KEPT_SECONDS, **FIGURES)
    node.readings.create(at=minute, **FIGURES)
    node.readings.create(at=minute + 30, **FIGURES | {"load": 2.5, "disk_free_mb": 900})
    monkeypatch.setattr(health.links, "order", lambda *_, **__: FIGURES | {"sandboxes": 2})
    health.measure(node.pk)
    assert node.readings.count() == 3

    (seen,) = client.get("/api/v1/nodes?range=hour").json()["results"]
    assert (seen["connected"], seen["health"], seen["running_sessions"]) == (False, None, 1)
    assert [(each["load"], each["disk_free_mb"]) for each in seen["history"]] == [(2, 900), (1.5, 1000)]
    assert "sandboxes" not in str(seen)
    activity = client.get("/api/v1/overview?range=hour").json()["activity"]
    assert [step["running"] for step in activity if step["running"] is not None] == [0, 1]
    assert "Not connected" in client.get("/app/").text


@pytest.mark.parametrize("route", ["/overview", "/nodes"])
def test_these_routes_need_a_key(client, db, route):
    assert client.get(f"/api/v1{route}").status_code == 401


def test_a_plot_leaves_a_gap_where_nothing_was_measured():
    plot = plots.level("Load", "", range(4), [1, None, 0, 4], top=2)
    assert (plot.top, plot.line) == ("5", "M0 80V80h1M2 100V100h1V20h1")


def test_keeping_less_history_is_confirmed_first_and_is_for_managers(client, member):
    def save(**form):
        status = client.post("/app/settings", {"name": "New", **form}).status_code
        return status, *Tenant.objects.values_list("retention_days", "record_terminals").get()

    assert save(retention_days=0) == (400, 7, True)
    assert save(retention_days=2) == (200, 7, True)
    assert save(retention_days=2, confirmed=True) == (204, 2, False)
    assert save(retention_days=30, record_terminals="on") == (204, 30, True)
    Member.objects.update(role=Role.MEMBER)
    assert save(retention_days=60) == (403, 30, True)
    assert "Only an owner or an admin" in client.get("/app/settings").text


def test_the_storage_warning_is_shown(client, add_session):
    add_session("one")
    Tenant.objects.update(storage_warning="Nearly full.", storage_quota_mb=10, stored_bytes=9 * 2**20)
    for address in ("/app/", "/app/settings"):
        page = client.get(address).text
        assert "Nearly full." in page and "9.0\xa0MB" in page and "of 10.0\xa0MB" in page
