import csv
from datetime import UTC, datetime, timedelta
from io import StringIO

import pytest
from django.utils import timezone

from sandboxes import links, metering
from sandboxes.models import Meter, Session
from tenants.actions.tenants import create_tenant
from tenants.key_access import member_for_key
from tenants.usage import GIB, seconds_by_day
from tests.network.conftest import Row
from tests.support.rest import Api


@pytest.fixture
def api(db, monkeypatch):
    monkeypatch.setattr(links, "find", lambda node: True)
    return Api(create_tenant("Ours"))


def run_for(row, seconds):
    began = timezone.now() - timedelta(seconds=seconds)
    Session.objects.filter(pk=row.session.pk).update(state_changed_at=began)
    Meter.objects.filter(pk=row.session.pk).update(counted_until=None)
    for _ in range(2):  # The second reading must add nothing.
        metering.read_meter(row.session)


def test_use_is_put_down_to_days_keys_and_labels_and_the_spreadsheet_adds_up(api):
    key = api.post("/api-keys", name="=cmd()")
    by_key, in_browser = Row(member_for_key(key["key"])), Row(api.member)
    Session.objects.filter(pk=by_key.session.pk).update(labels={"team": "a"})
    run_for(by_key, 40), run_for(in_browser, 10)
    in_browser.report(traffic=GIB)

    def seconds(query, by):
        return {each[by]: round(each["sandbox_seconds"], -1) for each in api.list(f"/usage/metered?{query}")}

    assert seconds("by=key", "key") == {key["id"]: 40, None: 10}
    assert seconds("label=team", "value") == {"a": 40, None: 10}
    total = api.get("/usage/metered")["total"]
    assert total["egress_bytes"] == GIB
    assert total["credits"] == pytest.approx(0.1 + total["sandbox_seconds"] / 3600)
    text = api._client.get("/api/v1/usage/export").getvalue().decode("utf-8-sig")
    lines = list(csv.DictReader(StringIO(text)))
    assert sum(float(line["credits"]) for line in lines) == pytest.approx(total["credits"])
    assert {line["key_name"] for line in lines} == {"'=cmd()", ""}


def test_nobody_pays_for_the_time_that_the_portal_was_down(api):
    run_for(Row(api.member), 3600)
    assert api.get("/usage/metered")["total"]["sandbox_seconds"] < 60


def test_a_stretch_over_midnight_is_split():
    since = datetime(2026, 1, 31, 23, 59, 50, tzinfo=UTC)
    days = seconds_by_day(since, since + timedelta(seconds=25))
    assert [(day.isoformat(), seconds) for day, seconds in days] == [("2026-01-31", 10), ("2026-02-01", 15)]
