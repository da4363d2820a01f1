"""Single sign-on against a real OpenID Connect provider."""

from urllib.parse import urlsplit

import pytest

from tenants.models import SsoProvider, User
from tests.people.conftest import PASSWORD, Browser
from tests.support.oidc import Provider


@pytest.fixture(scope="module")
def provider():
    with Provider() as running:
        for name in ("owner", "teammate", "new"):
            running.add_account(name, email=f"{name}@example.com", email_verified=True)
        running.add_account("twin", email="owner@example.com", email_verified=True)
        running.add_account("unverified", email="new@example.com", email_verified=False)
        yield running


@pytest.fixture
def through(owner, provider, monkeypatch):
    """Takes a browser to the tenant's provider and back, and gives the portal's reply."""
    monkeypatch.setenv("SPACE_EGRESS_PRIVATE_HOSTS", "localhost")
    ours = owner.call("get", "/sign-in-rules/sso")
    client = provider.add_client(ours["redirect_uri"])
    saved = owner.call(
        "put", "/sign-in-rules/sso", issuer=provider.issuer, client_id=client.id, client_secret=client.secret
    )
    assert client.secret not in str(
        [saved, list(SsoProvider.objects.values()), owner.audited("sso_provider")]
    )

    def go(browser, account, query="", returning=None):
        away = browser.get(urlsplit(ours["sign_in_url"]).path + query)
        back = urlsplit(provider.sign_in(away.url, account))
        return (returning or browser).get(f"{back.path}?{back.query}")

    return go


def test_an_address_alone_opens_no_account(owner, through):
    browser = Browser()
    assert through(browser, "owner").status_code == 403 and browser.obstacle == "unauthenticated"
    assert through(owner, "teammate").status_code == 403
    assert through(owner, "owner").status_code == 302
    assert through(browser, "twin").status_code == 403
    assert through(browser, "owner").status_code == 302 and browser.account["email"] == "owner@example.com"


def test_an_answer_for_another_browser_or_a_refusal_signs_nobody_in(owner, through):
    through(owner, "owner")
    victim, browser = Browser(), Browser()
    assert through(browser, "owner", returning=victim).status_code == through(browser, "").status_code == 403
    assert victim.obstacle == browser.obstacle == "unauthenticated"


def test_a_provider_opens_its_own_tenant_and_nothing_else(owner, stranger, through):
    through(owner, "owner")
    theirs = stranger.account["tenant"]["id"]
    owner.accept(stranger.invite("owner@example.com"))
    User.objects.update(is_operator=True)
    through(browser := Browser(), "owner")
    assert [each["name"] for each in browser.account["tenants"]] == ["Ours"]
    browser.call("put", "/account/tenant", 404, id=theirs)
    browser.call("post", "/account/two-step", 403)
    browser.call("get", "/operator/tenants", 403)
    browser.call("post", "/api-keys", 403, name="a", scopes=["operate"])
    owner.call("get", "/operator/tenants")


def test_a_tenant_can_require_it_and_newcomers_join_through_it(owner, through):
    teammate = owner.add("teammate@example.com")
    owner.call("patch", "/sign-in-rules", 409, require_sso=True)
    through(owner, "owner")
    owner.call("patch", "/sign-in-rules", require_sso=True)
    owner.call("delete", "/sign-in-rules/sso", 409)
    assert teammate.obstacle == Browser().sign_in("owner@example.com").obstacle == "sso_required"
    through(teammate, "teammate")
    assert teammate.obstacle is None

    link, newcomer = owner.invite("new@example.com"), Browser()
    assert newcomer.post("/app/join", {"token": link.partition("#")[2]}).status_code == 302
    form = {"invitation": owner.call("get", "/invitations")["results"][0]["id"], "password": PASSWORD}
    assert newcomer.post("/app/join/accept", form).status_code == 403
    assert through(newcomer, "unverified", "?join").status_code == 403
    through(newcomer, "new", "?join")
    assert newcomer.account["tenant"]["role"] == "member"


def test_the_secret_is_not_sent_to_another_client_or_issuer(owner, through, provider):
    refused = owner.call("put", "/sign-in-rules/sso", 400, issuer=provider.issuer, client_id="other")
    assert refused["error"]["field"] == "client_secret"
