"""A real provider, real sandboxes, and a service that asks the provider about each token."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.sandboxes.driving import Box, ok, sql
from tests.support.mocks import Mock
from tests.support.oidc import Provider
from tests.support.people import Person


class Stage:
    def __init__(self, portal, provider, service):
        self.portal, self.provider, self.service = portal, provider, service
        self.admin = Person(portal, portal.new_tenant().tenant_id, "admin")
        client = provider.add_client(f"{portal.url}/app/credentials/callback")
        fields = {"kind": "oauth2", "name": "drive", "env": "TOKEN", "hosts": [service.place]}
        fields |= {"issuer": provider.issuer, "client_id": client.id, "secret": client.secret}
        made = self.admin.api.post("/credentials", json=fields | {"scopes": ["openid", "offline_access"]})
        self.route = f"/credentials/{ok(made, 201)['id']}"
        self.boxes = [Box.create(portal, self.admin.api, credentials=["drive"]) for _ in range(2)]

    @property
    def status(self):
        return ok(self.admin.api.get(self.route))["status"]

    def back_from_provider(self, account="user"):
        began = self.admin.browser.post(f"/app{self.route}/connect")
        return self.provider.sign_in(began.headers["HX-Redirect"], account)

    def connect(self):
        self.admin.browser.get(self.back_from_provider())
        assert self.status == "ready"

    def call(self, box=None, times=1):
        line = f'curl -sS -H "Authorization: Bearer $TOKEN" {self.service.url}'
        return (box or self.boxes[0]).sh(f"for _ in $(seq {times}); do {line} & done; wait")


@pytest.fixture(scope="module")
def whole_stage(portal):
    def answer(seen):
        token = seen.headers["Authorization"].removeprefix("Bearer ")
        return (200, {}, f"good {token}\n".encode()) if provider.accepts(token) else (401, {}, b"bad\n")

    with Provider() as provider, Mock(answer) as service:
        stage = Stage(portal, provider, service)
        yield stage
        for box in stage.boxes:
            box.delete()


@pytest.fixture
def stage(whole_stage):
    whole_stage.provider.reset()
    ok(whole_stage.admin.api.post(f"{whole_stage.route}/disconnect"))
    return whole_stage


def test_a_sign_in_lets_the_sandbox_in_and_its_tokens_are_nowhere(stage):
    assert stage.status == "not_connected" and "needs a sign-in" in stage.call()
    stage.connect()
    assert stage.call().startswith("good ****")
    (issued,) = stage.provider.issued
    kept = stage.portal.database_bytes()
    for name in ("access_token", "refresh_token"):
        assert issued[name].encode() not in kept and issued[name] not in stage.portal.log


def test_an_answer_counts_once_and_only_in_the_browser_that_asked(stage):
    back = stage.back_from_provider()
    Person(stage.portal, stage.admin.tenant_id, "admin").browser.get(back)
    stage.admin.browser.get(stage.back_from_provider(account=""))
    assert stage.status == "not_connected" and stage.provider.issued == []
    for _ in range(2):
        stage.admin.browser.get(back)
    assert stage.status == "ready" and len(stage.provider.issued) == 1


def test_a_token_is_renewed_once_however_many_ask(stage):
    stage.provider.set(token_seconds=1)
    stage.connect()
    stage.provider.set(token_seconds=3600, token_delay=1)
    time.sleep(1.1)
    with ThreadPoolExecutor() as pool:
        answers = "".join(pool.map(lambda box: stage.call(box, times=5), stage.boxes))
    assert answers.count("good") == 10, answers
    assert [each["grant_type"] for each in stage.provider.issued] == ["authorization_code", "refresh_token"]


def test_an_outage_keeps_the_sign_in_and_a_refusal_ends_it(stage):
    stage.provider.set(token_seconds=1)
    stage.connect()
    stage.provider.set(down=True)
    time.sleep(1.1)
    assert "can't be renewed just now" in stage.call() and stage.status == "provider_failing"

    stage.provider.set(down=False)
    stage.provider.revoke_all()
    sql(stage.portal, "UPDATE credentials_connection SET renew_at = '2000-01-01'")
    assert "needs a sign-in" in stage.call(stage.boxes[1]) and stage.status == "needs_sign_in"
    stage.provider.reset()
    stage.connect()
    assert stage.call().startswith("good")


def test_a_sign_in_is_not_carried_over_to_more_hosts(stage):
    stage.connect()
    ok(stage.admin.api.patch(stage.route, json={"hosts": [stage.service.place, "other.mock.test"]}))
    assert stage.status == "not_connected"
