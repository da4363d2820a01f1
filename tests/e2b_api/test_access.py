"""Every route, as each kind of caller."""

import httpx
import pytest
from e2b import Sandbox

from e2b_api.api.urls import urlpatterns
from tests.access.test_every_route import routes_in
from tests.e2b_api.driving import as_session
from tests.ports.driving import SERVER, serve
from tests.sandboxes.driving import ok

SEEING = "GET /sandboxes, GET /v2/sandboxes, GET /snapshots, GET /secrets"
SEEING_ONE = "GET /sandboxes/<id>, GET /sandboxes/<id>/metrics, GET /secrets/<id>"
CREATING = "POST /sandboxes, POST /v2/sandboxes, POST /secrets"
CHANGING = (
    "POST /sandboxes/<id>/connect, POST /v2/sandboxes/<id>/connect, POST /sandboxes/<id>/timeout, "
    "POST /sandboxes/<id>/pause, POST /sandboxes/<id>/fork, PUT /sandboxes/<id>/network, "
    "POST /sandboxes/<id>/snapshots, DELETE /sandboxes/<id>, DELETE /templates/<id>, "
    "POST /secrets/<id>, DELETE /secrets/<id>"
)
CONTEXTS = "GET /contexts, POST /contexts, DELETE /contexts/<id>, POST /contexts/<id>/restart"
INSIDE = (
    "GET /health, GET /files, POST /files, POST /execute, "
    "POST /process.Process/<method>, POST /filesystem.Filesystem/<method>"
)


def calls(*lists):
    return [each.split() for each in ", ".join(lists).split(", ")]


@pytest.fixture
def http(portal):
    with httpx.Client(base_url=portal.url, trust_env=False, timeout=120) as client:
        yield client


def new_key(api, route="/api-keys", **fields):
    return ok(api.post(route, json={"name": "key", **fields}), 201)


def test_every_route_is_listed_here():
    listed = calls(SEEING, SEEING_ONE, CREATING, CHANGING, CONTEXTS, INSIDE)
    assert set(routes_in(urlpatterns)) == {route for _, route in listed}


def test_the_control_plane_goes_by_keys_and_tenants(portal, team, http):
    sandbox = Sandbox.create()
    owner = {"X-API-Key": team.api_key}
    ids = {
        "secrets": http.post("/secrets", headers=owner, json={"name": "a", "value": "b"}).json()["secretID"],
        "templates": sandbox.create_snapshot().snapshot_id,
    }
    keys = {
        "nobody": "e2b_00",
        "token": sandbox._envd_access_token,
        "stranger": portal.api_key,
        "reader": new_key(team, scopes=["read"])["key"],
        "agent": new_key(team, f"/sessions/{sandbox.sandbox_id}/keys")["key"],
    }
    for listed, stranger, reader in [
        (SEEING, 200, 200),
        (SEEING_ONE, 404, 200),
        (CREATING, 400, 403),
        (CHANGING, 404, 403),
    ]:
        for method, route in calls(listed):
            url = route.replace("<id>", ids.get(route.split("/")[1], sandbox.sandbox_id))
            replies = {
                who: http.request(method, url, headers={"X-API-Key": key}, json={})
                for who, key in keys.items()
            }
            assert [each.status_code for each in replies.values()] == [401, 401, stranger, reader, 403], route
            assert all(each.json()["code"] == each.status_code for each in replies.values() if each.is_error)
            assert not any(each in replies["stranger"].text for each in (sandbox.sandbox_id, *ids.values()))


def test_a_sandboxs_tokens_open_only_it_and_end_with_their_key(portal, team, http, sandbox):
    key = new_key(team)
    ours = Sandbox.create(api_key=key["key"])
    envd, traffic = ours._envd_access_token, ours.traffic_access_token

    def statuses(listed, **headers):
        named = {"E2b-Sandbox-Id": ours.sandbox_id} | {
            name.replace("_", "-"): value for name, value in headers.items()
        }
        urls = [
            (method, route.replace("<id>", "sql").replace("<method>", "List"))
            for method, route in calls(listed)
        ]
        return {
            http.request(method, url, headers=named, json={"language": "?"}).status_code
            for method, url in urls
        }

    for token in ("", envd[:-1] + "g", traffic, team.api_key, sandbox._envd_access_token):
        assert statuses(f"{INSIDE}, {CONTEXTS}", X_Access_Token=token) == {401}
    assert statuses(INSIDE, E2B_Traffic_Access_Token=traffic) == {401}
    assert 401 not in statuses(INSIDE, X_Access_Token=envd) | statuses(
        CONTEXTS, E2B_Traffic_Access_Token=traffic
    )

    serve(as_session(portal, ours, team), SERVER)
    preview = {"Host": ours.get_host(8000)}
    for token, status in [("", 401), (sandbox.traffic_access_token, 401), (traffic, 200)]:
        reply = http.get("/headers", headers=preview | {"E2B-Traffic-Access-Token": token})
        assert reply.status_code == status and traffic not in reply.text
    for host in (ours.get_host(49983), f"api.localhost:{portal.port}"):
        assert http.get("/app/sign-in", headers={"Host": host}).status_code == 501

    signed, waiting = ours.download_url(".bashrc"), ours.commands.run("sleep 999", background=True, timeout=0)
    assert http.get(signed).status_code == 200
    ok(team.delete(f"/api-keys/{key['id']}"), 204)
    assert statuses(f"{INSIDE}, {CONTEXTS}", X_Access_Token=envd) == {http.get(signed).status_code} == {401}
    with pytest.raises(Exception):  # noqa: B017 (the SDK's word for a broken connection varies)
        waiting.wait()
    assert envd not in portal.log
