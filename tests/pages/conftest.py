import re
import secrets

import httpx
import pytest

from tests.support import need


@pytest.fixture(scope="module")
def new_visitor(portal):
    """Clients that behave like a browser: cookies, and the CSRF token of the last page that they loaded."""
    clients = []

    def keep_token(response):
        response.read()
        if found := re.search(r'name="csrfmiddlewaretoken" value="(\w+)"', response.text):
            response.request.extensions["owner"].headers["X-CSRFToken"] = found[1]

    def make(api=None):
        """Signed in as the owner of `api`'s tenant, if that is given."""
        client = httpx.Client(base_url=portal.url, timeout=120, trust_env=False)
        client.event_hooks = {
            "request": [lambda request: request.extensions.update(owner=client)],
            "response": [keep_token],
        }
        clients.append(client)
        client.get("/app/sign-in")
        if api:
            token = portal.password_link(api.tenant_id).partition("#")[2]
            form = {"token": token, "email": f"{secrets.token_hex(4)}@example.com", "password": token[:20]}
            assert client.post("/app/welcome", data=form, follow_redirects=True).url.path == "/app/"
        return client

    yield make
    for client in clients:
        client.close()


@pytest.fixture(scope="module")
def api(portal):
    return portal.new_tenant()


@pytest.fixture(scope="module")
def owner(new_visitor, api):
    return new_visitor(api)


@pytest.fixture(scope="module")
def session(api):
    reply = api.post("/sessions", json={"name": "private-name"})
    need(reply.json().get("error", {}).get("code") != "no_backend", reply.text)
    assert reply.status_code == 201, reply.text
    yield reply.json()["id"]
    api.delete(f"/sessions/{reply.json()['id']}")
