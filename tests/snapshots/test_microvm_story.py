"""The main job in a microVM, for a session that began on gVisor."""

from tests.clients.outside import new_credential
from tests.ports.driving import SERVER, Visitor, bearer, serve
from tests.sandboxes.driving import Box, ok, on_node
from tests.support import need
from tests.support.mocks import Mock


def test_a_session_moves_into_a_virtual_machine_where_everything_works(new_portal):
    portal = new_portal(env={"SPACE_BACKENDS": "gvisor,microvm", "SPACE_MICROVM_EMULATION": "1"})
    need("microvm" in [each["name"] for each in ok(portal.api.get("/backends"))["results"]], portal.log)
    with Mock(lambda seen: (200, {}, b"yes" if "real-" in str(seen.headers) else b"no")) as api:
        box = Box.create(portal, credentials=[new_credential(portal, api).name], limits={"cpus": 1})
        assert box.details["backend"] == "gvisor"
        kernel = box.sh("echo first > notes.txt; uname -r")
        assert ok(box.post("/move", backend="microvm"))["backend"] == "microvm"
        assert box.sh("uname -r") != kernel and box.read("notes.txt") == b"first\n"
        assert box.sh(f'curl -fsS -H "Authorization: Bearer $TOKEN" {api.url}') == "yes"
    serve(box, SERVER)
    with box.terminal() as terminal:
        terminal.start_python()
        assert terminal.python("(x := 1)") == "1"
        point = box.snapshot()
        assert terminal.python("(x := 2)") == "2"
        box.sh("rm notes.txt")
        assert b"\n-first\n" in ok(box.get("/diff", **{"from": point["id"]}))
        assert box.rewind(point["id"])["processes_lost"] is None
        assert terminal.python("x") == "1" and box.read("notes.txt") == b"first\n"
    [fork] = box.fork()
    assert not box.pause()["held"]
    assert portal.stop() == 0
    assert not portal.leftovers() and not on_node(portal)
    portal.start()
    with fork.terminal() as terminal:
        assert terminal.python("x") == "1"
    assert Visitor(fork, 8000, bearer(portal.api_key)).ask("/there").json()["target"] == "/there"
    assert "Traceback" not in portal.log
