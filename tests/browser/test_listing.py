"""From the first-run page's examples to a list that is searched, labelled and cleared."""

import os
import subprocess
import sys

from playwright.sync_api import expect

from tests.browser.driving import button, submit
from tests.browser.inspecting import faults, faults_in_every_look
from tests.support import need


def test_the_examples_make_sessions_that_the_list_can_find_and_act_on(portal, team, page):
    page.goto(f"{portal.url}/app/")
    need(button(page, "New session").is_enabled(), "No sandbox can run here.")
    assert faults(page) == []
    environment = {"PATH": os.environ["PATH"], "SPACE_API_KEY": team.api_key}
    for name, program in {"curl": "sh", "python": sys.executable}.items():
        code = page.locator(f"#snippet-{name}").inner_text()
        ran = subprocess.run([program, "-c", code], env=environment, capture_output=True, text=True)
        assert ran.returncode == 0 and "Hello from user" in ran.stdout, ran
    expect(page.get_by_role("heading", name="hello-python")).to_be_visible()

    page.get_by_role("link", name="Sessions", exact=True).click()
    names, dialog = page.locator("#sessions .title-link"), page.get_by_role("dialog")
    button(page, "Edit the labels of hello-curl").click()
    dialog.get_by_label("Label's name").fill("team")
    dialog.get_by_label("Label's value").fill("a&b")
    button(dialog, "Another label").click()
    page.keyboard.type("urgent")
    assert faults(page) == []
    submit(page, "Save labels")
    expect(page.locator(".chip")).to_have_text(["team=a&b", "urgent"])
    page.get_by_role("link", name="team=a&b").click()
    expect(names).to_have_text(["hello-curl"])
    page.get_by_role("link", name="Remove the filter").click()
    expect(names).to_have_count(2)

    page.wait_for_load_state()
    page.keyboard.press("/")
    page.keyboard.type("PYTH")
    expect(names).to_have_text(["hello-python"])
    page.get_by_label("State").select_option("Paused")
    expect(page.get_by_text("No session matches")).to_be_visible()
    page.reload()
    assert page.url.endswith("?q=PYTH&state=paused")
    expect(page.get_by_label("Search sessions")).to_have_value("PYTH")
    page.get_by_role("link", name="Show all sessions").click()
    page.wait_for_load_state()

    # A selection outlasts the list's refreshing itself.
    page.get_by_label("Select every session").check()
    python, curl = (each["id"] for each in team.get("/sessions").json()["results"])
    team.patch(f"/sessions/{curl}", json={"name": "renamed"})
    expect(page.get_by_label("Select renamed")).to_be_checked()
    assert faults_in_every_look(page) == []
    button(page, "Pause").click()
    expect(dialog.get_by_role("listitem")).to_have_count(2)
    team.delete(f"/sessions/{python}")
    button(dialog, "Pause 2 sessions").click()
    expect(dialog.get_by_role("heading")).to_have_text("Paused 1 of 2")
    expect(dialog.get_by_role("listitem")).to_contain_text(["No such session", "renamed"])
    assert faults(page) == []
    button(dialog, "Done").click()
    expect(page.get_by_role("row", name="renamed")).to_contain_text("Paused")
    expect(page.locator("#selected")).to_have_text("1 selected")
    button(page, "Delete").click()
    button(dialog, "Delete 1 session").click()
    button(dialog, "Done").click()
    expect(page.get_by_text("No sessions yet")).to_be_visible()

    page.get_by_role("link", name="Settings").click()
    page.get_by_label("Days of history").fill("3")
    page.get_by_label("Record terminals").uncheck()
    button(page, "Save settings").click()
    submit(page, "Keep less history")
    saved = team.get("/tenant").json()
    assert (saved["retention_days"], saved["record_terminals"]) == (3, False)
