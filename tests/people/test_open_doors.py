"""What someone has open ends when their standing does."""

from contextlib import suppress

import httpx
import pytest
from websockets.exceptions import ConnectionClosed

from tests.ports.driving import SERVER, Visitor, bearer, read_until, serve
from tests.sandboxes.driving import Box, events_in, ok
from tests.support.people import Person


@pytest.fixture(scope="module")
def site(portal):
    box = Box.create(portal, portal.new_tenant())
    serve(box, SERVER)
    yield box
    box.delete()


@pytest.mark.parametrize("how", ["removed", "key revoked"])
def test_terminals_streams_and_previews_close(portal, site, how):
    person = Person(portal, site.api.tenant_id, "member")
    theirs = Box(portal, site.details, person.api)
    with (
        theirs.terminal() as terminal,
        theirs.streamed("echo started; sleep 999") as stream,
        Visitor(theirs, headers=bearer(person.key)).send_head("GET /hold") as preview,
    ):
        terminal.bash("open")
        events = events_in(stream)
        next(events)
        read_until(preview, b"first")
        ok(
            site.api.delete(f"/members/{person.id}")
            if how == "removed"
            else person.api.delete("/api-keys/current"),
            204,
        )
        with pytest.raises(ConnectionClosed, match="4401"):
            while True:
                terminal.take()
        with pytest.raises(httpx.TransportError):
            list(events)
        with suppress(ConnectionResetError):
            while preview.recv(65536):  # It times out if it stays open.
                pass


def test_signing_out_closes_a_browsers_terminal(portal, site):
    person = Person(portal, site.api.tenant_id, "member")
    with site.terminal(headers={"Cookie": person.cookie_header, "Origin": portal.url}) as terminal:
        terminal.bash("open")
        ok(person.browser.post("/api/v1/account/sign-out"), 204)
        assert terminal.told("error")["code"] == "unauthenticated"
