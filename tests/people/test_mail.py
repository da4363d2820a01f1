"""Invitations and resets, through an SMTP server on loopback."""

import email
import email.policy
import queue
import re

import pytest

from tests.clients.outside import TcpMock
from tests.people.conftest import PASSWORD, Browser, totp


@pytest.fixture
def inbox(settings):
    received = queue.Queue()

    def serve(connection):
        connection.sendall(b"220 mock\r\n")
        for line in (lines := connection.makefile("rb")):
            if line.upper().startswith(b"DATA"):
                connection.sendall(b"354 go on\r\n")
                text = b"".join(iter(lines.readline, b".\r\n"))
                received.put(email.message_from_bytes(text, policy=email.policy.default))
            connection.sendall(b"221 bye\r\n" if line.upper().startswith(b"QUIT") else b"250 ok\r\n")

    with TcpMock(serve) as server:
        settings.EMAIL_BACKEND = "django.core.mail.backends.smtp.EmailBackend"
        settings.EMAIL_HOST, settings.EMAIL_PORT, settings.EMAIL_USE_TLS = "127.0.0.1", server.port, False
        settings.DEFAULT_FROM_EMAIL = "portal@example.com"
        yield received


def link_in(message):
    return re.search(r"http\S+#\S+", message.get_content())[0]


def test_an_invitation_is_mailed_and_a_failure_loses_nothing(owner, inbox, settings):
    assert owner.call("post", "/invitations", 201, email="new@example.com")["mail"] == "sent"
    message = inbox.get(timeout=60)
    assert message["To"] == "new@example.com"
    assert Browser().accept(link_in(message), password=PASSWORD).status_code == 302
    settings.EMAIL_USE_TLS = True
    invited = owner.call("post", "/invitations", 201, email="next@example.com")
    assert (
        invited["mail"] == "failed"
        and Browser().accept(invited["link"], password=PASSWORD).status_code == 302
    )


def test_a_reset_works_once_tells_of_no_account_and_skips_no_second_step(owner, inbox):
    secret, _ = owner.turn_on_two_step()
    browser = Browser()
    unknown, known = (
        browser.post("/app/sign-in/reset", {"email": f"{name}@example.com"}) for name in ("nobody", "owner")
    )
    assert unknown.text.replace("nobody@", "owner@") == known.text
    form = {"token": link_in(inbox.get(timeout=60)).partition("#")[2], "password": "a brand new password"}
    assert browser.post("/app/welcome", form).status_code == 302
    assert browser.obstacle == owner.obstacle == "unauthenticated"
    browser.post("/app/sign-in/code", {"code": totp(secret, 1)})
    assert browser.obstacle is None
    assert Browser().post("/app/welcome", form).status_code == 400 and inbox.empty()


def test_without_mail_the_page_says_what_to_do(owner):
    assert "operator" in Browser().get("/app/sign-in/reset").text
    assert owner.call("post", "/invitations", 201, email="new@example.com")["mail"] == "not_sent"
