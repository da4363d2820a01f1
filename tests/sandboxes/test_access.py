"""Work in a session, with the same valid call from the owner, a viewer, a stranger and nobody."""

import io
import tarfile
from hashlib import sha256
from uuid import uuid4

import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from space_runtime.wire import NODE_PROTOCOL
from tests.sandboxes.driving import Box, every, ok, refused, set_role, sql


@pytest.fixture(scope="module")
def team(portal):
    return portal.new_tenant()


@pytest.fixture
def their_box(portal, team):
    made = Box.create(portal, team)
    yield made
    set_role(portal, team, "owner")
    for each in every(team, "/sessions"):
        team.delete(f"/sessions/{each['id']}")


def _archive():
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        archive.addfile(tarfile.TarInfo("empty"))
    return packed.getvalue()


def _calls(snapshot, earlier=""):
    """In an order in which each can succeed."""
    session, command = "/sessions/{id}", "/sessions/{id}/commands/{command_id}"
    path = {"params": {"path": "file"}}
    readable = ("", "/events", "/snapshots", "/changes", "/diff", "/commands", "/terminals", "/files/list")
    return [
        *(("GET", session + route, {}) for route in (*readable, "/files/archive")),
        *(
            ("GET", start + route, path)
            for start in (session, "/snapshots/{id}")
            for route in ("/files", "/files/stat")
        ),
        *(
            ("GET", route, {})
            for route in (command, f"{command}/output", "/snapshots/{id}", "/snapshots/{id}/files/list")
        ),
        *(
            ("GET", session + route, {})
            for route in (
                *("/timeline", "/history", "/history/{command_id}", "/history/{command_id}/output"),
                *("/processes", "/forks", "/recordings"),
                *("/recordings/screen", "/recordings/events", "/recordings/asciicast"),
            )
        ),
        *(("GET", f"/snapshots/{{id}}/{part}", {}) for part in ("processes", "terminals")),
        ("GET", f"{session}/rewind", {"params": {"snapshot": snapshot}}),
        ("GET", f"{session}/files/history", path),
        ("GET", f"{session}/restore", {"params": {"snapshot": snapshot, "path": "file"}}),
        ("POST", f"{session}/restore", {"json": {"snapshot": snapshot, "path": "file"}}),
        ("GET", f"{session}/bisections", {}),
        ("POST", f"{session}/bisections", {"json": {"command": "false", "good": earlier, "bad": snapshot}}),
        *(("GET", f"{session}/comparison{part}", {}) for part in ("", "/folded", "/commands", "/patch")),
        *(("GET", session + route, path) for route in ("/comparison/file", "/files/text")),
        *(
            ("GET", route, {"params": {"path": "image"}})
            for route in (
                f"{session}/comparison/image",
                f"{session}/files/image",
                "/snapshots/{id}/files/image",
            )
        ),
        (
            "PUT",
            f"{session}/files/text",
            {"json": {"text": "x", "version": sha256(b"private").hexdigest()}, **path},
        ),
        ("PATCH", session, {"json": {"name": "renamed"}}),
        ("POST", f"{session}/commands", {"json": {"command": "true"}}),
        ("POST", f"{command}/input", {"content": b"x"}),
        ("POST", f"{command}/stop", {}),
        ("DELETE", f"{session}/terminals/{{name}}", {}),
        ("PUT", f"{session}/files", {"content": b"x", **path}),
        ("PUT", f"{session}/files/archive", {"content": _archive()}),
        ("POST", f"{session}/files/mkdir", {"params": {"path": "folder"}}),
        ("POST", f"{session}/files/move", {"json": {"source": "folder", "destination": "moved"}}),
        ("DELETE", f"{session}/files", path),
        *(("POST", f"{session}/{verb}", {}) for verb in ("snapshots", "pause", "resume", "fork")),
        ("POST", f"{session}/rewind", {"json": {"snapshot": snapshot}}),
        ("PATCH", "/snapshots/{id}", {"json": {"name": "renamed"}}),
        ("DELETE", "/snapshots/{id}", {}),
        ("DELETE", session, {}),
    ]


def test_each_route_is_for_its_tenant_and_a_viewer_can_only_read(portal, team, their_box):
    earlier = their_box.snapshot(memory=False)["id"]
    their_box.write("file", b"private")
    their_box.write("image", b"\x89PNG\r\n\x1a\n")
    command = their_box.run("cat", background=True, keep_stdin=True)["id"]
    with their_box.terminal() as terminal:
        terminal.told("attached")
    snapshot, nobody = their_box.snapshot()["id"], portal.client()

    for method, route, options in _calls(snapshot, earlier):
        url = route.format(
            id=snapshot if route.startswith("/snap") else their_box.id, command_id=command, name="main"
        )
        missing = route.format(id=uuid4(), command_id=command, name="main")
        refused(nobody.request(method, url, **options), 401)
        hidden = refused(portal.api.request(method, url, **options), 404)
        assert hidden == refused(portal.api.request(method, missing, **options), 404)
        set_role(portal, team, "viewer")
        assert team.request(method, url, **options).status_code == (200 if method == "GET" else 403), url
        set_role(portal, team, "owner")
        assert team.request(method, url, **options).is_success, url


def test_another_tenants_snapshot_is_no_use_in_ones_own_session(portal, box, their_box):
    theirs = their_box.snapshot()["id"]
    refused(box.post("/rewind", snapshot=theirs), 404)
    refused(box.get("/rewind", snapshot=theirs), 404)
    refused(box.post("/fork", snapshot=theirs), 404)
    refused(box.get("/restore", snapshot=theirs, path="."), 404)
    refused(box.post("/restore", snapshot=theirs, path="."), 404)
    refused(box.post("/bisections", command="true", good=theirs, bad=theirs), 404)
    refused(box.get("/comparison", **{"with": their_box.id}), 404)
    for route in ("/changes", "/diff", "/comparison", "/comparison/commands", "/comparison/patch"):
        for end in ("from", "to"):
            refused(box.get(route, **{end: theirs}), 404)
    assert their_box.id not in [each["id"] for each in every(portal.api, "/sessions")]


def test_a_viewer_creates_nothing_and_wakes_nothing(portal, team, their_box):
    route = their_box.start("true")
    their_box.pause()
    set_role(portal, team, "viewer")
    refused(team.post("/sessions"), 403)
    refused(their_box.get("/files/list", path="/tmp"), 409, "paused")
    refused(their_box.get("/commands", wake=True), 409, "paused")
    refused(their_box.get(f"{route}/output", follow=True), 409, "paused")
    with their_box.terminal() as terminal:
        terminal.told("paused")
        terminal.type("\n")
        assert terminal.told("error")["code"] == "forbidden"
    assert their_box.state == "paused"


def test_a_terminal_refuses_strangers(portal, their_box):
    stranger = portal.api.headers["Authorization"]
    for headers in (
        {},
        {"Authorization": stranger},
        {"Authorization": "Bearer e2b_00"},
        {"Origin": "http://a.test"},
    ):
        with pytest.raises(InvalidStatus):
            their_box.terminal(headers=headers)
    # A page can't see why a handshake failed, so the portal's own get a close code.
    with their_box.terminal(headers={"Origin": portal.url}) as terminal:
        assert terminal.told("error")["code"] == "unauthenticated"
        with pytest.raises(ConnectionClosed, match="4401"):
            terminal.take()
    assert ok(their_box.get("/terminals"))["results"] == []


def test_rights_are_checked_again_on_an_open_terminal(portal, team, their_box):
    key = ok(team.post("/api-keys", json={"name": "short-lived"}), 201)
    with their_box.terminal(headers={"Authorization": f"Bearer {key['key']}"}) as terminal:
        terminal.bash("typed")
        set_role(portal, team, "viewer")
        assert not terminal.told("rights")["may_type"]
        terminal.type("touch intruded\n")
        assert terminal.told("error")["code"] == "forbidden"
        with their_box.terminal() as watcher, their_box.terminal(name="new") as opener:
            assert not watcher.told("attached")["may_type"]
            watcher.shows(":typed>>")
            assert opener.told("error")["code"] == "no_terminal"
        assert b"intruded" not in terminal.screen + watcher.screen and not their_box.has("intruded")

        ok(team.delete(f"/api-keys/{key['id']}"), 204)
        assert terminal.told("error")["code"] == "unauthenticated"
        with pytest.raises(ConnectionClosed, match="4401"):
            terminal.take()


def test_only_a_node_token_opens_the_node_link(portal):
    [(stored,)] = sql(portal, "SELECT token_digest FROM sandboxes_node WHERE local")
    for token in ("", portal.api_key, stored):
        with pytest.raises(InvalidStatus):
            headers = {"Authorization": f"Bearer {token}".strip()}
            connect(
                f"{portal.ws_url}/ws/node",
                subprotocols=[NODE_PROTOCOL],
                additional_headers=headers,
                proxy=None,
            )
