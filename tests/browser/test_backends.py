from playwright.sync_api import expect

from tests.browser.driving import SessionPage, button, submit
from tests.browser.inspecting import faults_in_every_look
from tests.sandboxes.driving import need_both


def test_moving_to_a_weaker_backend_and_back_when_the_minimum_rises(portal, team, page, session):
    need_both(team)
    address, dialog = page.url, page.get_by_role("dialog")
    session.run("echo $((6 * 7)) | tee mine", "42")
    team.post(f"/sessions/{session.id}/snapshots", json={"name": "before"})
    session.open("Details")
    button(session.panel, "Move").click()
    expect(dialog).to_contain_text("Processes will restart")
    expect(dialog.locator("label", has_text="namespaces")).to_contain_text("Weaker isolation")
    assert faults_in_every_look(page) == []
    dialog.get_by_role("radio", name="namespaces").check()
    submit(page, "Move session")
    expect(session.header).to_contain_text("namespaces · snapshots hold only files")
    session.at_prompt().run("echo $(($(cat mine) + 1000))", "1042")
    session.open("Snapshots")
    row = session.panel.locator("li", has_text="before")
    expect(row).to_contain_text("memory for gvisor only")
    button(row, "Rewind").click()
    expect(dialog).to_contain_text("saved on gvisor and can't be loaded on namespaces")

    page.goto(f"{portal.url}/app/settings")
    page.locator("#isolation").click()
    expect(dialog.locator("label", has_text="User-space kernel")).to_contain_text("1 session must move")
    assert faults_in_every_look(page) == []
    dialog.get_by_role("radio", name="User-space kernel").check()
    submit(page, "Save minimum")
    expect(page.get_by_text("must move before it can run again")).to_be_visible()

    page.goto(address)
    expect(session.header).to_contain_text("Paused, held, must move")
    expect(session.header).to_contain_text("Move this session to use it again")
    expect(session.terminal_status).to_contain_text("Paused until the session is moved")
    button(session.header, "Move").click()
    submit(page, "Move session")
    SessionPage(page).at_prompt().run("echo $(($(cat mine) + 2000))", "2042")
    expect(session.header).not_to_contain_text("must move")
