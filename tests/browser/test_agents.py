"""The code console, templates and webhooks, as a person uses them."""

from playwright.sync_api import expect

from tests.browser.driving import SessionPage, button, submit
from tests.browser.inspecting import faults_in_every_look
from tests.support.mocks import Mock

PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="


def test_the_console_shows_results_and_keeps_a_sandboxs_html_apart(page, session, complaints):
    def run(language, code):
        page.get_by_label("Language").select_option(language)
        page.get_by_role("textbox", name="Code").fill(code)
        page.keyboard.press("Shift+Enter")
        expect(page.locator(".cell .spinner")).to_have_count(0)
        return page.locator(".cell").last

    session.open("Code")
    expect(run("sql", "SELECT '<b>text</b>' AS said").get_by_role("cell")).to_have_text("<b>text</b>")
    cell = run("python", f"display({{'image/png': '{PIXEL}'}}, raw=True); open('made', 'w'); 1 / 0")
    expect(cell.get_by_role("img")).to_have_js_property("naturalWidth", 1)
    expect(cell).to_contain_text("ZeroDivisionError: division by zero")
    expect(cell).to_contain_text("added /home/user/made")
    assert faults_in_every_look(page) == []
    with Mock(tls=False) as outside, complaints.excusing("CSP|Content Security Policy"):
        ran = "document.body.append(`script ran`)"
        html = f'<b>bold</b><img src="http://127.0.0.1:{outside.port}" onerror="{ran}"><script>{ran}</script>'
        frame = run("javascript", f"display('{html}', 'text/html')").frame_locator("iframe")
        expect(frame.locator("img")).to_have_js_property("complete", True)
        expect(frame.locator("body")).to_have_text("bold")
        assert frame.locator("body").evaluate("origin") == "null"
        session.open("Files")
    assert outside.connections == 0


def test_a_template_from_its_form_to_a_session(portal, team, page):
    page.goto(f"{portal.url}/app/templates")
    button(page, "New template").first.click()
    submit(page, "Build", name="mine", commands="echo built > mark\necho done-$((1 + 1))")
    expect(page.locator("main")).to_contain_text("done-2")
    expect(page.locator("#use")).to_be_visible()
    assert faults_in_every_look(page) == []
    page.locator("#use").click()
    button(page, "Create session").click()
    session = SessionPage(page).at_prompt()
    session.run("cat mark", "built")
    address = f"/sessions/{session.id}"
    page.goto("about:blank")
    team.delete(address)


def test_a_webhook_from_its_form_to_a_redelivery(portal, page):
    with Mock() as receiver:
        page.goto(f"{portal.url}/app/webhooks")
        button(page, "New webhook").first.click()
        page.get_by_label("URL").fill(receiver.url)
        button(page, "Create webhook").click()
        expect(page.get_by_role("dialog")).to_contain_text("whsec_")
        button(page, "Done").click()
        page.get_by_role("link", name=receiver.host).click()
        button(page, "Send a test").click()
        button(page, "Redeliver").click()
        expect(page.get_by_text("Delivered", exact=True)).to_have_count(2)
        assert faults_in_every_look(page) == []
    assert len(receiver.seen) == 2
