"""Scopes, expiry, and keys for one session."""

import re
from copy import copy
from datetime import datetime, timedelta

import pytest
from django.utils import timezone

from tenants.models import ApiKey, Member
from tenants.session_keys import OPEN_ROUTES
from tests.access.test_every_route import expectations
from tests.network.conftest import Row
from tests.support.rest import Api


@pytest.fixture
def api(owner):
    return Api(owner)


def child(api, route="/api-keys", **wish):
    return copy(api).use(api.post(route, **{"name": "Child"} | wish)["key"])


def test_a_key_does_only_what_its_scopes_and_its_members_role_allow(api, owner):
    reader = child(api, scopes=["read"])
    assert reader.get("/api-keys/current")["scopes"] == ["see", "read"]
    assert reader.post("/sessions", 403)["error"]["code"] == "missing_scope"
    reader.get("/audit", 403)
    api.get("/audit")
    Member.objects.update(role="member")
    api.get("/audit", 403)


def test_no_key_is_stronger_or_lasts_longer_than_its_maker(api, teammate):
    Api(teammate).post("/api-keys", 403, name="a", scopes=["manage"])
    api.post("/api-keys", 403, name="a", scopes=["operate"])
    brief = child(api, scopes=["work"], expires_in=60)
    brief.post("/api-keys", 403, name="a", scopes=["manage"])
    brief.post("/api-keys", 403, name="a", expires_in=3600)
    mine, heir = (each.get("/api-keys/current") for each in (brief, child(brief)))
    assert (heir["scopes"], heir["expires_at"]) == (mine["scopes"], mine["expires_at"])
    brief.delete(f"/api-keys/{api.get('/api-keys/current')['id']}", 404)


def test_a_key_ends_at_its_expiry_or_with_the_key_that_made_it(api):
    parent, timed = child(api), child(api, expires_in=60)
    grandchild = child(child(parent))
    assert timed.get("/api-keys/current")["id"] and api.list("/api-keys")
    parent.delete("/api-keys/current")
    grandchild.get("/sessions", 401)
    ApiKey.objects.exclude(expires_at=None).update(expires_at=timezone.now())
    timed.get("/sessions", 401)


def test_a_key_for_one_session_is_brief_and_sees_no_other(api, owner):
    ours, other = Row(owner), Row(owner)
    agent = child(api, f"{ours.path}/keys")
    expires = datetime.fromisoformat(agent.get("/api-keys/current")["expires_at"])
    assert expires <= timezone.now() + timedelta(hours=1)
    assert [each["id"] for each in agent.list("/sessions")] == [str(ours.session.pk)]
    agent.get(other.path, 404)
    api.post(f"{ours.path}/keys", 400, name="a", expires_in=8 * 86400)
    api.post(f"{ours.path}/keys", 400, name="a", scopes=["manage"])
    for method, path in [
        *(("post", path) for path in ("/sessions", "/api-keys")),
        *(
            ("post", f"{ours.path}/{part}")
            for part in ("keys", "fork", "grants", "network/rules", "share-links")
        ),
        *(("get", path) for path in ("/members", "/credentials", "/tenant", "/overview")),
        *((method, ours.path) for method in ("patch", "delete")),
    ]:
        assert agent.send(method, path, expect=403)["error"]["code"] == "session_key"
    api.delete(ours.path)
    agent.get("/sessions", 401)


def test_the_routes_that_are_open_to_such_a_key_exist():
    known = {(route, method) for route, methods in expectations().items() for method in methods}
    for route, methods in OPEN_ROUTES.items():
        plain = "/api/v1/" + re.sub(r"<\w+:", "<", route)
        assert {(plain, method) for method in methods.split()} <= known


def test_a_key_gives_no_role_beyond_itself_and_its_invitations_end_with_it(api, teammate):
    manager, whole = child(api, scopes=["manage"]), child(api)
    manager.post("/invitations", 403, email="new@example.com", role="viewer")
    manager.patch(f"/members/{teammate.pk}", 403, role="admin")
    whole.post("/invitations", email="new@example.com")
    whole.delete("/api-keys/current")
    assert api.list("/invitations") == []
