"""Credentials, hosts and previews, as a person sets them up."""

import io
import tarfile

from playwright.sync_api import expect

from tests.browser.driving import SessionPage, button, submit
from tests.browser.inspecting import faults_in_every_look
from tests.support import eventually
from tests.support.mocks import Mock
from tests.support.oidc import Provider
from tests.support.tools import npm_tool


def fill(page, **fields):
    for name, value in fields.items():
        page.locator(f"[name={name}]").fill(value)


def test_a_credential_from_its_form_to_its_revocation(portal, team, page):
    with Mock(lambda seen: (200, {}, f"got {seen.headers['Authorization']}\n".encode())) as api:
        page.goto(f"{portal.url}/app/credentials")
        page.get_by_role("link", name="New credential").first.click()
        page.get_by_role("link", name="Bearer token").click()
        fill(page, name="billing", env="TOKEN", hosts=f"{api.url}/v1", secret="first-secret")
        button(page, "Save credential").click()
        button(page, "Test").click()
        expect(page.get_by_role("dialog")).to_contain_text("accepted the request")
        detail = page.url

        page.goto(f"{portal.url}/app/sessions")
        button(page, "With settings…").first.click()
        page.get_by_label("billing").check()
        button(page, "Create session").click()
        session, call = (
            SessionPage(page).at_prompt(),
            f'clear; curl -H "Authorization: Bearer $TOKEN" {api.url}',
        )
        session.run(call, "got Bearer ************")
        session.open("Network")
        expect(session.row(api.place)).to_contain_text("billing")

        other = page.context.new_page()
        other.goto(detail)
        button(other, "Rotate").click()
        submit(other, "Replace secret", secret="next")
        session.run(call + " | rev", "**** reraeB")
        assert [each.headers["Authorization"] for each in api.seen[1:]] == [
            "Bearer first-secret",
            "Bearer next",
        ]
        other.locator("#revoke").click()
        other.get_by_role("dialog").get_by_role("button", name="Revoke").click()
        other.wait_for_url("**/app/credentials")
        session.run(call, "is not allowed")
        page.goto("about:blank")
        team.delete(f"/sessions/{team.get('/sessions').json()['results'][0]['id']}")


def test_connect_signs_in_at_the_provider(portal, page):
    with Provider() as provider:
        page.goto(f"{portal.url}/app/credentials/new?kind=oauth2")
        client = provider.add_client(page.locator(".snippet code").inner_text())
        fill(
            page, name="drive", env="DRIVE", hosts="drive.mock.test", issuer=provider.issuer, scopes="openid"
        )
        fill(page, client_id=client.id, secret=client.secret)
        button(page, "Save credential").click()
        button(page, "Connect").click()
        page.get_by_role("link", name="user").click()
        expect(page.locator("main")).to_contain_text("Connected.")
        assert "code=" not in page.url and provider.issued[0]["access_token"] not in page.content()


def test_a_refused_host_is_allowed_from_the_log_and_an_agent_can_ask(session):
    page = session.page
    with Mock(lambda seen: (200, {}, b"welcome\n")) as docs, Mock(name="wiki") as wiki:
        session.run(f"curl {docs.url}/guide", "is not allowed")
        session.open("Network")
        button(session.row(docs.place), "Allow this host").click()
        submit(page, "Allow")
        session.run(f"curl {docs.url}/guide", "welcome")
        expect(session.row("Refused")).to_contain_text("Allowed now")

        session.type(
            f"clear; space-ask host {wiki.place} --reason '<b>Please</b>' --wait && curl {wiki.url}/asked"
        )
        button(session.header, "Review").click()
        expect(page.get_by_role("dialog")).to_contain_text("<b>Please</b>")
        assert faults_in_every_look(page) == []
        submit(page, "Approve")
        assert eventually(lambda: wiki.seen)[0].target == "/asked"


def test_a_vite_dev_server_reloads_hot_in_a_preview_that_can_be_shared(team, session, shell, browser):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        archive.add(npm_tool("vite@5.4.21") / "node_modules", "node_modules")
    team.put(
        f"/sessions/{session.id}/files/archive?path=/tmp/app", content=packed.getvalue()
    ).raise_for_status()
    shell("""cd /tmp/app
        echo '<link rel=icon href=data:,><h1></h1><script type=module src=/main.js></script>' >index.html
        echo 'document.querySelector("h1").textContent = "first"; import.meta.hot.accept()' >main.js""")
    session.type("cd /tmp/app; node_modules/.bin/vite")
    session.open("Ports")
    with session.page.context.expect_page() as opened:
        session.page.get_by_role("link", name="Open port 5173").click()
    preview = opened.value
    expect(preview.locator("h1")).to_have_text("first")
    assert preview.url.startswith("http://5173-") and preview.evaluate("window.kept = document.cookie") == ""
    shell("sed -i s/first/second/ /tmp/app/main.js")
    expect(preview.locator("h1")).to_have_text("second")
    assert preview.evaluate("window.kept") == ""  # So the page itself was not loaded again.
    address = preview.url
    preview.close()

    button(session.page, "Share port 5173").click()
    button(session.page, "Create link").click()
    link = session.page.locator("#secret").inner_text()
    with browser.new_context() as outsider:
        guest = outsider.new_page()
        guest.goto(address)
        expect(guest.get_by_label("Password")).to_be_visible()
        guest.goto(link)
        expect(guest.locator("h1")).to_have_text("second")
