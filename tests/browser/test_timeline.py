"""Finding where an agent went wrong, and going back to just before."""

import json
import re
import subprocess
import sys
from pathlib import Path

from playwright.sync_api import expect

from tests.browser.driving import button, submit
from tests.browser.inspecting import faults
from tests.browser.test_panels import download
from tests.support import eventually
from tests.support.portal import child_environment

BREAKS = "sed -i s/right/wrong/ answer.txt"
CHECK = "grep right answer.txt || { printf '\\033[31m<b>no luck\\033[0m\\n'; exit 3; }"
# A little under a minute apart, so that none expires meanwhile.
FILL = """
from sandboxes.models import Session
from tests.snapshots.filling import MINUTE, fill_history
fill_history(Session.objects.get(pk="{}"), 10_080, step=MINUTE * 0.99)
"""


def centre(mark):
    box = mark.evaluate("(mark) => mark.getBoundingClientRect().toJSON()")
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def test_a_failure_is_found_explained_and_undone(session, page, shell, team):
    timeline, dialog = page.locator("#timeline"), page.get_by_role("dialog")
    plot = timeline.get_by_role("application")
    shell("echo right > answer.txt")
    session.snapshot("good")
    shell(BREAKS)
    assert team.post(f"/sessions/{session.id}/commands", json={"command": CHECK}).json()["exit_code"] == 3
    expect(button(timeline, "1 failed")).to_be_visible()
    expect(plot.locator("rect.command.failed")).to_have_count(1)

    plot.press("f")
    expect(session.panel.locator("pre")).to_have_text("<b>no luck")
    expect(timeline.locator("[aria-live]")).to_contain_text("Exit 3")
    expect(session.row(BREAKS)).to_be_visible()
    assert faults(page) == []
    plot.press("ArrowUp")
    expect(session.panel.get_by_role("group", name="Command")).to_have_text(BREAKS)
    expect(session.panel.locator("tr.added")).to_contain_text("wrong")

    button(session.panel, "Go back to just before").click()
    expect(dialog).to_contain_text("Rewind to “good”?")
    expect(dialog).to_contain_text("2 commands will be undone")
    expect(dialog.get_by_role("listitem").last).to_contain_text("/home/user/answer.txt")
    assert faults(page) == []
    submit(page, "Rewind")
    assert shell("cat answer.txt") == "right\n"
    expect(plot.locator("rect.command.failed.abandoned")).to_have_count(1)

    # What was left behind can still be chosen. It holds only files, and the dialog says so.
    session.panel.get_by_role("link", name="Open that moment").click()
    expect(timeline.locator("[aria-live]")).to_contain_text("Left behind")
    session.panel.get_by_role("link", name="Its files").click()
    assert download(page, session.panel.get_by_title("Download answer.txt")) == b"wrong\n"
    button(session.panel, "Rewind here").click()
    expect(dialog).to_contain_text("Processes will restart")
    dialog.get_by_role("button", name="Nearest point with memory").click()
    expect(dialog).to_contain_text("Files, programs and terminals go back")
    button(dialog, "Cancel").click()
    button(session.header, "Undo").click()
    expect(plot.locator("rect.command.failed:not(.abandoned)")).to_have_count(1)
    eventually(lambda: team.get(f"/sessions/{session.id}").json()["state"] == "running")
    assert shell("cat answer.txt") == "wrong\n"

    session.open("Commands")
    session.panel.get_by_label("Search commands").fill("grep")
    session.panel.get_by_label("Search commands").press("Enter")
    expect(session.panel.get_by_role("listitem")).to_have_count(1)
    session.panel.get_by_label("Search commands").fill("")
    expect(session.row(BREAKS)).to_be_visible()
    session.panel.get_by_label("Failures only").check()
    expect(session.panel.get_by_role("listitem")).to_contain_text(["Exit 3"])
    expect(session.row(BREAKS)).to_have_count(0)


def test_moments_are_played_compared_and_forked(session, page, shell, team):
    session_id = session.id
    timeline, past = page.locator("#timeline"), page.locator("#past")
    plot, screen = timeline.get_by_role("application"), past.locator(".xterm-rows")
    sockets = []
    page.on("websocket", sockets.append)
    session.run("sleep 999 & echo one-$((1+1)) | tee a.txt", "one-2")
    session.snapshot("first")
    session.run("echo two-$((2+2)) | tee b.txt", "two-4")
    session.snapshot("second")
    named = plot.locator("circle.named")
    expect(named).to_have_count(2)

    def first_is_chosen():
        # The marks move as the present does, so a click may miss.
        page.mouse.click(*centre(named.first))
        page.wait_for_timeout(500)
        return (timeline.locator("[aria-live]").text_content() or "").startswith("first.")

    eventually(first_is_chosen)
    expect(session.panel.get_by_role("heading", name="first")).to_be_visible()
    expect(screen).to_contain_text("one-2")
    expect(screen).not_to_contain_text("two-4")
    window = page.viewport_size
    for height in range(window["height"], window["height"] - 60, -7):
        page.set_viewport_size(window | {"height": height})
        expect(screen.locator("> div").first).to_be_in_viewport(ratio=1)
    page.set_viewport_size(window)
    button(past, "Play the recording").click()
    expect(screen).to_contain_text("two-4")
    past.get_by_label("Position in the recording").press("Home")
    expect(screen).not_to_contain_text("two-4")
    header, *events = download(page, past.get_by_title("Download as asciicast")).splitlines()
    assert json.loads(header)["version"] and b"two-4" in b"".join(events)
    assert faults(page) == []
    button(past, "Back to live").click()
    session.run("echo live-$((3+3))", "live-6")
    assert sockets == []

    button(session.header, "Pause").click()
    session.has_state("Paused")
    session.panel.get_by_role("link", name="Its processes").click()
    expect(session.panel.get_by_role("cell", name="sleep 999")).to_be_visible()
    width = plot.bounding_box()["width"]
    plot.drag_to(plot, source_position={"x": 4, "y": 110}, target_position={"x": width - 4, "y": 110})
    newest, *_, oldest = team.get(f"/sessions/{session.id}/snapshots").json()["results"]
    bisect = timeline.get_by_role("link", name="Bisect")
    expect(bisect).to_have_attribute("href", re.compile(rf"bisect\?good={oldest['id']}&bad={newest['id']}"))
    expect(session.panel).to_contain_text("b.txt")

    plot.press("+")
    expect(page).to_have_url(re.compile("#range="))
    page.reload()
    expect(bisect).to_be_visible()
    plot.press("Escape")
    expect(timeline).to_contain_text("Showing")
    assert team.get(f"/sessions/{session.id}").json()["state"] == "paused"

    button(session.row("first"), "Fork from it").click()
    submit(page, "Create fork", name="try", count="2")
    session.panel.get_by_label("Compare try-1").check()
    expect(page).to_have_url(re.compile("pick="))
    session.panel.get_by_label("Compare try-2").check()
    expect(plot.locator("text.fork")).to_have_text("2 forks")
    session.panel.get_by_role("link", name="Compare the two").click()
    expect(page).to_have_url(re.compile(r"compare\?with="))
    page.goto("about:blank")
    for fork in team.get(f"/sessions/{session_id}/forks").json()["results"][1:]:
        team.delete(f"/sessions/{fork['id']}")


def test_a_week_of_snapshots_is_zoomed_to_one_by_keys_and_fingers(portal, team, page):
    made = team.post("/sessions", json={"snapshot_interval": 0}).json()["id"]
    team.post(f"/sessions/{made}/pause")
    subprocess.run(
        [sys.executable, "manage.py", "shell", "-c", FILL.format(made)],
        env=child_environment({"SPACE_DATA_DIR": str(portal.data_dir)}),
        cwd=Path(__file__).parents[2],
        check=True,
    )
    page.goto(f"{portal.url}/app/sessions/{made}")
    timeline = page.locator("#timeline")
    plot = timeline.get_by_role("application")
    expect(timeline).to_contain_text("10,080 commands")
    expect(plot.locator("circle.named")).to_have_count(20)
    assert plot.locator("svg *").count() < 2000

    # The oldest failure is in no reply yet: it is only a count in a bucket.
    plot.press("f")
    expect(timeline.locator("[aria-live]")).to_contain_text("make step-50. Exit 1")
    # Far enough for the label to have room, wherever the marks fall at this time of day.
    for _ in range(13):
        plot.press("+")
    expect(plot.locator("text.command-text.failed")).to_contain_text("Exit 1: make")

    x, y = centre(plot)
    fingers = page.context.new_cdp_session(page)
    before, dots = timeline.locator("#timeline-summary").text_content(), plot.locator("circle.snapshot")
    seen = dots.count()
    for kind, spread in (("touchStart", [-200, 200]), ("touchMove", [-20, 20]), ("touchEnd", [])):
        points = [{"x": x + offset, "y": y, "id": int(offset > 0)} for offset in spread]
        fingers.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
    expect(timeline.locator("#timeline-summary")).not_to_have_text(before)
    expect(dots.nth(seen)).to_be_attached()
    page.goto("about:blank")
    team.delete(f"/sessions/{made}")
