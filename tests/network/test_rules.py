"""Rules and switches, from how they are typed to the policy that a gateway is given."""

import ssl

import pytest
import trustme
from django.db import connection
from django.test.utils import CaptureQueriesContext

from network.limits import POLICY_SECONDS
from network.models import NetworkSettings
from sandboxes import node_calls
from sandboxes.limits import MAX_SESSION_RULES
from sandboxes.models import Node, Session
from space_runtime.wire import WireError
from tenants.errors import Forbidden, Invalid
from tenants.models import AuditEntry
from tests.network.tls import shake_hands


def _actions(api):
    entries = AuditEntry.objects.filter(tenant_id=api.member.tenant_id, action__startswith="network")
    return list(entries.order_by("number").values_list("action", flat=True))


def test_only_the_first_tenant_starts_with_any_way_out(owner, stranger, row, new_row):
    Node.objects.update(registries=["mirror.example.com"])
    off = {"public_internet": False, "admins_only": False, "registry_hosts": ["mirror.example.com"]}
    assert owner.get("/network") == {"registries": True, **off}
    assert stranger.get("/network") == {"registries": False, **off}
    ours, theirs = row.policy, new_row(stranger.member).policy
    assert (ours.registries, ours.public_internet, ours.rules) == (True, False, ())
    assert (theirs.registries, theirs.public_internet, theirs.rules) == (False, False, ())
    assert 0 < ours.valid_for <= POLICY_SECONDS

    owner.patch("/network", registries=False, public_internet=True)
    assert (row.policy.registries, row.policy.public_internet) == (False, True)
    assert _actions(owner) == ["network_settings.changed"]


@pytest.mark.parametrize(
    ("typed", "places"),
    [
        ("HTTPS://API.Example.COM./v1?ids=a,b.c;d#top", ["api.example.com"]),
        ("a.example.com, b.example.com;c.example.com\n\ta.example.com,", [f"{x}.example.com" for x in "abc"]),
        ("https://a.example.com/x,https://b.example.com/y", ["a.example.com", "b.example.com"]),
        ("https://a.example.com/, b.example.com", ["a.example.com", "b.example.com"]),
        ("postgres://me:p,w;x@db.example.com/shop", ["db.example.com:5432"]),
        ('"a.example.com", "b.example.com"', ["a.example.com", "b.example.com"]),
        ("Bücher.example *.example.org:8443", ["*.example.org:8443", "xn--bcher-kva.example"]),
        ("[2001:db8::1]:22", ["[2001:db8::1]:22"]),
        ("git@git.example.com:team/repo.git", ["git.example.com:22"]),
    ],
)
def test_hosts_are_taken_as_people_paste_them(owner, row, typed, places):
    owner.post("/network/rules", hosts=[typed])
    assert row.places == places


@pytest.mark.parametrize(
    ("fields", "field", "said"),
    [
        ({"hosts": ["ok.example.com https://me:hunter2@bad!host/"]}, "hosts", "Entry 2"),
        ({"hosts": ["https://me:hunter2/x@db.example.com"]}, "hosts", "A port is"),
        ({"hosts": ["*"]}, "hosts", "public internet"),
        ({"hosts": [","]}, "hosts", "Give a host"),
        ({"hosts": []}, "hosts", "at least 1"),
        ({"hosts": [" ".join(f"h{n}.example.com" for n in range(201))]}, "hosts", "at most 200"),
        ({"protocol": "tcp"}, "hosts", "needs a port"),
        ({"protocol": "tcp", "methods": ["GET"]}, "protocol", "unread"),
        ({"methods": ["GET /x"]}, "methods", "HTTP methods"),
        ({"methods": [","]}, "methods", "HTTP methods"),
        ({"paths": ["/search?q=hunter2"]}, "paths", "query"),
        ({"paths": ["/a/../b"]}, "paths", ".."),
    ],
)
def test_a_bad_rule_is_refused_with_its_cause_and_adds_nothing(owner, row, fields, field, said):
    error = owner.post("/network/rules", 400, **{"hosts": ["ok.example.com"], **fields})["error"]
    assert error["field"] == field and said in error["message"] and "hunter2" not in error["message"]
    assert row.places == []


@pytest.mark.parametrize(
    ("host", "warning"),
    [
        ("http://localhost:3000/project.git", "the sandbox itself"),
        ("127.0.0.1:3000", "the sandbox itself"),
        ("10.1.2.3:5432", "SPACE_EGRESS_PRIVATE_HOSTS"),
        ("10.1.2.4:5432", None),
        ("git.test:3000", None),
        ("*.example.com", None),
    ],
)
def test_a_rule_that_cannot_work_says_why(owner, monkeypatch, host, warning):
    monkeypatch.setenv("SPACE_EGRESS_PRIVATE_HOSTS", "10.1.2.4,git.test:3000=127.0.0.1")
    owner.post("/network/rules", hosts=[host])
    [rule] = owner.get("/network/rules")["results"]
    assert warning in rule["warning"] if warning else rule["warning"] is None


def test_a_rule_reaches_only_its_session_or_tenant_and_is_not_doubled(owner, stranger, row, new_row):
    other, foreign = new_row(owner.member), new_row(stranger.member)
    owner.post("/network/rules", hosts=["all.example.com"])
    limits = {"methods": ["get, head"], "paths": ["v1/models/ https://api.example.com/v2"], "note": "Models"}
    [added] = owner.post(f"{row.path}/network/rules", hosts=["api.example.com"], **limits)["results"]
    assert (added["methods"], added["paths"]) == (["GET", "HEAD"], ["/v1/models", "/v2"])
    assert owner.post(f"{row.path}/network/rules", hosts=["API.example.com."], **limits)["results"] == [added]
    assert (row.places, other.places) == (["all.example.com", "api.example.com"], ["all.example.com"])
    assert foreign.places == [] == stranger.list("/network/rules")
    assert owner.list(f"{row.path}/network/rules") == [added]
    rule = row.policy.rules[1]
    assert rule.allows_request("api.example.com", 443, "GET", "/v2/x")
    assert not rule.allows_request("api.example.com", 443, "POST", "/v2/x")

    address = f"/network/rules/{added['id']}"
    stranger.get(address, 404), stranger.delete(address, 404)
    assert owner.patch(address, note="Docs") == owner.get(address) == added | {"note": "Docs"}
    owner.delete(address)
    assert row.places == ["all.example.com"]
    assert _actions(owner) == [f"network_rule.{done}" for done in ("added", "added", "changed", "removed")]


def test_a_session_has_a_bounded_number_of_rules(owner, new_row):
    full = new_row(owner.member, egress={"allow": [f"h{n}.example.com" for n in range(MAX_SESSION_RULES)]})
    assert (
        owner.post(f"{full.path}/network/rules", 409, hosts=["x.example.com"])["error"]["code"]
        == "rule_limit"
    )
    owner.post(f"{full.path}/network/rules", hosts=["h0.example.com"])


def test_a_bad_host_at_creation_leaves_no_session(owner, new_row):
    with pytest.raises(Invalid, match=r"egress\.allow: Entry 2"):
        new_row(owner.member, egress={"allow": ["a.example.com", "b.example.com:0"]})
    assert not Session.objects.exists()


def test_a_fork_has_its_own_copy_of_the_rules(owner, teammate, new_row):
    parent = new_row(owner.member, egress={"allow": ["a.example.com", "b.example.com:22"]})
    fork = new_row(teammate.member, origin=parent.session)
    for rule in owner.list(f"{parent.path}/network/rules"):
        owner.delete(f"/network/rules/{rule['id']}")
    assert owner.get(parent.path)["egress"] == {"allow": []}
    assert owner.get(fork.path)["egress"]["allow"] == fork.places == ["a.example.com", "b.example.com:22"]


def test_listing_sessions_with_rules_takes_no_query_for_each(owner, teammate, new_row):
    def queries():
        new_row(teammate.member, egress={"allow": ["a.example.com"]})
        with CaptureQueriesContext(connection) as made:
            assert all(each["egress"]["allow"] == ["a.example.com"] for each in owner.list("/sessions"))
        return len(made)

    queries()  # The first use of a key is recorded.
    assert queries() == queries()


def test_with_admins_only_no_member_widens_anything(owner, teammate, new_row):
    row = new_row(teammate.member, egress={"allow": ["members.example.com"]})
    owner.post(f"{row.path}/network/rules", hosts=["admins.example.com"])
    teammate.post("/network/rules", 403, hosts=["x.example.com"])
    teammate.patch("/network", 403, public_internet=True)

    owner.patch("/network", admins_only=True)
    assert row.places == owner.get(row.path)["egress"]["allow"] == ["admins.example.com"]
    assert new_row(teammate.member, origin=row.session).places == ["admins.example.com"]
    refusal = teammate.post(f"{row.path}/network/rules", 403, hosts=["x.example.com"])
    assert refusal["error"]["code"] == "admins_only"
    with pytest.raises(Forbidden):
        new_row(teammate.member, egress={"allow": ["x.example.com"]})
    assert new_row(teammate.member, egress={"allow": []}).places == []

    rules = {rule["host"]: rule for rule in teammate.list(f"{row.path}/network/rules")}
    assert not rules["members.example.com"]["in_force"]
    [confirmed] = owner.post(f"{row.path}/network/rules", hosts=["members.example.com"])["results"]
    assert confirmed["id"] == rules["members.example.com"]["id"] and confirmed["in_force"]
    teammate.delete(f"/network/rules/{rules['admins.example.com']['id']}")
    assert row.places == ["members.example.com"]


def test_a_key_for_one_session_never_widens_it(agent, row, new_row):
    agent.post(f"{row.path}/network/rules", 403, hosts=["x.example.com"])
    agent.post("/network/rules", 403, hosts=["x.example.com"])
    agent.patch("/network", 403, public_internet=True)
    assert agent.list(f"{row.path}/network/rules") == [] == row.places


def test_a_node_is_answered_only_about_its_own_sessions(row):
    other = Node.objects.create(name="other", token_digest="1")
    for op in ("policy", "secret", "log", "ask"):
        for node, session in ((other, str(row.session.pk)), (row.node, "nonsense"), (row.node, None)):
            with pytest.raises(WireError) as refusal:
                node_calls.answer_for(node.pk, f"gateway.{op}", {"session": session})
            assert refusal.value.code == "unknown_session"


def test_a_secret_goes_only_to_a_session_that_was_granted_it(owner, credential, row, new_row):
    granted = new_row(owner.member, credentials=["GitHub"])
    assert granted.policy.env == {"TOKEN": credential["placeholder"]}
    assert "s3cret-value" not in str(granted.call("policy"))
    secret = granted.call("secret", credential=credential["id"])
    assert secret["values"] == {"secret": "s3cret-value"} and secret["valid_for"] <= POLICY_SECONDS
    with pytest.raises(WireError) as refusal:
        row.call("secret", credential=credential["id"])
    assert refusal.value.code == "not_granted"


def test_each_tenant_has_one_sealed_authority_that_strict_clients_accept(owner, stranger, row, new_row):
    policy, theirs = row.policy, new_row(stranger.member).policy
    assert new_row(owner.member).policy.ca_key == policy.ca_key != theirs.ca_key
    sealed = bytes(NetworkSettings.objects.get(pk=owner.member.tenant_id).sealed_ca_key)
    assert policy.ca_key.splitlines()[1].encode() not in sealed

    server = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority = trustme.CA.from_pem(policy.ca_certificate.encode(), policy.ca_key.encode())
    authority.issue_cert("api.example.com").configure_cert(server)
    shake_hands(server, policy.ca_certificate, "api.example.com")
    with pytest.raises(ssl.SSLCertVerificationError):
        shake_hands(server, theirs.ca_certificate, "api.example.com")


def test_no_policy_is_given_without_the_tenants_key(row, settings, tmp_path):
    assert row.policy.ca_key
    settings.SPACE_SECRETS_DIR = tmp_path
    with pytest.raises(WireError) as refusal:
        row.call("policy")
    assert refusal.value.code == "key_unavailable"
