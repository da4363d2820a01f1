"""Credentials and grants through the API, and what a gateway is then told."""

from datetime import timedelta

import pytest
from django.utils import timezone

from credentials.actions import uses
from credentials.models import Credential, Grant, Tally
from credentials.presets import PRESETS
from space_runtime.wire import WireError
from tests.network.conftest import Row

SECRET = "sk-real-0123456789abcdef"


def create(api, expect=201, **fields):
    usual = {"name": "api", "secret": SECRET, "hosts": ["api.example.com"], "env": "TOKEN"}
    return api.post("/credentials", expect, **usual | fields)


def given(row, credential):
    return row.call("secret", credential=credential["id"])["values"]


def refusal(row, credential):
    with pytest.raises(WireError) as refused:
        given(row, credential)
    return refused.value.code


def test_a_secret_is_write_only_and_sealed_to_its_own_row(owner, row):
    first, second = create(owner), create(owner, name="other", env="OTHER", secret="another secret")
    owner.post(f"{row.path}/grants", credential="OTHER")
    told = [first, owner.list("/credentials"), owner.list("/audit"), row.call("policy"), owner.get(row.path)]
    assert SECRET not in str(told) and "another secret" not in str(told)
    assert owner.get(row.path)["credentials"] == ["other"]
    assert row.policy.env == {"OTHER": second["placeholder"]}
    sealed = bytes(Credential.objects.get(pk=first["id"]).sealed_secret)
    assert SECRET.encode() not in sealed
    Credential.objects.filter(pk=second["id"]).update(sealed_secret=sealed)
    assert refusal(row, second) == "unavailable"


@pytest.mark.parametrize(
    "typed", [f"  {SECRET}\r\n", f'"{SECRET}"', f"\ufeffBearer {SECRET}", f"Authorization: bearer {SECRET}"]
)
def test_a_token_is_taken_as_it_is_pasted(owner, row, typed):
    made = create(owner, secret=typed, hosts=["HTTPS://API.Example.com./v1/models"], env="$TOKEN")
    owner.post(f"{row.path}/grants", credential=made["id"])
    assert (made["hosts"], made["env"], given(row, made)) == (
        ["api.example.com"],
        "TOKEN",
        {"secret": SECRET},
    )


@pytest.mark.parametrize(
    ("fields", "field"),
    [
        ({"secret": ""}, "secret"),
        ({"secret": f"{SECRET}\nmore"}, "secret"),
        ({"secret": "sk-abc…"}, "secret"),
        ({"hosts": []}, "hosts"),
        ({"hosts": ["*"]}, "hosts"),
        ({"env": "HTTPS_PROXY"}, "env"),
        ({"name": f"key {SECRET}"}, "name"),
        ({"kind": "header"}, "header"),
        ({"kind": "header", "header": "Host"}, "header"),
        ({"kind": "basic", "username": "a:b"}, "username"),
        ({"kind": "aws_sigv4"}, "access_key_id"),
        ({"parameter": "key"}, "parameter"),
        ({"paths": ["/a/../b"]}, "paths"),
        ({"test_url": "https://elsewhere.example.com/"}, "test_url"),
        ({"paths": ["/ours"], "test_url": "https://api.example.com/theirs"}, "test_url"),
        ({"kind": "oauth2", "client_id": "a", "token_url": "http://example.com/token"}, "token_url"),
    ],
)
def test_bad_input_names_its_field_and_never_the_secret(owner, fields, field):
    error = create(owner, 400, **fields)["error"]
    assert error["field"] == field and SECRET not in error["message"]
    assert owner.list("/credentials") == []


@pytest.mark.parametrize("preset", PRESETS)
def test_a_preset_needs_only_the_secret(owner, preset):
    more = {"aws": {"access_key_id": "AKIAEXAMPLE"}, "google": {"client_id": "app"}}.get(preset, {})
    made = owner.post("/credentials", preset=preset, secret=SECRET, **more)
    assert made["hosts"] == PRESETS[preset].fields["hosts"] and made["env"] in made["variables"]


@pytest.mark.parametrize(
    "wider",
    [{"hosts": ["*.example.com"]}, {"hosts": ["api.example.com:8443"]}, {"methods": []}, {"paths": ["/v1x"]}],
)
def test_only_someone_who_has_the_secret_can_send_it_somewhere_new(owner, wider):
    route = f"/credentials/{create(owner, methods=['GET', 'POST'], paths=['/v1'])['id']}"
    assert owner.patch(route, 409, **wider)["error"]["code"] == "secret_required"
    owner.patch(route, methods=["GET"], paths=["/v1/models"], name="renamed")
    owner.patch(route, **wider, secret="typed again")


def test_rotation_keeps_the_placeholder_and_revocation_takes_the_grants(owner, row):
    made = create(owner)
    owner.post(f"{row.path}/grants", credential="api")
    rotated = owner.post(f"/credentials/{made['id']}/rotate", 200, secret="newer")
    assert rotated["placeholder"] == made["placeholder"] and given(row, made) == {"secret": "newer"}
    assert [each["session"] for each in owner.list(f"/credentials/{made['id']}/grants")] == [
        str(row.session.pk)
    ]
    owner.delete(f"/credentials/{made['id']}")
    assert refusal(row, made) == "not_granted" and row.policy.credentials == ()


def test_a_grant_ends_at_its_expiry_in_a_fork_too(owner, row):
    made = create(owner)
    grant = owner.post(f"{row.path}/grants", credential="api", expires_in=5)
    assert row.policy.valid_for <= 5
    fork = Row(owner.member, origin=row.session)
    (inherited,) = owner.list(f"{fork.path}/grants")
    assert inherited["id"] != grant["id"] and inherited["expires_at"] == grant["expires_at"]
    owner.delete(f"{row.path}/grants/{grant['id']}")
    assert refusal(row, made) == "not_granted" and given(fork, made)
    Grant.objects.update(expires_at=timezone.now())
    assert refusal(fork, made) == "not_granted" and fork.policy.env == {}


def test_forking_is_no_way_to_a_credential_for_admins(owner, teammate, row):
    create(owner, admins_only=True)
    teammate.post(f"{row.path}/grants", 403, credential="api")
    owner.post(f"{row.path}/grants", credential="api")
    assert Row(teammate.member, origin=row.session).policy.credentials == ()
    assert len(Row(owner.member, origin=row.session).policy.credentials) == 1


def test_two_credentials_cannot_share_a_variable_and_tenants_share_nothing(owner, stranger, row):
    create(owner), create(owner, name="twin"), create(stranger, name="theirs", env="THEIRS")
    owner.post(f"{row.path}/grants", credential="api")
    assert owner.post(f"{row.path}/grants", 409, credential="twin")["error"]["code"] == "variable_clash"
    owner.post(f"{row.path}/grants", 400, credential=stranger.list("/credentials")[0]["id"])
    assert create(owner, 409, name="API")["error"]["code"] == "name_taken"


def test_every_use_is_counted_in_few_audit_entries(owner, row):
    made = create(owner)
    row.report({"credential": made["id"]})
    row.report(*[{"credential": made["id"], "status": 401}] * 40)
    assert owner.get(f"/credentials/{made['id']}")["last_status"] == 401
    Tally.objects.update(since=timezone.now() - timedelta(hours=1))
    uses.tell_of_folded_uses()
    entries = owner.list("/audit?action=credential.used")
    assert [(each["actor"]["kind"], each["details"]["requests"]) for each in entries] == [
        ("sandbox", 40),
        ("sandbox", 1),
    ]


def test_what_a_bisections_fork_is_lent_ends_with_its_origins(owner, row):
    made = create(owner)
    grant = owner.post(f"{row.path}/grants", credential="api")
    (rule,) = owner.post(f"{row.path}/network/rules", hosts=["docs.example.com"])["results"]
    fork = Row(owner.member, hidden=True, origin=row.session, credentials=["api"])
    assert given(fork, made) and fork.places == ["docs.example.com"]
    owner.delete(f"{row.path}/grants/{grant['id']}")
    owner.delete(f"/network/rules/{rule['id']}")
    assert refusal(fork, made) == "not_granted" and fork.places == []
