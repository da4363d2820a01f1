"""What an SDK may open, and its secrets."""

import pytest
from e2b import ALL_TRAFFIC, Sandbox, SandboxException, Secret

from tests.e2b_api.driving import as_session
from tests.sandboxes.driving import ok
from tests.support.mocks import Mock


def reaches(sandbox, *mocks):
    command = "; ".join(f"curl -fs {each.url} >/dev/null && echo {each.host}" for each in mocks)
    return [name.partition(".")[0] for name in sandbox.commands.run(f"{command}; true").stdout.split()]


def test_an_sdk_can_narrow_the_tenants_policy_and_never_widen_it(portal, team):
    with Mock(name="shared") as shared, Mock(name="own") as own:
        ok(team.post("/network/rules", json={"hosts": [shared.place]}), 201)
        sandbox = Sandbox.create(allow_internet_access=False)
        assert reaches(sandbox, shared, own) == []
        assert reaches(sandbox.fork()[0], shared) == []
        sandbox.update_network({"allow_out": [own.place], "deny_out": [ALL_TRAFFIC]})
        assert reaches(sandbox, shared, own) == ["own"]
        sandbox.update_network({"allow_out": [ALL_TRAFFIC], "allow_internet_access": True})
        assert reaches(sandbox, shared, own) == ["shared"]

        ok(team.patch("/network", json={"admins_only": True}))
        worker = ok(team.post("/api-keys", json={"name": "worker", "scopes": ["work"]}), 201)["key"]
        for network in (
            {"allow_out": [own.place]},
            {"rules": {own.place: [{"transform": {"headers": {"A": "b"}}}]}},
        ):
            with pytest.raises(SandboxException, match="403"):
                sandbox.update_network(network, api_key=worker)
        with pytest.raises(SandboxException, match="doesn't allow"):
            sandbox.update_network(network)
        assert reaches(sandbox, shared, own) == ["shared"]
        sandbox.update_network({"deny_out": [ALL_TRAFFIC]}, api_key=worker)
        with pytest.raises(SandboxException, match="403"):
            sandbox.update_network({}, api_key=worker)
    assert ok(team.get("/network"))["public_internet"] is False


def test_a_secret_reaches_its_host_in_a_header_and_never_the_sandbox(portal, team):
    secret = Secret.fill(Secret.create("shop", "first-s3cret"))
    headers = {"Authorization": f"ApiKey {secret}", "X-Team": "literal-s3cret"}
    with Mock(lambda seen: (200, {}, seen.headers["Authorization"].split()[-1].encode())) as api:
        sandbox = Sandbox.create(
            network={"allow_out": [api.place], "rules": {api.place: [{"transform": {"headers": headers}}]}}
        )
        call = f"curl -s -H 'Authorization: dummy' {api.url}; env"
        inside = sandbox.commands.run(call).stdout
        assert Secret.update("shop", "second-s3cret").version == 2
        inside += sandbox.commands.run(call).stdout
        assert Secret.destroy("shop") and not Secret.exists("shop")
        sandbox.commands.run(call)
    assert [each.headers["Authorization"] for each in api.seen] == [
        "ApiKey first-s3cret",
        "ApiKey second-s3cret",
        "dummy",
    ]
    assert {each.headers["X-Team"] for each in api.seen} == {"literal-s3cret"}
    told = [
        inside,
        portal.log,
        str(sandbox.get_info()),
        team.get("/credentials").text,
        team.get("/audit").text,
    ]
    assert "s3cret" not in str([*told, as_session(portal, sandbox, team).get().text])
