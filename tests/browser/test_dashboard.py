import re

from playwright.sync_api import expect

from tests.browser.driving import PASSWORD, SessionPage, button, set_password, submit
from tests.support import eventually, need


def test_a_first_run_where_no_sandbox_can_start(new_portal, visitor, complaints):
    portal = new_portal(env={"SPACE_BACKENDS": "none-such"})
    page, link = visitor, portal.printed_link
    page.goto(link)
    page.get_by_label("Email").fill("owner@example.com")
    page.get_by_label("Password").fill("short")
    with complaints.refusal(400):
        button(page, "Set password and continue").click()
        expect(page.get_by_role("alert")).to_contain_text("too short")
    page.goto("about:blank")
    email = set_password(page, link)
    assert "#" not in page.url

    expect(page.locator("main .notice")).to_contain_text("No sandbox can run on this machine")
    expect(page.locator("main .notice")).to_contain_text("space doctor")
    expect(button(page, "New session")).to_be_disabled()
    button(page, "New session").click(force=True)
    expect(page.get_by_role("status")).to_contain_text("No sandbox can run")

    # The link works once, and from then on the password does.
    button(page, "Sign out").click()
    with complaints.refusal(400):
        page.goto(link)
        expect(page.get_by_role("alert")).to_contain_text("was used")
    page.goto(f"{portal.url}/app/keys")
    page.get_by_label("Email").fill(email.upper())
    page.get_by_label("Password").fill(PASSWORD)
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="API keys", exact=True)).to_be_visible()


def test_a_key_is_shown_once_and_works_until_it_is_revoked(portal, page):
    page.goto(f"{portal.url}/app/keys")
    button(page, "New key").click()
    page.get_by_label("Name").fill("agent")
    page.keyboard.press("Enter")
    secret = page.locator("#secret").inner_text()
    button(page, "Done").click()
    row = page.get_by_role("row", name="agent")
    expect(row).to_contain_text(secret[:10])
    assert secret not in page.content()
    assert portal.client(secret).get("/sessions").status_code == 200
    button(row, "Revoke").click()
    submit(page, "Revoke key")
    expect(row).to_have_count(0)
    assert portal.client(secret).get("/sessions").status_code == 401


def test_a_session_is_created_with_settings_renamed_and_deleted(portal, page, team, complaints):
    page.goto(f"{portal.url}/app/")
    need(button(page, "New session").is_enabled(), "No sandbox can run here.")
    listing = page.context.new_page()
    listing.goto(f"{portal.url}/app/sessions")

    button(page, "With settings…").click()
    dialog = page.get_by_role("dialog")
    dialog.get_by_label("Environment").fill("# a comment\nexport GREETING='hi there'")
    dialog.get_by_label("Pause when idle").select_option("Never")
    dialog.get_by_label("Memory").fill("1")
    with complaints.refusal(400):
        button(dialog, "Create session").click()
        expect(dialog.get_by_role("alert")).to_contain_text("128")
    submit(page, "Create session", name="tuned", memory_mb="512")
    session = SessionPage(page).at_prompt()
    session.run("echo $GREETING", "hi there")
    made = team.get(f"/sessions/{session.id}").json()
    assert (made["limits"]["memory_mb"], made["idle_timeout"]) == (512, None)

    button(page, "Rename the session").click()
    submit(page, "Rename", name="<i>renamed</i>")
    expect(page).to_have_title(re.compile("^<i>renamed</i>"))
    expect(listing.get_by_role("row", name="<i>renamed</i>")).to_contain_text("Running")

    button(page, "Delete the session").click()
    with complaints.refusal(404):  # A panel may be refreshing just as its session goes.
        button(page.get_by_role("dialog"), "Delete session").click()
        expect(page.locator("#toasts")).to_contain_text("The session was deleted.")
    expect(listing.get_by_text("No sessions yet")).to_be_visible()


def test_the_theme_follows_the_system_until_it_is_switched(portal, page):
    light, dark = "rgb(246, 247, 249)", "rgb(15, 17, 22)"
    page.emulate_media(color_scheme="dark")
    page.goto(f"{portal.url}/app/")
    expect(page.locator("body")).to_have_css("background-color", dark)
    button(page, "Switch between light and dark").click()
    page.reload()
    expect(page.locator("body")).to_have_css("background-color", light)


def test_the_policy_blocks_inline_code_and_these_tests_notice(portal, page, complaints):
    page.goto(f"{portal.url}/app/")
    page.locator("main").evaluate("""(main) => { main.innerHTML = '<p style="top: 0" onclick="1">x</p>' }""")
    page.get_by_text("x", exact=True).click()
    for directive in ("CSP: style-src", "CSP: script-src"):
        eventually(lambda wanted=directive: page.wait_for_timeout(20) or wanted in " ".join(complaints.found))
    page.goto("about:blank")
    complaints.found.clear()


def test_on_the_weaker_backend_the_page_says_what_is_lost(new_portal, visitor):
    page, portal = visitor, new_portal(env={"SPACE_BACKENDS": "namespaces"})
    set_password(page, portal.printed_link)
    need(button(page, "New session").is_enabled(), "bubblewrap can't run here.")
    for loss in ("namespaces backend", "files only", "Isolation is weaker"):
        expect(page.locator("main .notice")).to_contain_text(loss)
    button(page, "New session").click()
    session = SessionPage(page).at_prompt()
    session.snapshot("files")
    button(session.header, "Pause").click()
    expect(session.header).to_contain_text("This pause is held in memory")
    session.open("Snapshots")
    button(session.row("Files only").last, "Rewind").click()
    expect(page.get_by_role("dialog")).to_contain_text("every running program ends")
    submit(page, "Rewind")
    expect(session.header).to_contain_text("Processes were lost")
    session.at_prompt().run("echo alive$((6*7))", "alive42")
