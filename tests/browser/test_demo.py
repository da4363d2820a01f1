"""`space up --demo`, and every page as it looks with the demo's history."""

import re

import pytest
from playwright.sync_api import expect

from space_portal.demo import task
from tests.browser.driving import set_password
from tests.browser.inspecting import faults_in_every_look
from tests.sandboxes.driving import every, ok
from tests.support import eventually, need
from tests.support.portal import Portal

DEMO_SECONDS = 240

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def demo():
    """A portal whose demo was interrupted once, and has then run to its end."""
    portal = Portal(args=["--demo"])
    try:
        portal.start()
        eventually(lambda: every(portal.api, "/sessions") or "not finished" in portal.log)
        need("No sandbox can run" not in portal.log, "No sandbox can run here.")
        assert portal.stop() == 0 and portal.leftovers() == []
        assert "The demo was not finished" in portal.log
        portal.start()
        eventually(
            lambda: "demo is ready" in portal.log or portal.log.count("not finished") > 1, DEMO_SECONDS
        )
        assert "demo is ready" in portal.log, portal.log
        portal.session = re.search(r"/app/sessions/(\S+)", portal.log)[1]
        yield portal
    finally:
        portal.close()


def named(demo, name):
    return next(
        each for each in every(demo.api, f"/sessions/{demo.session}/snapshots") if each["name"] == name
    )


def breaking_edit(demo):
    history = every(demo.api, f"/sessions/{demo.session}/history")
    return next(each for each in history if each["command"] == task.BREAKING_EDIT)


@pytest.fixture(scope="module")
def bisection(demo):
    ends = {"good": named(demo, task.GOOD_SNAPSHOT)["id"], "bad": named(demo, task.BAD_SNAPSHOT)["id"]}
    body = {"command": f"cd tally && {task.TEST}", **ends}
    route = "/bisections/" + demo.api.post(f"/sessions/{demo.session}/bisections", json=body).json()["id"]
    eventually(lambda: ok(demo.api.get(route))["state"] != "running", DEMO_SECONDS)
    return ok(demo.api.get(route))


def test_the_demo_leaves_a_real_history_in_which_bisect_finds_the_edit(demo, bisection):
    sessions = every(demo.api, "/sessions")
    assert [(each["name"], each["state"], each["labels"]["demo"]) for each in sessions] == [
        (task.FORK_NAME, "paused", "true"),
        (task.NAME, "running", "true"),
    ]
    own = f"/sessions/{demo.session}"
    history = every(demo.api, f"{own}/history")
    assert {each["source"] for each in history} == {"api", "files", "terminal"}
    assert len(history) >= 15 and [each["exit_code"] for each in history].count(1) == 2
    assert {each["terminal"] for each in every(demo.api, f"{own}/recordings")} == {"main", "scratch"}

    assert bisection["outcome"]["commands"][0]["id"] == breaking_edit(demo)["id"]


def test_the_node_is_really_measured(demo):
    health = eventually(lambda: every(demo.api, "/nodes")[0]["health"])
    assert 0 < health["memory_available_mb"] < health["memory_total_mb"] and health["cpus"] >= 1


def pages(demo, bisection):
    """Each address, with something that it shows once it has loaded."""
    own, good, culprit = f"/app/sessions/{demo.session}", bisection["good"], bisection["culprit"]
    fork = every(demo.api, "/sessions")[0]["id"]
    fields = {"name": "billing", "secret": "s3cret", "hosts": ["api.mock.test"], "env": "TOKEN"}
    credential = demo.api.post("/credentials", json=fields).json()["id"]
    demo.api.post(f"/sessions/{demo.session}/grants", json={"credential": "billing"})
    return {
        "/app/": "Connected",
        "/app/start": "from a program",
        "/app/sessions?label=demo": task.FORK_NAME,
        "/app/keys": "local.json",
        "/app/settings": "Storage",
        "/app/people": "No open invitations",
        "/app/usage": "Running sessions",
        "/app/sign-in-rules": "No identity provider",
        "/app/encryption": "Vault Transit",
        "/app/audit": "signed in",
        "/app/account": "Two-step",
        "/app/account/two-step": "authenticator app",
        "/app/operator": "My team",
        "/app/network": "Package registries",
        "/app/credentials": "billing",
        "/app/credentials/new": "OpenAI",
        "/app/credentials/new?preset=google": "redirect URI",
        f"/app/credentials/{credential}": "TOKEN=",
        f"{own}/network": "No traffic yet",
        f"{own}/network/access": "billing",
        f"{own}/ports": "Previews are private",
        f"/app/sessions/{fork}": "tally",
        f"{own}/files?path=tally/data/expenses.csv": "Editor licence",
        f"{own}/files?path=tally/README.md": "Sums up",
        f"{own}/files?path=tally/chart.png": "chart.png",
        f"{own}/changes?from={good}": "money.py",
        f"{own}/snapshots": task.GOOD_SNAPSHOT,
        f"{own}/snapshots/{culprit}": "money.py",
        f"{own}/snapshots/{good}/files?path=tally": "REPORT.md",
        f"{own}/snapshots/{good}/processes": "python3",
        f"{own}/commands": "--failfast",
        f"{own}/commands?id={breaking_edit(demo)['id']}": "float(text)",
        f"{own}/processes": "python3",
        f"{own}/forks": task.FORK_NAME,
        f"{own}/details": "Limits",
        f"{own}/compare?from={good}": "to_cents",
        f"{own}/compare?with={fork}": "to_cents",
        f"{own}/files/history?path=tally/tally/money.py": "sed -i",
        f"{own}/bisect": "isect",
        f"{own}/bisect/{bisection['id']}": "sed -i",
    }


def faults_of_dialogs(page, seen):
    """Opens each kind of dialog that the page offers and that is not in `seen` yet."""
    found, dialog = [], page.get_by_role("dialog")
    openers = page.locator('[hx-get][hx-target="#dialog"]:not([aria-disabled]):visible')
    for address in openers.evaluate_all("(all) => all.map((each) => each.getAttribute('hx-get'))"):
        if (kind := re.sub(r"[0-9a-f-]{36}|\?.*", "", address)) not in seen:
            seen.add(kind)
            openers.and_(page.locator(f'[hx-get="{address}"]')).first.dispatch_event("click")
            expect(dialog).to_be_visible()
            found += [f"the dialog {kind}, {fault}" for fault in faults_in_every_look(page)]
            page.keyboard.press("Escape")
            expect(dialog).to_be_hidden()
    return found


def test_every_page_is_sound_in_both_themes_and_at_both_widths(demo, bisection, visitor):
    page, found, dialogs = visitor, [], set()
    for address in ("/app/sign-in", demo.printed_link.removeprefix(demo.url)):
        page.goto(demo.url + address)
        found += [f"{address}, {fault}" for fault in faults_in_every_look(page)]
    set_password(page, demo.printed_link)

    page.wait_for_load_state()
    plot = page.get_by_role("img", name="Commands")
    plot.press("End")
    expect(page.locator(".plot", has=plot).locator(".readout")).to_contain_text(re.compile(r"\d:\d\d · \d"))
    page.locator("#trouble").get_by_role("link", name="--failfast").click()
    expect(page.locator("#panel")).to_contain_text("4898")

    for address, shows in pages(demo, bisection).items():
        assert page.goto(demo.url + address).ok, address
        expect(page.locator("main")).to_contain_text(shows)
        expect(page.locator("#panel > .empty > .spinner, .htmx-request:not([data-live])")).to_have_count(0)
        found += [f"{address}, {fault}" for fault in faults_in_every_look(page)]
        found += faults_of_dialogs(page, dialogs)
    assert not found, "\n".join(found)
    assert len(dialogs) > 10


def test_the_demo_runs_only_once(demo):
    demo.restart()
    eventually(lambda: demo.log.count(f"/app/sessions/{demo.session}") == 2)
    assert len(every(demo.api, "/sessions")) == 2
