import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.browser.driving import PATIENCE_MS, Complaints, SessionPage, set_password
from tests.support import need

QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="module")
def browser():
    """Per module: Playwright keeps an event loop running, which other tests must not find."""
    path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    need(path, "Chromium is not on PATH.")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=QUIET)


def _new_context(browser, **options):
    context = browser.new_context(
        viewport={"width": 1280, "height": 800}, locale="en-GB", timezone_id="Asia/Tokyo", **options
    )
    context.set_default_timeout(PATIENCE_MS)
    return context


@pytest.fixture
def context(browser):
    with _new_context(browser) as context:
        yield context


@pytest.fixture
def complaints(context):
    return Complaints(context)


@pytest.fixture
def visitor(context, complaints):
    """A page where nobody is signed in. The test fails if the browser complains of anything."""
    yield context.new_page()
    assert complaints.found == []


@pytest.fixture(scope="module")
def team(portal, browser):
    """A tenant for this module: its API client, with `cookies_of_owner` from a sign-in."""
    api = portal.new_tenant()
    with _new_context(browser) as context:
        set_password(context.new_page(), portal.password_link(api.tenant_id))
        api.cookies_of_owner = context.cookies()
    return api


@pytest.fixture
def page(visitor, team):
    visitor.context.add_cookies(team.cookies_of_owner)
    return visitor


@pytest.fixture
def session(portal, team, page):
    """A new session, with its page open."""
    reply = team.post("/sessions", json={})
    need(reply.json().get("error", {}).get("code") != "no_backend", reply.text)
    assert reply.status_code == 201, reply.text
    address = f"/sessions/{reply.json()['id']}"
    page.goto(f"{portal.url}/app{address}")
    yield SessionPage(page).at_prompt()
    page.goto("about:blank")
    team.delete(address)


@pytest.fixture
def shell(team, session):
    """Runs a command in `session` through the API, as an agent would, and returns its output."""

    def run(command):
        result = team.post(f"/sessions/{session.id}/commands", json={"command": command}).json()
        assert result.get("exit_code") == 0, result
        return result["stdout"]

    return run
