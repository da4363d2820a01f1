import csv
import io
import json

import pytest
from django.test import Client

from tenants import audit
from tenants.actions.api_keys import create_api_key
from tenants.actions.tenants import create_tenant
from tenants.audit import chain
from tenants.audit.verifying import verify_export, verify_tenant
from tenants.models import AuditEntry
from tenants.spreadsheets import csv_lines


@pytest.fixture
def owner(db):
    member = create_tenant("Ours")
    for number in range(6):
        audit.record(member.tenant, "thing.changed", member.tenant, step=number)
    return member


@pytest.fixture
def api(owner):
    return Client(headers={"Authorization": f"Bearer {create_api_key(owner, 'Test')[1]}"})


def entries(owner):
    return AuditEntry.objects.filter(tenant=owner.tenant).order_by("number")


def exported(api, **query):
    return b"".join(api.get("/api/v1/audit/export", query).streaming_content)


@pytest.mark.parametrize(
    "change",
    [
        *({name: "x"} for name in ("actor_kind", "actor_id", "actor_name", "key_id", "address", "action")),
        *(
            {name: "x"}
            for name in ("target_kind", "target_id", "target_name", "details", "previous", "digest")
        ),
        {"details": '{"step": 9}'},
        {"at": "2020-01-01T00:00:00Z"},
        {"number": 1000},
    ],
)
def test_a_change_to_any_column_is_found(owner, change):
    assert verify_tenant(owner.tenant_id).intact
    entries(owner).filter(number=3).update(**change)
    verdict = verify_tenant(owner.tenant_id)
    assert (verdict.intact, verdict.entries) == (False, 2)


def test_a_checkpoint_finds_a_log_that_was_cut_short_or_written_anew(owner):
    before = verify_tenant(owner.tenant_id)
    entries(owner).filter(number__gte=before.entries - 1).delete()
    assert verify_tenant(owner.tenant_id).intact
    assert "is missing" in verify_tenant(owner.tenant_id, before.checkpoint).problem
    for _ in range(3):
        audit.record(owner.tenant, "thing.forged")
    assert "rewritten" in verify_tenant(owner.tenant_id, before.checkpoint).problem


def test_an_entry_replaced_with_its_digest_breaks_the_next(owner):
    entry = entries(owner).get(number=3)
    entry.action = "thing.forged"
    entry.digest = chain.digest_of(chain._content_of(entry), entry.previous)
    entry.save()
    assert "doesn't follow" in verify_tenant(owner.tenant_id).problem


def test_an_export_verifies_however_it_was_saved(owner, api):
    audit.record(
        owner.tenant, "file.read", path="caf\udce9 \0 é \u2028 😀", size=1.5, nested={"a": [1, None]}
    )
    checkpoint, data = verify_tenant(owner.tenant_id).checkpoint, exported(api)
    for saved in (data, b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n") + b"\r\n", data.rstrip()):
        assert verify_export(io.BytesIO(saved), checkpoint).intact
    lines = data.splitlines(keepends=True)
    assert verify_export(io.BytesIO(b"".join(lines[:2] + lines[3:]))).problem == "Entry 3 is missing."
    assert not verify_export(io.BytesIO(data.replace(b'"step": 2', b'"step": 7'))).intact
    assert not verify_export(io.BytesIO(data[:-20])).intact
    part = verify_export(io.BytesIO(exported(api, action="file")), whole=False)
    assert (part.intact, part.entries, part.skipped > 0) == (True, 1, True)


def test_filters_narrow_the_list_and_pages_follow_on(owner, api):
    create_tenant("Theirs")
    with audit.acting_as(audit.Actor("user", "7", "kim@example.com", address="203.0.113.7")):
        audit.record(owner.tenant, "things.made")

    def found(**query):
        return [entry["action"] for entry in api.get("/api/v1/audit", query).json()["results"]]

    assert found(action="thing") == found(action="Thing.*") == ["thing.changed"] * 6
    assert found(actor="KIM@") == found(address="203.0.113.7") == ["things.made"]
    assert found(target=owner.tenant_id.hex.upper(), action="thing") == ["thing.changed"] * 6
    last = entries(owner).last().at.isoformat()
    assert found(since=last) == ["things.made"] and "things.made" not in found(until=last)
    assert api.get("/api/v1/audit", {"since": "yesterday"}).status_code == 400
    numbers, url = [], "/api/v1/audit?limit=3"
    while url:
        page = api.get(url).json()
        numbers, url = numbers + [entry["number"] for entry in page["results"]], page["next"]
    assert numbers == list(range(entries(owner).count(), 0, -1))


@pytest.mark.parametrize(
    "text", ["=1+1", "+1", "-1", "@SUM(1)", "\t=1", "\r=1", "  =1", "a;=1", 'a;"=1', "a\n=1", "\uff1d1"]
)
def test_no_text_starts_a_formula_whatever_the_separator(text):
    data = b"".join(csv_lines(["name", "count"], [[text, -1]])).decode("utf-8-sig")
    assert list(csv.reader(io.StringIO(data, newline="")))[1][1] == "-1"
    without_count = data.replace(",-1\r\n", "\r\n")
    for separator in ",;\t":
        rows = csv.reader(io.StringIO(without_count, newline=""), delimiter=separator)
        assert not [cell for row in rows for cell in row if cell.lstrip().startswith(tuple("=+-@\uff1d"))]


def test_the_csv_export_is_safe_and_is_itself_recorded(owner, api):
    owner.tenant.name = "=HYPERLINK(1)"
    audit.record(owner.tenant, "tenant.renamed", owner.tenant)
    *_, renamed, export = csv.DictReader(io.StringIO(exported(api, format="csv").decode("utf-8-sig")))
    assert renamed["target_name"] == "'=HYPERLINK(1)"
    assert (export["action"], json.loads(export["details"])) == ("audit.exported", {"format": "csv"})
