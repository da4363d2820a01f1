"""The admin console: people, sign-in, the tenant's key, its defaults and its end."""

import pytest
from playwright.sync_api import expect

from tests.browser.driving import PASSWORD, button, set_password, submit
from tests.encryption.providers import FileKey
from tests.people.conftest import totp
from tests.sandboxes.driving import ok
from tests.support.oidc import Provider


@pytest.fixture
def own(portal, visitor):
    """A tenant for this test alone, with its owner signed in at `visitor`."""
    api = portal.new_tenant("Ours")
    api.email = set_password(visitor, portal.password_link(api.tenant_id))
    api.open = lambda path: visitor.goto(f"{portal.url}/app/{path}")
    return api


def test_the_top_bar_fits_a_window_of_any_width(own, visitor):
    own.open("people")
    for width in range(360, 1300, 15):
        visitor.set_viewport_size({"width": width, "height": 700})
        assert visitor.locator(".topbar").evaluate("(bar) => bar.scrollWidth <= bar.clientWidth"), width


def test_a_newcomer_is_invited_promoted_and_removed(own, visitor, browser):
    own.open("people")
    button(visitor, "Invite someone").click()
    visitor.get_by_label("Email").fill("new@example.com")
    visitor.get_by_label("Viewer").check()
    button(visitor, "Invite").click()
    link = visitor.locator("#link").inner_text()
    button(visitor, "Done").click()
    with browser.new_context() as elsewhere:
        newcomer = elsewhere.new_page()
        newcomer.goto(link)
        newcomer.get_by_label("Choose a password").fill(PASSWORD)
        button(newcomer, "Create account and join").click()
        expect(button(newcomer, "New session").first).to_be_disabled()

        row = visitor.get_by_role("table", name="Members").get_by_role("row", name="new@example.com")
        row.get_by_role("button", name="Viewer").click()
        visitor.get_by_role("radio", name="Member").check()
        visitor.get_by_role("dialog").locator("[type=submit]").click()
        expect(row).to_contain_text("Member")
        button(row, "Remove").click()
        visitor.get_by_role("dialog").locator("[type=submit]").click()
        expect(newcomer.get_by_label("Password")).to_be_visible()
    own.open("audit?action=member")
    expect(visitor.locator("main")).to_contain_text("Member removed")


def test_a_page_keeps_to_its_tenant_when_another_tab_switches(portal, own, visitor):
    other = portal.new_tenant("Theirs")
    own.open("keys")
    tab = visitor.context.new_page()
    tab.goto(ok(other.post("/invitations", json={"email": own.email}), 201)["link"])
    button(tab, "Accept and join").click()
    expect(tab.locator("#switcher")).to_have_text("Theirs")
    expect(visitor.locator("#switched")).to_be_visible()
    button(visitor, "New key").click()
    visitor.get_by_label("Name").fill("made here")
    visitor.keyboard.press("Enter")
    assert ok(portal.client(visitor.locator("#secret").inner_text()).get("/tenant"))["name"] == "Ours"
    tab.locator("#switcher").click()
    tab.locator("#tenant-menu").get_by_role("button", name="Ours").click()
    expect(tab.locator("#switcher")).to_have_text("Ours")


def test_an_owner_requires_both_a_second_step_and_single_sign_on(own, visitor):
    page = visitor
    own.open("account")
    page.get_by_role("link", name="Set up").click()
    secret = page.locator("#secret").inner_text().replace(" ", "")
    page.get_by_label("Code from the app").fill(totp(secret))
    page.locator("[name=password]").fill(PASSWORD)
    button(page, "Turn on").click()
    expect(page.locator(".codes")).to_be_visible()
    with Provider() as provider:
        provider.add_account("owner", email=own.email, email_verified=True)
        own.open("sign-in-rules")
        button(page, "Add a provider").click()
        client = provider.add_client(page.locator("#redirect-uri").inner_text())
        submit(
            page, "Check and save", issuer=provider.issuer, client_id=client.id, client_secret=client.secret
        )
        page.get_by_role("link", name="Sign in through it").click()
        page.get_by_role("link", name="owner").click()
        for rule in ("Require two-step sign-in", "Require single sign-on"):
            page.get_by_label(rule).check()
        button(page, "Save rules").click()
        expect(page.locator("#toasts")).to_contain_text("rules saved")

        button(page, "Sign out").click()
        page.get_by_role("link", name="single sign-on").click()
        page.get_by_role("link", name="Enter your code").click()
        page.get_by_label("Code").fill(totp(secret, 1))
        button(page, "Continue").click()
        expect(page.locator("#switcher")).to_have_text("Ours")


def test_the_key_is_switched_revoked_and_restored_and_the_tenant_deleted(portal, own, visitor, complaints):
    page, key = visitor, FileKey(portal, own)
    own.open("encryption")
    button(page, "Use Key file").click()
    submit(page, "Check and switch", key=key.path.name)
    expect(page.locator("#in-use")).to_have_text("Key file")
    button(page, "Revoke").click()
    submit(page, "Revoke the key")
    expect(page.locator("#key-state")).to_have_text("Revoked")
    for path in ("", "sessions", "credentials", "network", "usage", "audit", "settings"):
        assert own.open(path).ok
        expect(page.locator("#key-problem")).to_contain_text("revoked")
    page.get_by_role("link", name="See the key").click()
    button(page, "Restore the key").click()
    expect(page.locator("#key-state")).to_have_text("Available")

    own.open("settings")
    page.locator("#defaults").click()
    submit(page, "Save defaults", memory_mb="512")
    expect(page.locator("main")).to_contain_text("Memory 512 MB")
    # Leaving the page also cuts off any refresh that is under way.
    with complaints.refusal(401), complaints.excusing("^htmx:(sendAbort|afterRequest)"):
        page.locator("#delete-tenant").click()
        submit(page, "Delete for ever", confirm="Ours")
        expect(page.get_by_label("Password")).to_be_visible()
    assert own.get("/tenant").status_code == 401
