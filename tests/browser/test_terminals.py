import re

from playwright.sync_api import expect

from sandboxes.consumers.terminal import MAX_UNACKNOWLEDGED
from tests.browser.driving import SessionPage, button, submit
from tests.support import eventually


def test_the_screen_survives_a_reload_and_panels_never_drop_the_socket(session, page):
    session.run("mark=$((6*7)); printf '\\e[38;2;1;2;3mtinted%s\\e[0m\\n' $mark", "tinted42")
    # xterm.js sets true colours and its font by means that the CSP forbids, unless they are adapted.
    expect(session.screen.get_by_text("tinted42")).to_have_css("color", "rgb(1, 2, 3)")
    expect(session.screen).to_have_css("font-family", re.compile("monospace"))
    sockets = []
    page.on("websocket", lambda socket: sockets.append(socket))
    page.reload()
    session.shows("tinted42")
    for tab in ("Changes", "Snapshots", "Commands", "Details"):
        session.open(tab)
    page.go_back()
    expect(session.panel).to_contain_text("typed in main")
    assert page.url.endswith("/commands")
    session.run("echo same$mark", "same42")
    assert len(sockets) == 1


def test_looking_at_a_paused_session_does_not_wake_it_but_typing_does(session, page, team):
    # With focus reports on, xterm.js sends bytes that nobody typed.
    session.run("mark=$((6*7)); printf '\\e[?1004h'; echo set$mark", "set42")
    button(session.header, "Pause").click()
    expect(session.terminal_status).to_contain_text("Paused")
    session.screen.click(force=True)
    session.open("Details")
    page.reload()
    expect(session.terminal_status).to_contain_text("Paused")
    session.shows("set42")
    for tab in ("Files", "Changes", "Snapshots", "Commands"):
        session.open(tab)
    expect(session.panel).to_contain_text("echo set$mark")
    session.panel.get_by_role("link", name="Processes").click()
    expect(session.panel).to_contain_text("The session is paused")
    events = team.get(f"/sessions/{session.id}/events").json()["results"]
    assert [event["kind"] for event in events] == ["paused", "created"]

    session.run("echo woke$mark", "woke42")
    session.shows("set42")
    session.has_state("Running")
    expect(session.panel).to_contain_text("bash")


def test_tabs_are_separate_shells_and_viewers_share_them(session, page, team):
    session.type("mark=first")
    button(page, "New terminal").click()
    session.at_prompt().run("echo second-${mark:-unset}", "second-unset")

    other = SessionPage(page.context.new_page())
    other.page.goto(page.url)
    other.shows("second-unset")
    other.run("echo both$((6*7))", "both42")
    session.shows("both42")

    button(page, "Close this terminal").click()
    submit(page, "Close terminal")
    expect(page.get_by_role("tab")).to_have_text(["main"])
    expect(other.terminal_status).to_contain_text("The shell ended")
    other.page.close()
    session.run("echo still-$mark", "still-first")

    session.type("exit 3")
    expect(session.terminal_status).to_contain_text("ended with code 3")
    button(page, "Start a new one").click()
    expect(session.screen).not_to_contain_text("still-first")
    session.at_prompt().run("echo fresh-${mark:-unset}", "fresh-unset")


def test_the_terminal_fits_its_window_and_the_keyboard_can_leave_it(session, page, team):
    def columns():
        return team.get(f"/sessions/{session.id}/terminals").json()["results"][0]["cols"]

    narrow = columns()
    page.set_viewport_size({"width": 1900, "height": 1000})
    eventually(lambda: columns() > narrow)
    rows = session.screen.locator("> div").count()
    session.run("echo size $(stty size)", f"size {rows} {columns()}")

    page.keyboard.press("Shift+Escape")
    expect(page.locator(".side-tabs").get_by_role("link", name="Files")).to_be_focused()


def test_a_flood_is_paced_by_what_was_painted_and_ctrl_c_ends_it(session, page):
    traffic = {"ahead": 0, "furthest": 0, "total": 0}

    def received(frame):
        if isinstance(frame, bytes):
            traffic["ahead"] += len(frame)
            traffic["total"] += len(frame)
            traffic["furthest"] = max(traffic["furthest"], traffic["ahead"])

    def sent(frame):
        if isinstance(frame, str) and (ack := re.search(r'"bytes":(\d+)', frame)):
            traffic["ahead"] -= int(ack[1])

    page.on("websocket", lambda socket: (socket.on("framereceived", received), socket.on("framesent", sent)))
    page.reload()
    session.at_prompt().type("yes")
    eventually(lambda: page.wait_for_timeout(50) or traffic["total"] > 4 * MAX_UNACKNOWLEDGED, timeout=200)
    session.open("Details")
    session.screen.click(force=True)
    page.keyboard.press("Control+C")
    session.at_prompt().run("echo calm$((6*7))", "calm42")
    assert traffic["furthest"] <= 2 * MAX_UNACKNOWLEDGED
