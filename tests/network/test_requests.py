"""An agent asks, and a person decides."""

import json

import pytest
from django.utils import timezone

from network.limits import MAX_PENDING_REQUESTS, MAX_REASON_LENGTH, REFUSAL_STANDS
from space_runtime.wire import WireError
from tenants.models import AuditEntry


def _state(row, asked):
    return row.call("ask", id=asked["id"])["state"]


def test_an_approved_host_is_allowed_before_the_agent_hears_of_it(owner, teammate, row, new_row, monkeypatch):
    asked = row.call("ask", host="HTTPS://API.example.com/docs", reason="To read the docs")
    assert asked["state"] == "pending" and asked["url"].endswith(f"/app{row.path}/network/access")
    assert row.call("ask", host="api.example.com", reason="Something else") == asked
    [listed] = owner.list("/access-requests?state=pending")
    assert (listed["host"], listed["reason"]) == ("api.example.com", "To read the docs")

    meanwhile = []
    monkeypatch.setattr(
        "network.refresh._reach", lambda *_: meanwhile.append((row.places, _state(row, asked)))
    )
    teammate.post(f"/access-requests/{asked['id']}/approve", 403, scope="tenant")
    approved = teammate.post(f"/access-requests/{asked['id']}/approve", 200)
    assert meanwhile == [(["api.example.com"], "pending")] and _state(row, asked) == "approved"
    assert approved["decided_by"] == str(teammate.member) and new_row(owner.member).places == []
    assert owner.post(f"/access-requests/{asked['id']}/refuse", 409)["error"]["code"] == "decided"

    trail = AuditEntry.objects.filter(action__startswith="access_request").order_by("number")
    told = [(each.action, each.actor_kind, json.loads(each.details)["host"]) for each in trail]
    assert told == [
        ("access_request.made", "sandbox", "api.example.com"),
        ("access_request.approved", "key", "api.example.com"),
    ]


def test_what_a_session_has_or_gets_otherwise_is_not_waited_for(owner, row, new_row):
    other = new_row(owner.member)
    ours, theirs = (each.call("ask", host="a.example.com") for each in (row, other))
    database = row.call("ask", host="a.example.com:5432")
    owner.post(f"{row.path}/network/rules", hosts=["a.example.com"], methods=["GET"])
    assert _state(row, ours) == "pending"
    owner.post(f"/access-requests/{ours['id']}/approve", 200, scope="tenant")
    assert (_state(other, theirs), _state(row, database)) == ("approved", "pending")
    assert new_row(owner.member).call("ask", host="a.example.com")["state"] == "approved"

    owner.delete(f"/network/rules/{owner.list('/network/rules')[0]['id']}")
    assert other.call("ask", host="a.example.com")["state"] == "pending"


def test_a_refusal_stands_for_a_while(owner, row):
    asked = row.call("ask", host="a.example.com")
    assert owner.post(f"/access-requests/{asked['id']}/refuse", 200)["state"] == "refused"
    owner.post(f"/access-requests/{asked['id']}/approve", 409)
    assert row.call("ask", host="a.example.com") == asked | {"state": "refused"} and row.places == []
    row.session.access_requests.update(decided_at=timezone.now() - REFUSAL_STANDS)
    assert row.call("ask", host="a.example.com")["state"] == "pending"


def test_a_credential_is_granted_by_approval_and_asking_reveals_no_names(owner, credential, row, new_row):
    known, unknown = (row.call("ask", credential=name) for name in ("github", "gitlab"))
    assert known["state"] == unknown["state"] == "pending" and row.policy.credentials == ()
    owner.post(f"/access-requests/{known['id']}/approve", 400, scope="tenant")
    owner.post(f"/access-requests/{known['id']}/approve", 200)
    assert row.policy.env == {"TOKEN": credential["placeholder"]}
    assert row.call("ask", credential="GITHUB") == known | {"state": "approved"}

    approve = f"/access-requests/{unknown['id']}/approve"
    assert (
        owner.post(approve, 409)["error"]["code"] == "no_such_credential"
        and _state(row, unknown) == "pending"
    )
    assert owner.post(approve, 200, credential="GitHub")["state"] == "approved"


def test_approving_needs_the_right_to_give_it_directly(owner, teammate, stranger, agent, credential, row):
    owner.patch("/network", admins_only=True)
    owner.patch(f"/credentials/{credential['id']}", admins_only=True)
    for wish in ({"host": "a.example.com"}, {"credential": "GitHub"}):
        asked = agent.post(f"{row.path}/access-requests", **wish)
        assert agent.post(f"{row.path}/access-requests", 200, **wish) == asked
        address = f"/access-requests/{asked['id']}"
        agent.post(f"{address}/approve", 403), agent.post(f"{address}/refuse", 403)
        teammate.post(f"{address}/approve", 403), stranger.post(f"{address}/approve", 404)
        assert agent.get(address)["state"] == "pending"
    assert row.places == [] and row.policy.credentials == () and stranger.list("/access-requests") == []


def test_requests_are_bounded_and_private_to_their_session(owner, row, new_row):
    asked = row.call("ask", host="h0.example.com", reason="\udcff\0" + "why " * 10_000)
    assert len(owner.get(f"/access-requests/{asked['id']}")["reason"]) == MAX_REASON_LENGTH
    for number in range(MAX_PENDING_REQUESTS):
        row.call("ask", host=f"h{number}.example.com")
    refusals = [
        (row, {"host": "one-more.example.com"}, "too_many_requests"),
        (new_row(owner.member), {"id": asked["id"]}, "not_found"),
        (row, {"id": "nonsense"}, "not_found"),
        *(
            (row, wish, "invalid")
            for wish in ({}, {"host": "a.test", "credential": "b"}, {"host": ["a.test"]})
        ),
        *((row, {"host": host}, "invalid") for host in ("*", "a.test b.test", "\udcff.test", "x" * 200_000)),
        *((row, {"credential": name}, "invalid") for name in ("x" * 101, "a\nb", "\udcff")),
    ]
    for asker, wish, code in refusals:
        with pytest.raises(WireError) as refusal:
            asker.call("ask", **wish)
        assert refusal.value.code == code, wish
    assert len(owner.list(f"{row.path}/access-requests")) == MAX_PENDING_REQUESTS
