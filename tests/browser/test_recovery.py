"""From a failing test to the command that broke it, and back to a working file."""

from playwright.sync_api import expect

from tests.browser.driving import button
from tests.browser.inspecting import faults, faults_in_every_look
from tests.sandboxes.driving import Box

BREAKING = "sed -i 's/+/-/' calc.sh # <b>tidy</b>"


def test_bisect_then_restore_from_the_files_history(portal, team, page):
    box = Box.create(portal, team, name="calculator")
    box.sh("echo 'echo $((2 + 2))' > calc.sh")
    box.snapshot(name="Works", memory=False)
    for command in (BREAKING, "echo later > notes"):
        box.sh(command)
        box.snapshot(memory=False)
    home, dialog = f"{portal.url}/app/sessions/{box.id}", page.get_by_role("dialog")

    page.goto(f"{home}/bisect")
    page.get_by_label("Test command").fill("sh calc.sh | tee /dev/stderr | grep -qx 4")
    button(page, "Start bisecting").click()
    expect(page.get_by_role("progressbar")).to_be_visible()
    assert faults(page) == []
    outcome = page.locator(".culprit")
    expect(outcome).to_contain_text(BREAKING, timeout=240_000)
    expect(outcome).to_contain_text("2 - 2")
    assert faults_in_every_look(page) == []
    result = page.url

    page.goto(f"{home}/files/history")
    page.get_by_label("File or folder").fill("calc.sh")
    page.keyboard.press("Enter")
    versions = page.locator(".version")
    expect(versions.first).to_contain_text(BREAKING)
    expect(versions.first).to_contain_text("2 - 2")
    button(versions.last, "Restore this version").click()
    expect(dialog).to_contain_text("replace /home/user/calc.sh")
    assert faults(page) == []
    button(dialog, "Restore").click()
    expect(versions).to_have_count(3)
    assert box.sh("sh calc.sh; cat notes") == "4\nlater\n"
    button(dialog, "Undo").click()
    button(dialog, "Restore").click()
    expect(versions).to_have_count(4)
    assert box.sh("sh calc.sh") == "0\n"

    page.goto(result)
    button(page, "Rewind to just before").click()
    expect(dialog).to_contain_text("Works")
    assert faults(page) == []
    button(dialog, "Rewind").click()
    expect(page).to_have_url(home)
    assert box.sh("sh calc.sh; ls") == "4\ncalc.sh\n"
    page.goto("about:blank")
    box.delete()


def test_a_test_that_failed_in_the_terminal_leads_to_what_broke_it(session, page, shell):
    shell("mkdir calc; echo 'echo $((2 + 2))' > calc/calc.sh")
    session.run("cd calc; echo in-$((1 + 1)); false", "in-2")
    session.snapshot("Begun")
    test = 'echo "sum=$(sh calc.sh)" | tee /dev/stderr | grep -q 4'
    session.run(test, "sum=4")
    shell(f"cd calc; {BREAKING}")
    shell("echo later > notes")
    session.snapshot("Later")
    session.run(test, "sum=0")

    button(page, "2 failed").click()
    expect(session.panel.get_by_role("group", name="Command")).to_have_text(test)
    session.panel.get_by_role("link", name="Find what broke it").click()
    expect(page.get_by_label("Folder to run it in")).to_have_value("/home/user/calc")
    assert faults(page) == []
    button(page, "Start bisecting").click()
    expect(page.locator(".culprit")).to_contain_text(BREAKING, timeout=240_000)

    # Its buttons stay in view when the dialog is taller than the window.
    page.set_viewport_size({"width": 1280, "height": 360})
    button(page, "Rewind to just before").click()
    expect(button(page.get_by_role("dialog"), "Rewind")).to_be_in_viewport(ratio=1)


def test_a_refusal_in_a_tall_dialog_comes_into_view(session, page, complaints):
    page.set_viewport_size({"width": 1280, "height": 260})
    button(session.header, "Fork").click()
    dialog = page.get_by_role("dialog")
    dialog.locator("form").evaluate("(form) => (form.noValidate = true)")
    dialog.locator("[name=count]").fill("9999")
    dialog.evaluate("(dialog) => dialog.scrollTo(0, 0)")
    with complaints.refusal(400):
        button(dialog, "Create fork").click()
        expect(dialog.locator(".form-error")).to_be_in_viewport(ratio=1)
