"""Previews, as programs and as a browser's requests meet them."""

import hashlib
import os
import time
from contextlib import ExitStack, suppress
from urllib.parse import quote

import httpx
import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus

from ports.limits import MAX_PREVIEW_CONNECTIONS
from tests.ports.driving import NAVIGATION, Visitor, audited, bearer, read_until, sign_in
from tests.sandboxes.driving import ok, refused, set_role, sql
from tests.support import eventually


@pytest.fixture
def program(team, site):
    return Visitor(site, 8000, bearer(team.api_key))


def share(site, **fields):
    return ok(site.post("/share-links", **{"port": 8000, **fields}), 201)


def hand_over(site, browser, path="/"):
    """The preview's address for a ticket, as the portal gives it to a member."""
    return httpx.URL(
        browser.get(f"/app{site.url}/ports/8000/open", params={"path": path}).headers["location"]
    )


def is_cut(connection):
    with suppress(ConnectionResetError):
        assert b"0\r\n\r\n" not in connection.makefile("rb").read()
    return True


def test_requests_pass_unchanged_but_for_what_is_the_portals(portal, team, site, program):
    assert program.origin == f"http://8000-{site.id}.localhost:{portal.port}"
    data, target = os.urandom(5 * 2**20), "/a%2Fb//%E9;x?q=%20+&&"
    for body in (data, iter([data[:10], data[10:]])):
        seen = ok(program.ask(target, "PUT", content=body), 200)
        assert program.ask(target).json()["target"] == target
        assert hashlib.sha256(data).hexdigest().encode() in seen

    sent = {
        "Space-Authorization": f"Bearer {team.api_key}",
        "Authorization": "Bearer the-apps-own",
        "X-API-Key": team.api_key,
        "Cookie": "a=1; space_preview=x; b=2",
        "X-Forwarded-Host": "elsewhere",
    }
    reply = program.ask(headers=sent)
    seen = reply.json()["headers"]
    assert (seen["authorization"], seen["cookie"], seen["host"]) == (
        sent["Authorization"],
        "a=1; b=2",
        program.host,
    )
    assert team.api_key not in reply.text + program.ask().text and "elsewhere" not in reply.text
    assert audited(site, "preview.opened") == ['key {"port": 8000}']


def test_no_route_of_the_portal_is_served_at_a_previews_origin(portal, site, program):
    for path in ("/healthz", "/api/v1/sessions", "/app/sign-in", "/static/css/base.css"):
        assert program.ask(path).json()["target"] == path
        refused(Visitor(site).ask(path), 401)
        refused(program.ask(path, headers={"Host": "0-x.localhost"}), 404)
    refused(Visitor(site, 8000, bearer(portal.api_key)).ask(), 404)
    refused(program.ask("/.space-preview/other"), 404)
    refused(program.ask("/worker.js", headers={"Service-Worker": "script"}), 403, "service_worker")
    with program.send_head(f"GET {portal.url}/healthz") as connection:
        read_until(connection, b"A preview is no proxy")


def test_a_reply_reaches_no_further_than_its_own_origin(program):
    theirs = [
        ("Set-Cookie", "a=1; DOMAIN = localhost; Path=/"),
        ("Set-Cookie", "space_preview=planted"),
        ("Set-Cookie", "=space_preview=planted"),
        ("Location", "http://localhost:8000/next?x"),
        ("Cache-Control", "public, s-maxage=9, max-age=5"),
        ("Clear-Site-Data", '"cookies"'),
        ("X-Accel-Redirect", "/app/"),
        ("X-Other", "kept"),
    ]
    got = program.ask("/headers", params=theirs).headers
    assert got.get_list("set-cookie") == ["a=1; Path=/"]
    assert (got["location"], got["cache-control"]) == (f"{program.origin}/next?x", "private, max-age=5")
    assert got["x-other"] == "kept" and not {"clear-site-data", "x-accel-redirect"} & set(got)


def test_bad_replies_are_bounded_and_named(portal, team, site, program):
    def raw(reply):
        return program.ask(f"/raw?{quote(reply)}")

    for bad in ("", "SSH-2.0\r\n\r\n", "HTTP/1.1 101 X\r\n\r\n", "HTTP/1.1 103 X\r\n\r\n" * 20):
        refused(raw(bad), 502, "bad_reply")
    refused(program.ask("/huge-head"), 502, "bad_reply")
    with pytest.raises(httpx.TransportError):
        raw("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nab\r\n")
    both = "HTTP/1.1 200 OK\r\nContent-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nab\r\n0\r\n\r\n"
    assert raw("HTTP/1.1 103 X\r\n\r\n" + both).text == "ab"
    assert raw("HTTP/1.1 304 X\r\nContent-Length: 5\r\n\r\n").status_code == 304
    assert raw("HTTP/1.0 799 X\r\n\r\nold").text == "old"
    page = Visitor(site, 9, bearer(team.api_key)).ask(headers=NAVIGATION)
    assert page.status_code == 502 and "Nothing listens on port 9." in page.text
    assert "Failed while serving" not in portal.log


def test_bodies_stream_both_ways_and_a_slow_reader_slows_the_server(site, program):
    with program.send_head("POST /duplex", "Transfer-Encoding: chunked") as connection:
        for word in (b"one", b"two"):
            connection.sendall(b"3\r\n%s\r\n" % word)
            read_until(connection, word.upper())
    with program.send_head("GET /flood", "Connection: close") as connection:
        read_until(connection, b"200 OK")
        counts = site.sh("sleep 1; cat /tmp/flooded").split()
        assert len(counts) < 48
        assert len(connection.makefile("rb").read()) > 63 * 2**20


def test_websockets_pass_as_they_are(program):
    with program.websocket(subprotocols=["chat"]) as socket:
        assert socket.subprotocol == "chat"
        for message in ("", "text", os.urandom(3 * 2**20)):
            socket.send(message)
            assert socket.recv(60) == message
        socket.close(4321, "done")
    assert (socket.close_code, socket.close_reason) == (4321, "done")


@pytest.mark.slow
def test_more_requests_than_connections_wait_and_lock_nobody_out(site, program):
    with ExitStack() as stack:
        held = []
        for _ in range(MAX_PREVIEW_CONNECTIONS):
            held.append(stack.enter_context(program.send_head("GET /hold")))
        for connection in held:
            read_until(connection, b"first")
        waiting = [stack.enter_context(program.send_head("GET /")) for _ in range(80)]
        assert site.sh("echo free") == "free\n"
        for connection in held:
            connection.close()
        for connection in waiting:
            read_until(connection, b"200 OK")


def test_a_member_is_handed_over_once_and_the_cookie_serves_only_its_own_pages(portal, team, site):
    stranger, browser = Visitor(site), sign_in(portal, team)
    door = stranger.ask("/deep?x=1", headers=NAVIGATION).headers["location"]
    assert "/sign-in" in httpx.get(door, trust_env=False).headers["location"]
    ticket = httpx.URL(browser.get(door).headers["location"])
    refused(Visitor(site, 7000).ask(ticket.raw_path.decode()), 401)
    refused(stranger.ask(headers={"Cookie": f"space_preview={ticket.params['ticket']}"}), 401)
    entered = stranger.ask(ticket.raw_path.decode())
    assert entered.headers["location"] == "/deep?x=1" and "HttpOnly" in entered.headers["set-cookie"]
    refused(stranger.ask(ticket.raw_path.decode()), 401, "expired")
    for elsewhere in ("//other.test", "/\\other.test", "https://other.test", "/\t/other.test"):
        altered = hand_over(site, browser).copy_set_param("next", elsewhere)
        assert stranger.ask(altered.raw_path.decode()).headers["location"] == "/"
    late = hand_over(site, browser)
    sql(portal, "UPDATE ports_previewpass SET expires_at = '2000-01-01' WHERE NOT redeemed")
    refused(stranger.ask(late.raw_path.decode()), 401, "expired")

    cookie = {"Cookie": entered.headers["set-cookie"].partition(";")[0]}
    member, other = Visitor(site, 8000, cookie), Visitor(site, 7000, cookie)
    assert "cookie" not in member.ask("/", "POST", headers={"Origin": member.origin}).json()["headers"]
    refused(other.ask(), 401)
    for foreign in ({"Origin": other.origin}, {"Origin": "null"}, {"Sec-Fetch-Site": "same-site"}):
        for method in ("GET", "POST"):
            refused(member.ask("/", method, headers=foreign), 403, "cross_origin")
    with pytest.raises(InvalidStatus, match="403"):
        member.websocket(origin=other.origin)
    ok(member.ask(headers=NAVIGATION | {"Sec-Fetch-Site": "cross-site"}))

    with member.websocket(origin=member.origin) as socket, member.send_head("GET /hold") as watching:
        read_until(watching, b"first")
        set_role(portal, team, "viewer")
        try:
            with pytest.raises(ConnectionClosed):
                socket.recv(60)
            ok(member.ask())
            refused(member.ask("/", "POST"), 403, "read_only")
            refused(site.post("/share-links", port=8000), 403)
        finally:
            set_role(portal, team, "owner")
        token = next(value for name, value in browser.cookies.items() if name.endswith("_csrf"))
        assert browser.post("/app/sign-out", data={"csrfmiddlewaretoken": token}).is_redirect
        assert is_cut(watching)
    refused(member.ask(), 401)


def test_share_links_expire_and_end_with_their_revocation_or_their_makers_key(portal, team, site):
    link = share(site, name="For review")
    assert link["url"] == f"{Visitor(site).origin}/.space-preview/share#{link['token']}"
    guest = Visitor(site, 8000, bearer(link["token"]))
    assert link["token"] not in guest.ask("/", "POST").text
    refused(Visitor(site, 7000, bearer(link["token"])).ask(), 401, "link_ended")
    refused(portal.client(link["token"]).get("/sessions"), 401)
    (listed,) = ok(site.get("/share-links"))["results"]
    assert listed["last_used_at"] and not {"url", "token"} & set(listed)
    refused(portal.api.delete(f"{site.url}/share-links/{link['id']}"), 404)

    looking = Visitor(site, 8000, bearer(share(site, read_only=True)["token"]))
    ok(looking.ask())
    refused(looking.ask("/", "POST"), 403, "read_only")
    sql(portal, "UPDATE ports_sharelink SET expires_at = '2000-01-01' WHERE read_only")
    refused(looking.ask(), 401, "link_ended")
    for bad in ({"port": 0}, {"expires_in": 0}, {"expires_in": 10**9}):
        refused(site.post("/share-links", **{"port": 8000, **bad}), 400)

    key = ok(team.post("/api-keys", json={"name": "agent"}), 201)
    agents = ok(portal.client(key["key"]).post(f"{site.url}/share-links", json={"port": 8000}), 201)
    with ExitStack() as stack:
        visitors = [
            Visitor(site, 8000, bearer(token)) for token in (link["token"], key["key"], agents["token"])
        ]
        held = [stack.enter_context(each.send_head("GET /hold")) for each in visitors]
        for connection in held:
            read_until(connection, b"first")
        ok(team.delete(f"{site.url}/share-links/{link['id']}"), 204)
        ok(team.delete(f"/api-keys/{key['id']}"), 204)
        for each in visitors:
            refused(each.ask(), 401)
        assert all(map(is_cut, held))
    assert ok(site.get("/share-links"))["results"] == []
    assert (len(audited(site, "share_link.created")), len(audited(site, "share_link.revoked"))) == (3, 1)
    stored = portal.database_bytes()
    assert link["token"].encode() not in stored and link["token"] not in portal.log


def test_traffic_keeps_a_session_awake_and_wakes_it_but_heartbeats_do_not(team, site, program):
    guest = Visitor(site, 8000, bearer(share(site)["token"]))
    ok(site.post("/pause"))
    refused(guest.ask(), 503, "paused")
    refused(site.get("/ports"), 409, "paused")
    ok(program.ask())

    with program.websocket(ping_interval=0.3) as socket:
        ok(team.patch(site.url, json={"idle_timeout": 3}))
        deadline = time.monotonic() + 5
        while time.monotonic() < deadline:
            socket.send("work")
            assert socket.recv(60) == "work"
            time.sleep(0.1)
        eventually(lambda: site.state == "paused")
        with pytest.raises(ConnectionClosed):
            socket.recv(60)
    ok(team.patch(site.url, json={"idle_timeout": None}))
    forgotten = Visitor(site, 8000, {"Cookie": f"space_preview={share(site)['token']}"})
    with pytest.raises(InvalidStatus, match="503"):
        forgotten.websocket(origin=forgotten.origin)
    ok(guest.ask())
