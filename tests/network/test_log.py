"""What a gateway reports, as the log and the timeline keep it."""

import time
from datetime import timedelta

from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from credentials.models import Tally
from network import lane
from network.actions import expiry, log
from network.limits import MAX_LOG_BATCH
from sandboxes import lifecycle
from sandboxes.models import Session, State
from sandboxes.signals import egress_counted

REFUSED = {"outcome": "refused", "reason": "not_allowed", "status": 403}


def _log(api, row, query=""):
    return api.list(f"{row.path}/network/log?{query}")


def test_repeats_are_folded_within_and_across_batches(owner, row):
    row.report({"at": time.time() - 120})
    row.report({}, {"path": "/other"}, {"ms": 90})
    row.report({}, {"status": 500})
    found = [
        (each["path"], each["status"], each["count"], each["received"], each["ms"])
        for each in _log(owner, row)
    ]
    assert found == [
        ("/", 500, 1, 100, 5),
        ("/other", 200, 1, 100, 5),
        ("/", 200, 3, 300, 90),
        ("/", 200, 1, 100, 5),
    ]


def test_a_long_exchange_is_listed_while_open_and_counts_once(owner, credential, row):
    stream = {"id": "stream", "at": time.time(), "credential": credential["id"]}
    row.report(stream | {"ms": None, "received": 0})
    [began] = _log(owner, row)
    assert began["open"] and began["credential"] == credential["id"]
    row.report(stream | {"ms": 60_000})
    assert _log(owner, row) == [began | {"open": False, "ms": 60_000, "received": 100}]
    assert owner.get(f"/credentials/{credential['id']}")["last_used_at"]
    assert Tally.objects.get().requests == 0  # Those since the first, which is audited at once.

    row.report({"ms": None})
    lifecycle.change(row.session, state=State.PAUSED)
    assert not any(each["open"] for each in _log(owner, row))


def test_a_flood_is_bounded_costs_few_queries_and_pushes_out_no_other_outcome(owner, row, monkeypatch):
    monkeypatch.setattr(log, "MAX_LOG_ENTRIES", 300)
    row.report({"path": "/evidence"})
    for batch in range(3):
        with CaptureQueriesContext(connection) as queries:
            row.report(*({**REFUSED, "host": f"h{batch}-{n}.example.com"} for n in range(MAX_LOG_BATCH + 1)))
        assert len(queries) <= 16
    refused = _log(owner, row, "outcome=refused&limit=1000")
    assert len(refused) == 300 and refused[0]["host"] == "h2-199.example.com"
    assert [each["path"] for each in _log(owner, row, "outcome=allowed")] == ["/evidence"]
    assert owner.get(f"{row.path}/network")["unlisted"] == 3


def test_what_the_sandbox_chose_is_bounded_and_no_query_is_kept(owner, row):
    odd = {"host": "\udcff\0" * 999, "method": "M" * 999, "port": 10**30, "status": -1, "sent": 10**30}
    row.report(
        {"path": "/login?token=hunter2"}, odd | {"path": "/" + "x" * 9999, "at": 10**18, "credential": "?"}
    )
    entries = _log(owner, row)
    assert len(entries) == 2 and "hunter2" not in str(entries) and len(str(entries)) < 2000


def test_traffic_is_counted_even_without_entries(owner, row):
    counted = []

    def count(session, bytes, **_):
        counted.append((session, bytes))

    egress_counted.connect(count)
    row.report(traffic=700, dropped=2), row.report({}, traffic=300), row.report()
    egress_counted.disconnect(count)
    assert counted == [(row.session, 700), (row.session, 300)]
    assert owner.get(f"{row.path}/network") == {"bytes": 1000, "unlisted": 2}


def test_the_log_can_be_filtered_and_is_private(owner, stranger, agent, row, new_row):
    then = time.time() - 3600
    row.report(
        {"at": then, "path": "/v1/old"}, {"method": "POST", "path": "/v1/new"}, {**REFUSED, "host": "b.test"}
    )

    def paths(query):
        return sorted(each["path"] for each in _log(owner, row, query))

    assert paths("q=EXAMPLE v1") == paths("host=https://API.example.com/") == ["/v1/new", "/v1/old"]
    assert paths("q=post") == paths(f"from={then + 1}&outcome=allowed") == ["/v1/new"]
    assert paths("q=403") == ["/"] and paths(f"to={then + 1}") == ["/v1/old"]
    for bad in ("outcome=maybe", "host=!", "from=never", "credential=1x", "q=%00", "q=%ff"):
        owner.get(f"{row.path}/network/log?{bad}", 400)
    stranger.get(f"{row.path}/network/log", 404)
    assert len(_log(agent, row)) == 3
    agent.get(f"{new_row(owner.member).path}/network/log", 404)


def test_the_log_and_requests_expire_with_the_tenants_history(owner, row):
    owner.patch("/tenant", retention_days=2)
    row.report({"at": time.time() - 3 * 86400, "path": "/old"}, {"at": time.time() - 86400, "path": "/kept"})
    old, kept = (row.call("ask", host=f"{name}.example.com")["id"] for name in ("old", "kept"))
    row.session.access_requests.filter(pk=old).update(created_at=timezone.now() - timedelta(days=3))
    expiry.expire_due()
    assert [each["path"] for each in _log(owner, row)] == ["/kept"]
    assert [each["id"] for each in owner.list("/access-requests")] == [kept]


def test_the_timeline_shows_all_of_any_log_in_the_same_few_queries(owner, row):
    def timeline():
        with CaptureQueriesContext(connection) as queries:
            return owner.get(f"{row.path}/timeline"), len(queries)

    Session.objects.update(created_at=timezone.now() - timedelta(days=2))
    timeline()  # The first use of a key is recorded.
    before, few = timeline()
    row.report(REFUSED, REFUSED, {**REFUSED, "host": "b.example.com"})
    after, _ = timeline()
    [mark] = after["network"]
    assert (mark["outcome"], mark["exchanges"], mark["hosts"]) == ("refused", 3, 2)
    assert after["version"] > before["version"]
    assert len(_log(owner, row, f"from={mark['from']}&to={mark['to']}")) == 2

    for batch in range(5):
        row.report(*({"at": time.time() - 60 * (batch * 200 + n)} for n in range(200)))
    full, many = timeline()
    assert many == few and len(full["network"]) <= lane.MAX_STRETCHES
    assert sum(mark["exchanges"] for mark in full["network"]) == 1003
