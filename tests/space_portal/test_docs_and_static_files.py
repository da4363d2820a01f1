import os
import shutil
from pathlib import Path

import pytest
from django.contrib.staticfiles import finders
from django.templatetags.static import static
from drf_spectacular.validation import validate_schema
from playwright.sync_api import sync_playwright

from space_portal import static_files
from tests.support import need

SCRIPT = "/static/drf_spectacular_sidecar/swagger-ui-dist/swagger-ui-bundle.js"


def test_the_openapi_document_is_valid_and_public(portal):
    schema = portal.client().get("/openapi.json").json()
    validate_schema(schema)
    operation = schema["paths"]["/api/v1/api-keys"]["get"]
    assert operation["security"] == [{"apiKey": []}]
    assert set(operation["responses"]) == {"200", "default"}


def test_the_docs_page_works_offline_under_its_policy(portal):
    need(shutil.which("chromium"), "Chromium isn't installed")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        urls, errors = [], []
        page.on("request", lambda request: urls.append(request.url))
        page.on("console", lambda message: message.type == "error" and errors.append(message.text))
        reply = page.goto(f"{portal.url}/api/v1/docs")
        page.locator(".opblock-summary-path").first.wait_for()
        assert "script-src 'self';" in reply.headers["content-security-policy"]
    assert not errors
    assert all(url.startswith((portal.url, "data:")) for url in urls)


def test_a_static_file_is_compressed_and_not_sent_twice(client):
    first = client.get(SCRIPT, headers={"Accept-Encoding": "gzip"})
    assert (first["Content-Type"], first["Content-Encoding"]) == ("text/javascript", "gzip")
    assert client.get(SCRIPT, headers={"If-None-Match": first["ETag"]}).status_code == 304


def test_only_a_file_of_this_edition_may_be_kept_without_asking(client):
    address = static("js/app.js")
    edition = address.split("/")[2]
    replies = [
        client.get(address.replace(f"{edition}/", each)) for each in (f"{edition}/", "0" * 12 + "/", "")
    ]
    assert [each["Cache-Control"].split()[-1] for each in replies] == ["immutable", "no-cache", "no-cache"]
    assert {each.content for each in replies} == {Path(finders.find("js/app.js")).read_bytes()}


def test_any_changed_file_makes_a_new_edition_and_is_not_kept_as_the_old(client, settings, tmp_path, request):
    settings.STATICFILES_DIRS = [*settings.STATICFILES_DIRS, tmp_path]
    request.addfinalizer(static_files._edition.cache_clear)
    addresses = []
    for number, text in enumerate(("one", "two", "one")):
        (tmp_path / "imported.js").write_text(text)
        os.utime(tmp_path / "imported.js", (number, number))
        assert client.get(static("imported.js"))["Cache-Control"] == "no-cache"
        static_files._edition.cache_clear()
        assert "immutable" in client.get(static("imported.js"))["Cache-Control"]
        addresses.append(static("js/app.js"))
    assert addresses[0] == addresses[2] != addresses[1]


def test_a_reply_that_sets_a_cookie_is_never_kept(client, settings):
    client.cookies[settings.CSRF_COOKIE_NAME] = "malformed"
    reply = client.get(static("js/app.js"))
    assert reply.cookies and reply["Cache-Control"] == "no-store"


@pytest.mark.parametrize("name", ["../manage.py", "%2e%2e/manage.py", "/etc/passwd", "js", "a%00", "a" * 300])
def test_nothing_else_is_served_as_static(client, name):
    assert client.get(f"/static/{name}").status_code == 404
    assert client.get(static("") + name).status_code == 404


def test_a_browser_gets_its_error_as_a_page(client):
    reply = client.get("/app/nothing", headers={"Accept": "text/html"})
    assert reply.status_code == 404 and "<html" in reply.text and "No such page." in reply.text
    assert "default-src 'none'" in reply["Content-Security-Policy"]
