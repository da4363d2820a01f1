"""From the printed link to a python3 that outlives a rewind, a fork and the server itself."""

from playwright.sync_api import expect

from tests.browser.driving import SessionPage, button, set_password, submit
from tests.support import need


def test_the_whole_story(new_portal, visitor, complaints):
    page, portal = visitor, new_portal()
    set_password(page, portal.printed_link)
    need(button(page, "New session").is_enabled(), "No sandbox can run here.")
    button(page, "Create your first session").click()
    first = SessionPage(page).at_prompt()
    first_id = first.id
    need(portal.api.get(f"/sessions/{first_id}").json()["backend"] == "gvisor", "gVisor can't run here.")

    first.run("python3", ">>>")
    first.type("import os; x = 1")
    first.run("print('wrote', open('notes.txt', 'w').write('keep me\\n'))", "wrote 8")
    expect(first.row("notes.txt")).to_be_visible()
    first.snapshot("x is 1")
    first.run("x = 2; os.remove('notes.txt'); print('now', x)", "now 2")

    first.open("Changes")
    deletion = first.panel.locator(".change", has_text="/home/user/notes.txt")
    expect(deletion.locator(".badge")).to_have_text("Deleted")
    expect(deletion.locator("tr.removed .line")).to_have_text("keep me")

    first.open("Snapshots")
    expect(first.row("x is 1")).to_contain_text("Memory and files")
    button(first.row("x is 1"), "Rewind").click()
    expect(page.get_by_role("dialog")).to_contain_text("you can undo this")
    submit(page, "Rewind")
    expect(first.screen).not_to_contain_text("now 2")
    first.run("print('back', x, open('notes.txt').read())", "back 1 keep me")

    button(first.header, "Undo").click()
    first.shows("now 2")
    first.run("print('undone', x, os.path.exists('notes.txt'))", "undone 2 False")
    button(first.row("x is 1"), "Rewind").click()
    submit(page, "Rewind")
    expect(first.screen).not_to_contain_text("undone 2")

    button(first.header, "Fork").click()
    submit(page, "Create fork", name="other way")
    expect(page.get_by_role("heading", name="other way")).to_be_visible()
    fork = SessionPage(page).attached()
    fork.run("x += 10; os.remove('notes.txt'); print('fork', x)", "fork 11")
    first = SessionPage(page.context.new_page())
    first.page.goto(f"{portal.url}/app/sessions/{first_id}")
    first.attached().run("x += 100; print('first', x, os.path.exists('notes.txt'))", "first 101 True")

    with complaints.outage():
        assert portal.stop() == 0
        expect(first.page.locator("#offline")).to_be_visible()
        expect(first.terminal_status).to_contain_text("Reconnecting")
        portal.start()
        for each in (first, fork):
            expect(each.terminal_status).to_contain_text("Paused")
            each.has_state("Paused")
            expect(each.page.locator("#offline")).to_be_hidden()
    expect(first.header).to_contain_text("because the server stopped")
    first.run("print('still', x)", "still 101")
    first.shows("first 101 True")
    fork.run("print('still', x)", "still 11")
