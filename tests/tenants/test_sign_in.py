from datetime import timedelta

import pytest
from asgiref.sync import async_to_sync
from django.conf import settings
from django.contrib.sessions.backends.db import SessionStore
from django.db.models import F
from django.test import RequestFactory

from tenants.access import member_for_cookie, member_for_websocket
from tenants.actions import passwords
from tenants.actions import sign_in as actions
from tenants.actions.api_keys import create_api_key
from tenants.actions.tenants import add_member
from tenants.errors import Invalid, NotFound, RateLimited
from tenants.identity import attempts
from tenants.models import PasswordLink, SignInAttempt
from tenants.rights import Role
from tenants.tasks import forget_expired

EMAIL, PASSWORD = "owner@example.com", "correct horse battery"


def token_for(member):
    address, token = passwords.issue_password_link(member.user, "http://portal").split("#")
    assert token not in address
    return token


def set_password(*fields):
    return passwords.set_password(RequestFactory().post("/"), *fields)


@pytest.fixture
def account(owner):
    owner.user = set_password(token_for(owner), " Owner@Example.COM ", PASSWORD)
    return owner


def sign_in(email=EMAIL, password=PASSWORD, address="192.0.2.1", **headers):
    request = RequestFactory().post("/", REMOTE_ADDR=address, headers=headers)
    request.session = SessionStore()
    actions.sign_in(request, email, password)
    return request


def fail(times, **details):
    for _ in range(times):
        with pytest.raises(Invalid):
            sign_in(password="wrong", **details)


def test_email_is_case_insensitive(account):
    assert member_for_cookie(sign_in("OWNER@example.com ")) == account


@pytest.mark.parametrize("email", ["", "None", "nobody@example.com", "a\0@example.com", "\udcff"])
def test_nobody_signs_in_to_an_account_without_a_password(owner, email):
    with pytest.raises(Invalid):
        sign_in(email, "")


def test_a_link_works_once_and_only_while_it_is_the_newest_and_fresh(owner):
    replaced, used = token_for(owner), token_for(owner)
    with pytest.raises(Invalid, match="link"):
        set_password(replaced, EMAIL, PASSWORD)
    set_password(used, EMAIL, PASSWORD)
    with pytest.raises(Invalid, match="link"):
        set_password(used, EMAIL, PASSWORD)
    expired = token_for(owner)
    PasswordLink.objects.update(expires_at=F("expires_at") - timedelta(hours=24))
    with pytest.raises(Invalid, match="link"):
        set_password(expired, EMAIL, PASSWORD)


@pytest.mark.parametrize(
    ("email", "password", "field"),
    [
        ("", PASSWORD, "email"),
        ("owner", PASSWORD, "email"),
        ("TEAMMATE@example.com", PASSWORD, "email"),
        (EMAIL, "short", "password"),
        (EMAIL, "1234567890", "password"),
    ],
)
def test_a_refusal_names_the_field_and_leaves_the_link_working(owner, teammate, email, password, field):
    token = token_for(owner)
    with pytest.raises(Invalid) as refused:
        set_password(token, email, password)
    assert refused.value.field == field
    assert set_password(token, EMAIL, PASSWORD).email == EMAIL


def test_a_new_password_signs_other_browsers_out(account):
    request = sign_in()
    set_password(token_for(account), "", "another long password")
    assert member_for_cookie(request) is None
    assert member_for_cookie(sign_in(password="another long password")) == account


def test_guessing_is_limited_without_locking_out_other_addresses(account):
    fail(attempts.PASSWORDS.per_pair)
    with pytest.raises(RateLimited) as limited:
        sign_in(x_forwarded_for="192.0.2.9")
    assert 0 < int(limited.value.headers["Retry-After"]) <= 900
    sign_in(address="192.0.2.2")
    SignInAttempt.objects.update(at=F("at") - attempts.ATTEMPT_WINDOW)
    forget_expired()
    assert not SignInAttempt.objects.exists()
    sign_in()


def test_guessing_is_limited_across_emails_and_across_addresses(account):
    for number in range(attempts.PASSWORDS.per_address):
        fail(1, email=f"{number}@example.com", address=f"2001:db8::{number}")
    with pytest.raises(RateLimited):
        sign_in(address="2001:db8::ffff")
    for number in range(attempts.PASSWORDS.per_subject):
        fail(1, address=f"198.51.100.{number}")
    with pytest.raises(RateLimited):
        sign_in()


def test_behind_a_proxy_the_address_is_the_one_that_the_proxy_added(account, settings):
    settings.SPACE_BEHIND_PROXY = True
    fail(attempts.PASSWORDS.per_pair, address="127.0.0.1", x_forwarded_for="192.0.2.1")
    with pytest.raises(RateLimited):
        sign_in(address="127.0.0.1", x_forwarded_for="192.0.2.7, 192.0.2.1")
    sign_in(address="127.0.0.1", x_forwarded_for="192.0.2.2")


def test_a_user_switches_only_among_their_own_tenants(account, stranger):
    request = sign_in()
    with pytest.raises(NotFound):
        actions.switch_tenant(request, account.user, stranger.tenant_id)
    guest = add_member(stranger.tenant, account.user, Role.VIEWER)
    assert member_for_cookie(request) == account
    actions.switch_tenant(request, account.user, stranger.tenant_id)
    assert member_for_cookie(request) == guest


def dial(**headers):
    pairs = [(name.encode(), value.encode()) for name, value in {"host": "localhost:8000", **headers}.items()]
    return async_to_sync(member_for_websocket)({"headers": pairs})


@pytest.mark.django_db(transaction=True)
def test_a_websocket_takes_a_key_or_a_cookie_from_our_own_origin(account, by_cookie):
    assert dial(authorization=f"Bearer {create_api_key(account, 'Socket')[1]}") == account
    assert dial(authorization="Bearer e2b_00") is None
    browser = by_cookie(account)
    cookie = f"{settings.SESSION_COOKIE_NAME}={browser.session.session_key}"
    assert dial(cookie=cookie, origin="http://localhost:8000") == account
    for origin in ("", "null", "http://localhost:8001", "http://localhost:8000.example.com"):
        assert dial(cookie=cookie, origin=origin) is None
    assert dial(cookie=cookie, origin="http://rebound.example", host="rebound.example") is None
    browser.logout()
    assert dial(cookie=cookie, origin="http://localhost:8000") is None
