import re

import pytest
from django.conf import settings
from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext

from tenants.actions import api_keys
from tenants.actions.api_keys import create_api_key
from tenants.errors import Conflict, Forbidden
from tenants.key_access import member_for_key
from tenants.models import ApiKey
from tenants.rights import Right, Role

KEYS = "/api/v1/api-keys"
JSON = "application/json"


def test_a_key_is_shown_once_works_and_stops_when_revoked(owner, by_key):
    api = by_key(owner)
    made = api.post(KEYS, {"name": " Deploy "}, JSON).json()
    assert re.fullmatch(r"e2b_[0-9a-f]{40}", made["key"])
    assert made["name"] == "Deploy" and made["key"].startswith(made["prefix"])
    assert made["key"][10:] not in str(list(ApiKey.objects.values())) + api.get(KEYS).text

    holder = Client(headers={"Authorization": f"bearer  {made['key']}"})
    assert holder.get(KEYS).status_code == 200
    assert api.delete(f"{KEYS}/{made['id']}").status_code == 204
    assert holder.get(KEYS).status_code == 401
    assert made["id"] not in api.get(KEYS).text


def test_who_sees_and_revokes_whose_keys(owner, teammate, stranger, by_key):
    owners, _ = create_api_key(owner, "Owner's")
    teammates, _ = create_api_key(teammate, "Teammate's")
    for member, key, allowed in [
        (stranger, teammates, False),
        (teammate, owners, False),
        (owner, teammates, True),
    ]:
        api = by_key(member)
        assert (str(key.id) in api.get(KEYS).text) is allowed
        assert api.delete(f"{KEYS}/{key.id}").status_code == (204 if allowed else 404)


def test_use_is_recorded_without_a_write_for_each_request(owner):
    key, secret = create_api_key(owner, "Busy")
    member_for_key(secret)
    key.refresh_from_db()
    assert key.last_used_at is not None
    with CaptureQueriesContext(connection) as queries:
        assert member_for_key(secret) == owner
    assert [query["sql"].split()[0] for query in queries] == ["SELECT"]


def test_a_key_has_its_members_role_of_today(teammate):
    _, secret = create_api_key(teammate, "Mine")
    member_for_key(secret).require(Right.WORK)
    teammate.role = Role.VIEWER
    teammate.save()
    with pytest.raises(Forbidden, match="viewer"):
        member_for_key(secret).require(Right.WORK)
    teammate.user.is_active = False
    teammate.user.save()
    assert member_for_key(secret) is None


def test_the_number_of_keys_is_limited(owner, monkeypatch):
    monkeypatch.setattr(api_keys, "MAX_KEYS_PER_MEMBER", 1)
    key, _ = create_api_key(owner, "One")
    with pytest.raises(Conflict):
        create_api_key(owner, "Two")
    api_keys.revoke_api_key(key)
    create_api_key(owner, "Two")


@pytest.mark.parametrize("header", ["", "Bearer", "Bearer e2b_00", "Basic dTpw", "Bearer \xff"])
def test_no_good_key_is_a_401(db, header):
    reply = Client().get(KEYS, headers={"Authorization": header})
    assert (reply.status_code, reply.json()["error"]["code"]) == (401, "unauthenticated")
    assert reply["WWW-Authenticate"] == "Bearer"


def test_a_change_by_cookie_needs_the_csrf_token_and_our_origin(owner, by_cookie):
    browser = by_cookie(owner)
    browser.cookies[settings.CSRF_COOKIE_NAME] = token = "a" * 32

    def create(**headers):
        return browser.post(KEYS, {"name": "From a page"}, JSON, headers=headers)

    assert browser.get(KEYS).status_code == 200
    assert create().json()["error"]["code"] == "csrf_failed"
    assert create(x_csrftoken=token, origin="http://testserver:81").status_code == 403
    assert create(x_csrftoken=token, origin="http://testserver").status_code == 201
    assert ApiKey.objects.count() == 1
