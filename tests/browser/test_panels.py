import io
import re
import zipfile
from datetime import datetime
from zoneinfo import ZoneInfo

from playwright.sync_api import expect

from tests.browser.driving import button, submit


def download(page, link):
    with page.expect_download() as started:
        link.click()
    return started.value.path().read_bytes()


def test_files_can_be_made_uploaded_viewed_renamed_downloaded_and_deleted(session, page, shell):
    button(session.panel, "New folder").click()
    submit(page, "Create folder", name="my docs")
    session.panel.get_by_role("link", name="my docs", exact=True).click()
    expect(session.panel).to_contain_text("This folder is empty")

    def upload(content):
        with page.expect_file_chooser() as chooser:
            button(session.panel, "Upload").click()
        chooser.value.set_files({"name": "a&b #1.txt", "mimeType": "text/plain", "buffer": content})

    upload(b"old\n")
    expect(session.row("a&b #1.txt")).to_contain_text("4 bytes")
    with page.expect_event("dialog") as question:
        upload(b"caf\xc3\xa9\nline two\n")
    assert "Replace it?" in question.value.message
    question.value.accept()
    expect(session.row("a&b #1.txt")).to_contain_text("15 bytes")

    button(session.panel, "Rename a&b #1.txt").click()
    submit(page, "Rename", name="menu.txt")
    archive = download(page, session.panel.get_by_title("Download this folder as a zip"))
    assert any(name.endswith("menu.txt") for name in zipfile.ZipFile(io.BytesIO(archive)).namelist())
    session.panel.get_by_role("link", name="menu.txt", exact=True).click()
    expect(session.panel.locator(".line")).to_have_text(["café", "line two"])
    page.reload()
    assert download(page, session.panel.get_by_role("link", name="Download")) == b"caf\xc3\xa9\nline two\n"

    session.open("Files")
    button(session.panel, "Delete my docs").click()
    submit(page, "Delete")
    expect(session.row("my docs")).to_have_count(0)
    assert shell("ls") == ""


def test_a_hostile_name_stays_text_and_still_names_its_file(session, page, shell):
    shell(r"""printf '<script>alert(1)</script>' > $'<img src=x onerror=alert(1)>\n\xff\xe2\x80\xae'""")
    shown = r"<img src=x onerror=alert(1)>\n\xff\u202e"
    session.open("Changes")
    expect(session.panel.locator("summary", has_text=shown)).to_be_visible()
    session.open("Files")
    assert download(page, session.panel.get_by_title(f"Download {shown}")) == b"<script>alert(1)</script>"
    session.row(shown).get_by_role("link").first.click()
    expect(session.panel.locator(".line")).to_have_text("<script>alert(1)</script>")
    expect(session.panel.locator("img, script")).to_have_count(0)
    session.open("Files")
    button(session.panel, f"Rename {shown}").click()
    submit(page, "Rename", name="tame")
    assert shell("ls") == "tame\n"


def test_changes_between_chosen_points_and_the_files_of_a_snapshot(session, page, shell, team):
    shell("seq 20 > list.txt")
    session.snapshot("one")
    shell("sed -i s/^10$/ten/ list.txt")
    session.snapshot("two")
    session.open("Changes")
    expect(session.panel).to_contain_text("No changes")
    session.type("echo typed > new.txt")
    expect(session.panel.locator("summary", has_text="new.txt")).to_contain_text("Added")

    _, one = team.get(f"/sessions/{session.id}/snapshots?named=true").json()["results"]
    session.panel.locator("#pick-from").click()
    page.get_by_role("dialog").get_by_role("link", name=re.compile("^one")).click()
    expect(session.panel.locator("summary", has_text="list.txt")).to_contain_text("Modified")
    session.panel.locator("#pick-to").click()
    page.get_by_role("dialog").get_by_role("link", name=re.compile("^two")).click()
    expect(session.panel.locator("summary .wrap", has_text=".txt")).to_have_count(1)
    page.reload()
    expect(session.panel.locator("tr.removed td")).to_have_text(["10", "", "-", "10"])
    expect(session.panel.locator("tr.added td")).to_have_text(["", "10", "+", "ten"])
    button(session.panel, "Patch").click()
    patch = download(page, button(page.get_by_role("dialog"), "Download"))
    assert b"-10\n+ten\n" in patch and b"new.txt" not in patch

    session.open("Snapshots")
    session.panel.get_by_role("link", name="All", exact=True).click()
    expect(session.panel.locator("li.current")).to_have_count(1)  # The one after the typed command.
    session.panel.get_by_role("link", name="Landmarks").click()
    expect(session.panel.locator("li.current")).to_have_count(0)
    in_tokyo = datetime.fromisoformat(one["created_at"]).astimezone(ZoneInfo("Asia/Tokyo"))
    assert f"{in_tokyo:%H:%M:%S}" in session.row("one").locator("time").get_attribute("title")
    session.row("one").get_by_title("Browse its files").click()
    session.panel.get_by_role("link", name="list.txt", exact=True).click()
    expect(session.panel.locator(".line").nth(9)).to_have_text("10")

    session.open("Snapshots")
    button(session.row("one"), "Fork from it").click()
    submit(page, "Create fork", name="from one")
    expect(page.get_by_role("heading", name="from one")).to_be_visible()
    assert shell("ls; sed -n 10p list.txt") == "list.txt\n10\n"


def test_a_background_command_can_be_run_read_and_stopped(session, page, shell):
    session.open("Commands")
    button(session.panel, "Run in background").click()
    submit(page, "Run", command="echo '<b>'$((6*7)); echo oops >&2; sleep 999")
    session.row("sleep 999").get_by_role("link").click()
    expect(session.panel.locator("pre")).to_have_text(["<b>42\n", "oops\n"])
    button(session.panel, "Stop").click()
    expect(session.panel.locator(".toolbar .badge")).to_contain_text("Exit")
    assert shell("pgrep -x sleep || echo none") == "none\n"


def test_the_limit_that_struck_is_named_until_it_is_dismissed(session, page, team):
    team.patch(f"/sessions/{session.id}", json={"limits": {"run_seconds": 1}})
    notice = session.header.locator(".notice", has_text="The time limit struck")
    button(notice, "Dismiss").click()
    page.reload()
    session.open("Details")
    expect(session.row("Time limit").first).to_contain_text("Watched")
    expect(notice).to_have_count(1)
    expect(notice).to_be_hidden()


def test_a_panel_that_fails_says_why_and_no_view_overflows_a_phone(session, page, shell, complaints):
    shell(f"seq -s- 300 > {'long' * 50}")
    session.snapshot("wide" * 25)
    shell("rm long*")
    page.set_viewport_size({"width": 360, "height": 700})
    for tab in ("Changes", "Snapshots", "Commands", "Details", "Files"):
        session.open(tab)
        assert page.evaluate("document.documentElement.scrollWidth") == 360, tab
        assert session.panel.evaluate("(panel) => panel.scrollWidth <= panel.clientWidth"), tab
    with complaints.refusal(404):
        page.goto(f"{page.url}?path=/nowhere")
        expect(session.panel.get_by_role("alert")).to_contain_text("/nowhere")
        session.panel.get_by_role("link", name="Start over").click()
        expect(session.row(".bashrc")).to_be_visible()
