"""Ways round the door of a page. tests/access has the doors themselves."""

import re

import pytest

from snapshots.pages import urls as snapshot_urls

HTMX = {"HX-Request": "true"}
ROUTES = [f"/app/{route.pattern}" for route in snapshot_urls.urlpatterns]


@pytest.fixture(scope="module")
def snapshot(api, session):
    return api.post(f"/sessions/{session}/snapshots", json={"name": "private-name"}).json()["id"]


@pytest.fixture(scope="module")
def address(api, session, snapshot):
    api.post("/api-keys", json={"name": "private-name"})
    later = api.post(f"/sessions/{session}/snapshots", json={}).json()["id"]
    search = {"command": "false private-name", "good": snapshot, "bad": later, "with_env": True}
    bisection = api.post(f"/sessions/{session}/bisections", json=search).json()["id"]

    def fill(route, session=session):
        ids = {"id": session, "snapshot_id": snapshot, "event_id": "1"}
        ids["bisection_id"] = bisection
        return re.sub(r"<\w+:(\w+)>", lambda match: ids[match[1]], route) + "?path=/home/user&name=main"

    return fill


@pytest.fixture(scope="module")
def other_api(portal):
    return portal.new_tenant()


@pytest.fixture(scope="module")
def stranger(new_visitor, other_api):
    return new_visitor(other_api)


def test_a_stranger_cannot_reach_a_snapshot_through_a_session_of_their_own(
    stranger, other_api, address, snapshot, session
):
    own = other_api.post("/sessions", json={}).json()["id"]
    addresses = [address(route, own) for route in ROUTES if "snapshot_id" in route]
    addresses += [f"/app/sessions/{own}/changes?{end}={snapshot}" for end in ("from", "to")]
    for route in (route for route in ROUTES if "/compare" in route):
        addresses += [f"{address(route, own)}&{field}" for field in (f"to={snapshot}", f"with={session}")]
    for each in addresses:
        assert stranger.get(each, headers=HTMX).status_code == 404, each
        assert stranger.post(each, headers=HTMX).status_code in (404, 405), each
    other_api.delete(f"/sessions/{own}")


def test_lists_hold_only_the_tenants_own(owner, stranger, address):
    for route in ("/app/", "/app/start", "/app/sessions", "/app/sessions?q=private", "/app/keys"):
        assert "private-name" in owner.get(route).text
        assert "private-name" not in stranger.get(route).text


def test_a_change_without_the_csrf_token_is_refused_with_a_page(owner, api, session):
    reply = owner.post(f"/app/sessions/{session}/delete", headers={"X-CSRFToken": "", "Accept": "text/html"})
    assert reply.status_code == 403 and "This form has expired" in reply.text
    assert api.get(f"/sessions/{session}").status_code == 200


@pytest.mark.parametrize(
    "target", ["https://example.com/", "//example.com", "/\\example.com", "sandboxes:list"]
)
def test_sign_in_leads_only_to_pages_of_the_portal(owner, target):
    assert owner.get("/app/sign-in", params={"next": target}).headers["Location"] == "/app/"
    assert owner.get("/app/sign-in", params={"next": "/app/keys"}).headers["Location"] == "/app/keys"
