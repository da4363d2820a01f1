import json
import signal
import socket
import stat
import subprocess
import sys

import httpx
import pytest
from websockets.sync.client import connect

from tests.support import eventually, need, processes
from tests.support.portal import CHECKOUT, child_environment, sqlite_only


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@sqlite_only
def test_the_data_folder_is_private_and_the_log_holds_no_secret(portal):
    assert mode(portal.data_dir) == 0o700
    secrets = list((portal.data_dir / "secrets").iterdir())
    assert len(secrets) == 3
    for path in (*secrets, portal.data_dir / "local.json", portal.data_dir / "portal.sqlite3"):
        assert mode(path) == 0o600
    assert not any(path.read_text().strip() in portal.log for path in secrets)


def test_a_second_up_names_the_first_and_leaves_it_alone(portal):
    second = portal.command("up", "--port", "0")
    assert second.returncode == 1
    assert f"already running on {portal.data_dir} (process {portal.pid}, {portal.url})" in second.stderr
    assert (portal.data_dir / "local.json").exists()
    assert portal.api.get("/api-keys").status_code == 200


def test_a_tenant_made_while_it_runs_is_separate_and_can_get_a_link(portal):
    theirs = portal.new_tenant("Équipe")
    assert [key["name"] for key in theirs.get("/api-keys").json()["results"]] == ["First key"]
    assert portal.password_link(theirs.tenant_id).startswith(f"{portal.url}/app/")
    assert "No such user" in portal.command("password-link", "nobody@example.com").stderr
    assert "A name has" in portal.command("tenant", "create", " ").stderr


def test_it_outlives_its_node_stops_cleanly_and_starts_again_with_the_same_key(new_portal):
    portal = new_portal()
    key, link = portal.api_key, portal.printed_link
    portal.kill_node()
    node = portal.node_pid
    assert portal.stop(signal.SIGINT) == 0
    assert not processes.is_alive(node) and not portal.leftovers()
    assert not (portal.data_dir / "local.json").exists()
    assert "Traceback" not in portal.log

    portal.start()
    assert portal.api_key == key and portal.printed_link != link
    (only,) = portal.api.get("/api-keys").json()["results"]
    portal.api.delete(f"/api-keys/{only['id']}")
    node = portal.node_pid
    portal.kill()
    eventually(lambda: not processes.is_alive(node))

    portal.launch()
    local_json = portal.data_dir / "local.json"
    eventually(lambda: not local_json.exists(), interval=0.005)
    eventually(local_json.exists)
    fresh = json.loads(local_json.read_text())["api_key"]
    assert fresh != key and portal.client(fresh).get("/api-keys").status_code == 200


def test_stopping_pauses_a_session_and_tells_its_viewers(new_portal):
    portal = new_portal()
    created = portal.api.post("/sessions")
    need(created.status_code != 503, created.text)
    session = created.json()["id"]
    key = {"Authorization": f"Bearer {portal.api_key}"}
    with connect(
        f"{portal.ws_url}/ws/sessions/{session}/terminal", additional_headers=key, proxy=None
    ) as viewer:
        viewer.recv(60)
        assert portal.stop(signal.SIGHUP) == 0
        list(viewer)  # Raises unless the socket was closed in good order.
    assert not portal.leftovers()
    assert portal.start().api.get(f"/sessions/{session}").json()["state"] == "paused"


@sqlite_only
def test_an_interrupted_set_up_carries_on(new_portal):
    portal = new_portal(start=False)
    for how, sign in [(signal.SIGTERM, "secrets/signing-key"), (signal.SIGKILL, "portal.sqlite3-wal")]:
        portal.launch()
        eventually((portal.data_dir / sign).exists, interval=0.005)
        assert portal.stop(how) == (0 if how == signal.SIGTERM else -how)
    assert portal.start().api.get("/api-keys").status_code == 200
    assert "Traceback" not in portal.log


def test_a_lost_root_key_is_never_replaced(new_portal):
    portal = new_portal(start=False)
    assert portal.command("tenant", "create", "First").returncode == 0
    (portal.data_dir / "secrets/root-key").unlink()
    refused = portal.command("up", "--port", "0")
    assert refused.returncode == 1 and "Restore secrets/root-key" in refused.stderr
    assert not (portal.data_dir / "secrets/root-key").exists()


def test_where_nothing_can_run_it_still_serves_behind_its_public_url(new_portal, portal):
    public = new_portal(
        env={"SPACE_BACKENDS": "none-such"}, args=["--public-url", "HTTPS://Space.Example:443/"]
    )
    assert "Note: " in public.log
    assert public.printed_link.startswith("https://space.example/app/")
    assert public.api.get("/api-keys").status_code == 200

    def csrf_cookie(of, host):
        through_proxy = {"Host": host, "X-Forwarded-Proto": of.printed_link.partition(":")[0]}
        return of.client().get(f"{of.url}/app/sign-in", headers=through_proxy).headers["Set-Cookie"]

    secure, plain = csrf_cookie(public, "space.example"), csrf_cookie(portal, "localhost")
    assert secure.startswith("__Host-") and "Secure" in secure and "Secure" not in plain
    assert secure.removeprefix("__Host-").split("=")[0] != plain.split("=")[0]
    refused = public.api.get("/api-keys", headers={"Host": "other.example"})
    assert refused.json()["error"]["code"] == "unknown_host"


def test_a_busy_port_is_reported_before_any_set_up(new_portal):
    portal = new_portal(start=False)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        refused = portal.command("up", "--port", str(taken.getsockname()[1]))
    assert refused.returncode == 1 and "is in use" in refused.stderr
    assert not (portal.data_dir / "portal.sqlite3").exists()


@pytest.mark.parametrize(
    ("words", "env", "said"),
    [
        (["--port", "70000"], {}, "not a port"),
        (["--public-url", "space.example"], {}, "a scheme and a host"),
        (["--public-url", "https://space.example/sub"], {}, "no path"),
        (["--port", "0"], {"SPACE_MAX_UPLOAD_MB": "lots"}, "SPACE_MAX_UPLOAD_MB must be a number"),
        (["--port", "0"], {"SPACE_LOG_LEVEL": "loud"}, "SPACE_LOG_LEVEL must be one of"),
    ],
)
def test_a_bad_setting_is_named(new_portal, words, env, said):
    refused = new_portal(start=False, env=env).command("up", *words)
    assert refused.returncode != 0
    assert said in refused.stderr and "Traceback" not in refused.stderr


def test_development_commands_make_no_data_folder(tmp_path):
    check = [sys.executable, CHECKOUT / "manage.py", "makemigrations", "--check", "--dry-run", "tenants"]
    subprocess.run(check, env=child_environment({"XDG_DATA_HOME": str(tmp_path)}), check=True)
    assert not list(tmp_path.iterdir())


def test_health_and_the_front_door_need_no_key(portal):
    assert httpx.get(f"{portal.url}/healthz", trust_env=False).json() == {"status": "ok"}
    assert httpx.get(portal.url, trust_env=False).headers["Location"] == "/app/"
