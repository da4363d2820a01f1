"""The gateway through a session's life: pauses, forks, rewinds, grants, and what is left behind."""

import base64
import json
import subprocess
import sys
import time

import pytest

from tests.clients.outside import BACKENDS, TcpMock, box_on, greet_and_echo, logged, new_credential
from tests.sandboxes.driving import every, ok
from tests.support import eventually
from tests.support.mocks import Mock
from tests.support.portal import CHECKOUT, child_environment

DUMP_MEMORY = """
from sandboxes import vaults
from snapshots.models import Snapshot
snapshot = Snapshot.objects.get(pk={!r})
vault = vaults.session_vault(snapshot.session)
with open({!r}, "wb") as dump:
    for address in vault.read_manifest(snapshot.manifest).memory.files.values():
        dump.write(vault.read_bytes(address))
"""


@pytest.fixture
def api():
    with Mock(lambda seen: (200, {}, b"yes" if "real-" in str(seen.headers) else b"no")) as mock:
        yield mock


def call(api, path=""):
    return f'curl -fsS -H "Authorization: Bearer $TOKEN" {api.url}{path}'


@pytest.mark.parametrize("backend", BACKENDS)
def test_the_very_first_request_carries_the_credential_and_rights_are_always_todays(
    portal, new_box, api, backend
):
    token = new_credential(portal, api)
    box = box_on(portal, backend, credentials=[token.name])
    assert box.sh(call(api, "/new")) == "yes"
    granted = box.snapshot()
    box.pause()
    assert ok(box.get("/network/log"))["results"], "a pause sends what is left of the log"
    assert box.sh(call(api)) == "yes"
    (fork,) = box.fork()
    assert fork.sh(call(api)) == "yes"

    (grant,) = every(box.api, f"{box.url}/grants")
    ok(box.api.delete(f"{box.url}/grants/{grant['id']}"), 204)
    box.rewind(granted["id"])
    assert box.sh("echo ${TOKEN-unset}; cat /run/space/env") == "unset\n"
    assert box.run(f"TOKEN={token.placeholder}; {call(api)}")["exit_code"] != 0

    ok(box.post("/grants", credential=token.name), 201)
    with box.terminal() as terminal:
        assert terminal.bash(f"$({call(api)})") == "yes"


def test_a_shell_that_starts_again_below_its_old_screen_has_the_gateway_and_the_credential(
    portal, new_box, api
):
    def answer_in(box):
        with box.terminal() as terminal:
            return terminal.bash(f"${{https_proxy:+proxy}}-$({call(api)})")

    box = new_box(credentials=[new_credential(portal, api).name])
    assert answer_in(box) == "proxy-yes"
    files_only = box.snapshot(memory=False)["id"]
    box.rewind(files_only)
    assert answer_in(box) == "proxy-yes"
    (fork,) = box.fork(snapshot=files_only)
    assert answer_in(fork) == "proxy-yes"
    box.pause()
    box.rewind(files_only)
    assert answer_in(box) == "proxy-yes"


def test_a_restored_process_loses_its_connection_and_makes_new_ones(portal, new_box, api):
    with TcpMock(greet_and_echo) as database:
        token = new_credential(portal, api)
        box = new_box(credentials=[token.name], egress={"allow": [database.place]}).keeping_memory()
        box.start(f"cat </dev/tcp/{database.host}/{database.port} >/tmp/heard; {call(api)} >/tmp/answer")
        eventually(lambda: box.read("/tmp/heard") == b"hello\n")
        (fork,) = box.fork()
        assert eventually(lambda: fork.read("/tmp/answer")) == b"yes"
        assert not box.has("/tmp/answer")
        box.pause()
        assert logged(box, protocol="tcp", reason="interrupted")
        box.resume()
        assert eventually(lambda: box.read("/tmp/answer")) == b"yes"
        assert box.sh(f"{database.talk} </dev/null") == "hello\n"


def test_traffic_keeps_a_session_awake_and_a_silent_connection_does_not(new_box):
    with TcpMock(greet_and_echo) as database:
        box = new_box(egress={"allow": [database.place]})
        box.sh(f"setsid sleep 999 <>/dev/tcp/{database.host}/{database.port} >/dev/null 2>&1 &")
        (connection,) = eventually(lambda: database.connections)
        ok(box.api.patch(box.url, json={"idle_timeout": 3}))
        for _ in range(30):
            connection.sendall(b"tick")
            time.sleep(0.2)
        assert box.state == "running"
        box.becomes("paused")


def test_an_agent_asks_and_a_person_decides(portal, new_box, api):
    box, token = new_box(), new_credential(portal, api)

    def decide(verdict):
        route = f"{box.url}/access-requests"
        (request,) = eventually(
            lambda: [each for each in every(box.api, route) if each["state"] == "pending"]
        )
        ok(box.api.post(f"/access-requests/{request['id']}/{verdict}", json={}))
        return request

    asked = box.run("space-ask host https://Docs.mock.test/guide --json --reason 'To read the guide'")
    assert asked["exit_code"] == 3, asked
    assert decide("refuse")["reason"] == "To read the guide"
    assert box.run(f"space-ask status {json.loads(asked['stdout'])['id']} --wait")["exit_code"] == 1
    assert box.run("space-ask host 'no such host'")["exit_code"] == 4

    box.start(f"space-ask credential {token.name} --wait && . /run/space/env && {call(api)} >/tmp/answer")
    decide("approve")
    assert eventually(lambda: box.read("/tmp/answer")) == b"yes"


def test_the_secret_is_nowhere_even_after_a_server_echoed_it(portal, new_box, tmp_path):
    def echo(seen):
        told = seen.headers["Authorization"]
        return 401, {"X-Got": told}, f"Bad key: {told}, said the control-server".encode()

    with Mock(echo) as api:
        token = new_credential(portal, api)
        box = new_box(credentials=[token.name]).keeping_memory()
        holder = f'reply=$(curl -isS -H "Authorization: Bearer $TOKEN" {api.url}); echo "$reply" >reply'
        box.start(f"{holder}; sleep 999; echo $reply")
        reply = eventually(lambda: box.read("reply"))
    assert token.secret in str(api.seen[0].headers)
    snapshot, dump = box.snapshot(), tmp_path / "memory"
    subprocess.run(
        [sys.executable, "manage.py", "shell", "-c", DUMP_MEMORY.format(snapshot["id"], str(dump))],
        env=child_environment(portal.env | {"SPACE_DATA_DIR": str(portal.data_dir)}),
        cwd=CHECKOUT,
        check=True,
    )
    as_root = "env; cat /proc/[0-9]*/environ; find /run /tmp /home /root -type f -exec cat {} +; true"
    on_node = portal.data_dir / "node/sessions" / box.id
    # Each with something that must be found there, to show that the search would have found the secret.
    places = {
        "reply": (reply, "control-server"),
        "memory": (dump.read_bytes(), "control-server"),
        "inside": (box.sh(f"sudo sh -c '{as_root}'").encode(), token.placeholder),
        "network log": (json.dumps(logged(box, status=401)).encode(), api.host),
        "database": (portal.database_bytes(), token.name),
        "node's disk": (_contents([*on_node.glob("*.json"), *on_node.glob("run/*.json")]), "epoch"),
        "portal's log": (portal.log.encode(), portal.url),
    }
    for place, (content, control) in places.items():
        assert control.encode() in content, place
        for form in (
            token.secret.encode(),
            base64.b64encode(token.secret.encode())[:40],
            b"PRIVATE KEY-----\nM",
        ):
            assert form not in content, place


def _contents(paths):
    return b"".join(path.read_bytes() for path in paths)
