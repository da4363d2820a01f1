"""Reviewing changes and working on files, with hostile names and contents."""

import base64
import subprocess

from playwright.sync_api import expect

from tests.browser.driving import button
from tests.browser.inspecting import faults, faults_in_every_look

PIXEL = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
)
EVIL = "<img src=x onerror=console.error(1)>"
CODE = "".join(
    f'@step\ndef step_{number}():\n    return len("{EVIL}") + {number}  # old\n' for number in range(9)
)


def drop(page, *paths):
    """As from a file manager, which a page can't fake for a folder."""
    box = page.locator("#panel").bounding_box()
    data = {"items": [], "files": [str(path) for path in paths], "dragOperationsMask": 1}
    debugger = page.context.new_cdp_session(page)
    for kind in ("dragEnter", "dragOver", "drop"):
        debugger.send(
            "Input.dispatchDragEvent", {"type": kind, "x": box["x"] + 99, "y": box["y"] + 99, "data": data}
        )


def test_files_are_dropped_previewed_edited_compared_and_patched(
    session, page, team, shell, complaints, tmp_path
):
    project, panel, dialog = tmp_path / "app", session.panel, page.get_by_role("dialog")
    (project / "empty").mkdir(parents=True)
    for name, data in {
        f"{EVIL}.py": CODE.encode(),
        "pixel.png": PIXEL,
        "prices.csv": f'name;price\r\n"Café\r\n{EVIL}";1,50\r\n'.encode("utf-16"),
        "read.md": f"# Title\n{EVIL} [x](javascript:1) ![](https://example.com) ![](pixel.png)".encode(),
        "run.svg": b'<svg xmlns="http://www.w3.org/2000/svg" onload="console.error(2)"/>',
    }.items():
        (project / name).write_bytes(data)
    expect(button(panel, "Upload")).to_be_visible()
    drop(page, project)
    expect(page.locator("#toasts")).to_contain_text("Uploaded 6 files.")
    shell("test -d app/empty && touch app/pyproject.toml")
    team.post(f"/sessions/{session.id}/snapshots", json={"name": "dropped", "memory": False})

    def view(name):
        panel.get_by_role("link", name="app", exact=True).click()
        panel.get_by_role("link", name=name, exact=True).click()

    view("read.md")
    expect(panel.locator(".document")).to_contain_text(EVIL)
    expect(panel.locator("img")).to_have_js_property("naturalWidth", 1)
    view("run.svg")
    expect(panel.locator(".line")).to_contain_text("onload")
    view("prices.csv")
    expect(panel.locator("td")).to_have_text([f"Café\n{EVIL}", "1,50"])

    def edit(old, new):
        button(panel, "Edit").click()
        field = dialog.get_by_label("Text")
        field.fill(field.input_value().replace(old, new))

    edit("1,50", "2 €")
    assert faults(page) == []
    page.keyboard.press("Control+s")
    expect(panel.locator("td").last).to_have_text("2 €")
    saved = team.get(f"/sessions/{session.id}/files", params={"path": "app/prices.csv"}).content
    assert saved == f'name;price\r\n"Café\r\n{EVIL}";2 €\r\n'.encode("utf-16")

    view(f"{EVIL}.py")
    edit("old", "mine")
    with complaints.refusal(404):  # The file behind the dialog goes away.
        shell(
            "cd app; sed -i '3s/len/max/; 3s/old/new/' *.py; mv *.py $'new\\n\\xff'.py; echo >> pixel.png;"
            "mkdir node_modules; touch node_modules/{1..70}"
        )
        with complaints.refusal(409):
            button(dialog, "Save").click()
            expect(dialog.get_by_role("alert")).to_contain_text("Nothing was saved")
        page.once("dialog", lambda question: question.dismiss())
        page.keyboard.press("Escape")
        assert "mine" in dialog.get_by_label("Text").input_value()
        page.once("dialog", lambda question: question.accept())
        button(dialog, "Cancel").click()
        session.open("Changes")
        panel.get_by_role("link", name="Side by side").click()
        tree = page.get_by_role("navigation", name="Changed files")
        expect(tree.locator(".letter")).to_have_text(["R", "M", "M"])

    renamed = page.locator(".change", has_text=r"new\n\xff.py")
    expect(renamed.locator("mark")).to_have_text(["len", "old", "max", "new"])
    expect(renamed.locator(".s-keyword").first).to_have_text("def")
    expect(page.locator(".made-by")).to_contain_text("sed -i")
    for image in ("The image before", "The image after"):
        expect(page.get_by_alt_text(image)).to_have_js_property("naturalWidth", 1)
    assert faults_in_every_look(page) == []
    button(renamed, "More context").click()
    expect(renamed).to_contain_text("step_8")

    button(page, "Patch").click()
    expect(dialog.get_by_label("Project folder")).to_have_value("/home/user/app")
    with page.expect_download() as started:
        button(dialog, "Download").click()
    subprocess.run(["git", "apply", started.value.path()], cwd=project, check=True)
    assert (project / "prices.csv").read_bytes() == saved
    assert "max(" in (project / "new\n\udcff.py").read_text()

    tree.get_by_text("Dependencies").click()
    tree.get_by_role("link", name="/home/user/app/node_modules 70").click()
    expect(tree).to_contain_text("70 files")
    expect(page.get_by_text("An empty file.").first).to_be_visible()
    assert page.locator(".change > .pending").count() > 40
    with page.expect_navigation():
        page.get_by_role("link", name="Show all changes").click()

    page.locator("#pick-to").click()
    dialog.get_by_label("No later than").fill("2001-01-01T00:00")
    expect(dialog).to_contain_text("Nothing matches")
    dialog.get_by_label("No later than").fill("")
    dialog.get_by_label("Name").fill("drop")
    expect(dialog.get_by_role("link")).to_have_count(1)
    assert faults(page) == []
    dialog.get_by_role("link", name="dropped").click()
    expect(page.get_by_role("heading", name="No changes")).to_be_visible()
