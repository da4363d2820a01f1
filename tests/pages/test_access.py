"""Every page route, found from the URL tables so that a new one can't be forgotten."""

import re

import pytest

from dashboard.pages import urls as dashboard_urls
from sandboxes.pages import urls as sandbox_urls
from snapshots.pages import urls as snapshot_urls
from tenants.pages import urls as tenant_urls

HTMX = {"HX-Request": "true"}
PUBLIC = {"sign_in", "sign_out", "set_password", "check_link"}
ROUTES = [
    f"/app/{route.pattern}"
    for table in (tenant_urls, sandbox_urls, snapshot_urls, dashboard_urls)
    for route in table.urlpatterns
    if route.name not in PUBLIC
]
WITH_IDS = [route for route in ROUTES if "<" in route]


@pytest.fixture(scope="module")
def snapshot(api, session):
    return api.post(f"/sessions/{session}/snapshots", json={"name": "private-name"}).json()["id"]


@pytest.fixture(scope="module")
def address(api, session, snapshot):
    key = api.post("/api-keys", json={"name": "private-name"}).json()["id"]
    later = api.post(f"/sessions/{session}/snapshots", json={}).json()["id"]
    search = {"command": "false private-name", "good": snapshot, "bad": later, "with_env": True}
    bisection = api.post(f"/sessions/{session}/bisections", json=search).json()["id"]

    def fill(route, session=session):
        ids = {"id": key if "/keys/" in route else session, "snapshot_id": snapshot, "event_id": "1"}
        ids["bisection_id"] = bisection
        return re.sub(r"<\w+:(\w+)>", lambda match: ids[match[1]], route) + "?path=/home/user&name=main"

    return fill


@pytest.fixture(scope="module")
def other_api(portal):
    return portal.new_tenant()


@pytest.fixture(scope="module")
def stranger(new_visitor, other_api):
    return new_visitor(other_api)


@pytest.fixture(scope="module")
def signed_out(new_visitor):
    return new_visitor()


@pytest.mark.parametrize("route", ROUTES)
def test_a_visitor_who_is_signed_out_is_sent_to_sign_in(signed_out, address, route):
    for method in ("GET", "POST"):
        reply = signed_out.request(method, address(route))
        assert (reply.status_code, reply.headers["Location"].partition("?")[0]) == (302, "/app/sign-in")
        assert signed_out.request(method, address(route), headers=HTMX).status_code == 401


@pytest.mark.parametrize("route", WITH_IDS)
def test_a_stranger_finds_nothing_where_the_owner_does(owner, stranger, address, route):
    seen = owner.get(address(route), headers=HTMX)
    assert seen.status_code in (200, 405), seen.text
    methods = ["GET", "POST"] if seen.status_code == 200 else ["POST"]
    replies = [stranger.request(method, address(route), headers=HTMX) for method in methods]
    assert "private-name" not in "".join(reply.text for reply in replies)
    if route.endswith("/status"):
        assert replies[0].headers["HX-Redirect"] == "/app/sessions"
    else:
        assert replies[0].status_code == 404
    assert replies[-1].status_code in (404, 405)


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
