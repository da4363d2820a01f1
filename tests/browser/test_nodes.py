import subprocess

from playwright.sync_api import expect

from tests.browser.driving import button, set_password
from tests.browser.inspecting import faults_in_every_look
from tests.sandboxes.driving import Box
from tests.support.portal import SPACE, child_environment


def test_an_operator_adds_a_machine_drains_onto_it_and_revokes_it(new_portal, visitor, tmp_path):
    portal, page = new_portal(), visitor
    box = Box.create(portal).keeping_memory()
    box.sh("echo here > /tmp/memory")
    set_password(page, portal.printed_link)
    page.goto(f"{portal.url}/app/operator")
    page.get_by_role("link", name="Nodes").click()
    button(page, "Add a node").click()
    page.get_by_label("Name").fill("workshop")
    page.get_by_label("Labels").fill("zone = <b>west</b>\n\ngpu")
    page.get_by_label("Most sessions").fill("5")
    assert faults_in_every_look(page) == []
    button(page, "Get its token").click()
    token = page.locator("#secret").inner_text()
    button(page, "Done").click()
    card, local = (page.get_by_role("region", name=name) for name in ("workshop", "local"))
    expect(card).to_contain_text("No machine has joined")
    expect(card).to_contain_text("zone=<b>west</b>")

    env = child_environment(
        {"SPACE_DATA_DIR": str(tmp_path), "SPACE_JOIN_TOKEN": token, "SPACE_REGISTRIES": "none"}
    )
    with subprocess.Popen([*SPACE, "node", "--join", portal.url], env=env) as node:
        try:
            expect(card).to_contain_text("0 of 5", timeout=200_000)
            button(local, "Drain").click()
            button(page.locator("#dialog"), "Drain").click()
            expect(local).to_contain_text("Drained")
            expect(card).to_contain_text("1 of 5")
            assert box.sh("cat /tmp/memory") == "here\n"
            assert faults_in_every_look(page) == []

            button(local, "Reopen").click()
            button(card, "Revoke").click()
            expect(page.locator("#dialog")).to_contain_text("It has 1 session.")
            button(page.locator("#dialog"), "Revoke").click()
            expect(card).to_have_count(0)
        finally:
            node.terminate()
            node.wait()
            subprocess.run([*SPACE, "node", "--leave"], env=env, check=True)
