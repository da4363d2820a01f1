import base64
import hmac
import re
import time

import pytest
from django.test import Client

from tenants.actions.passwords import issue_password_link
from tenants.actions.tenants import create_tenant

PASSWORD = "correct horse battery"


def totp(secret, steps_ahead=0):
    """RFC 6238, apart from the portal's own."""
    counter = int(time.time() // 30) + steps_ahead
    mac = hmac.digest(base64.b32decode(secret), counter.to_bytes(8), "sha1")
    return f"{(int.from_bytes(mac[mac[-1] & 15 :][:4]) & 0x7FFFFFFF) % 10**6:06}"


class Browser(Client):
    def call(self, method, path, expect=200, **body):
        data = {"data": body, "content_type": "application/json"} if body else {}
        reply = getattr(self, method)(f"/api/v1{path}", **data)
        assert reply.status_code == expect, reply.content
        return reply.json() if reply.content else None

    @property
    def account(self):
        return self.call("get", "/account")

    @property
    def obstacle(self):
        """Why it is not let into its tenant, if it isn't."""
        return self.get("/api/v1/sessions").json().get("error", {}).get("code")

    def sign_in(self, email, password=PASSWORD):
        self.post("/app/sign-in", {"email": email, "password": password})
        return self

    def invite(self, email, role="member"):
        return self.call("post", "/invitations", 201, email=email, role=role)["link"]

    def accept(self, link, **form):
        page = self.post("/app/join", {"token": link.partition("#")[2]}, follow=True)
        if found := re.search(r'name="invitation" value="([\w-]+)"', page.text):
            page = self.post("/app/join/accept", {"invitation": found[1], **form})
        return page

    def add(self, email, role="member"):
        """The newcomer's browser."""
        newcomer = Browser()
        assert newcomer.accept(self.invite(email, role), password=PASSWORD).status_code == 302
        return newcomer

    def turn_on_two_step(self):
        secret = self.call("post", "/account/two-step")["secret"]
        return secret, self.call("put", "/account/two-step", code=totp(secret), password=PASSWORD)[
            "recovery_codes"
        ]

    def audited(self, action):
        return self.call("get", f"/audit?action={action}")["results"]


def owner_of(name, email):
    browser = Browser()
    token = issue_password_link(create_tenant(name).user, "").partition("#")[2]
    browser.post("/app/welcome", {"token": token, "email": email, "password": PASSWORD})
    return browser


@pytest.fixture
def owner(db):
    return owner_of("Ours", "owner@example.com")


@pytest.fixture
def stranger(db):
    return owner_of("Theirs", "stranger@example.com")
