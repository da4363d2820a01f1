"""The steps that a person takes in the browser."""

import re
import secrets
from contextlib import contextmanager

from playwright.sync_api import expect

PASSWORD = "a long enough phrase"
PATIENCE_MS = 60_000

_REPORT_VIOLATIONS = """
addEventListener("securitypolicyviolation", (e) => console.error(`CSP: ${e.violatedDirective} ${e.sample}`));
"""


class Complaints:
    """Every console error, uncaught exception and CSP violation of a browser context."""

    def __init__(self, context):
        self.found = []
        self._excused = []
        context.add_init_script(_REPORT_VIOLATIONS)
        context.on("console", lambda message: message.type == "error" and self._add(message.text))
        context.on("weberror", lambda error: self._add(str(error.error)))

    def _add(self, text):
        if not any(re.search(pattern, text) for pattern in self._excused):
            self.found.append(text)

    @contextmanager
    def excusing(self, pattern):
        """The browser itself logs each refused or failed request, even one that the page handles."""
        self._excused.append(pattern)
        yield
        self._excused.remove(pattern)

    def refusal(self, status):
        return self.excusing(f"the server responded with a status of {status}")

    def outage(self):
        return self.excusing(
            r"net::ERR_|WebSocket connection to|status of 503|^htmx:(sendError|afterRequest)"
        )


def button(scope, name):
    getattr(scope, "page", scope).wait_for_load_state()  # Buttons do nothing until the scripts have come.
    return scope.get_by_role("button", name=name, exact=True)


def set_password(page, link):
    """Returns the email address that it chose."""
    email = f"{secrets.token_hex(4)}@example.com"
    page.goto(link)
    page.get_by_label("Email").fill(email)
    page.get_by_label("Password").fill(PASSWORD)
    button(page, "Set password and continue").click()
    expect(page.get_by_role("navigation", name="Main")).to_be_visible()
    return email


def submit(page, label, **fields):
    """Fills in the dialog that is opening, and waits until its action is done."""
    dialog = page.get_by_role("dialog")
    for name, value in fields.items():
        dialog.locator(f"[name={name}]").fill(value)
    button(dialog, label).click()
    expect(dialog).to_be_hidden()


class SessionPage:
    def __init__(self, page):
        self.page = page
        self.screen = page.locator(".terminal-screen:not([hidden]) .xterm-rows")
        self.terminal_status = page.locator(".terminal-status")
        self.panel = page.locator("#panel")
        self.header = page.locator("#status")

    @property
    def id(self):
        return re.search(r"/sessions/([0-9a-f-]{36})", self.page.url)[1]

    def attached(self):
        expect(self.page.locator("#terminals")).to_have_attribute("data-attached", "true")
        return self

    def at_prompt(self):
        self.attached()
        expect(self.screen).to_contain_text(re.compile(r"[$#]\s*$"))
        return self

    def type(self, line):
        self.page.locator(".terminal-screen:not([hidden]) textarea").focus()
        self.page.keyboard.type(line + "\n")

    def shows(self, text):
        expect(self.screen).to_contain_text(text)

    def run(self, line, expected):
        """`expected` must not be in `line`, or the echo of the keys would do."""
        assert expected not in line
        self.type(line)
        self.shows(expected)

    def open(self, tab):
        link = self.page.locator(".side-tabs").get_by_role("link", name=tab)
        link.click()
        expect(link).to_have_attribute("aria-current", "page")

    def has_state(self, state):
        expect(self.header.locator(".badge.state")).to_have_text(state)

    def snapshot(self, name):
        button(self.header, "Snapshot").click()
        submit(self.page, "Take snapshot", name=name)

    def row(self, text):
        return self.panel.get_by_role("listitem").filter(has_text=text)
