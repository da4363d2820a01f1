"""`space forward` and SSH, with OpenSSH's own programs."""

import json
import os
import signal
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from tests.ports.driving import SERVER, Visitor, audited, bearer, listening, read_until, serve
from tests.sandboxes.driving import Box, ok, refused
from tests.support import eventually, need


def dial(port):
    return socket.create_connection(("127.0.0.1", port), 60)


def tunnel(box, route, key):
    return connect(f"{box.portal.ws_url}/ws{box.url}{route}", additional_headers=bearer(key), proxy=None)


def test_forwarding_carries_both_directions_and_either_may_end_first(site, client):
    process, (echo, first, silent) = client.forward("my site", 7000, 7001, 9)
    data = os.urandom(12 * 2**20)
    with dial(echo) as connection, ThreadPoolExecutor(1) as pool:
        reading = pool.submit(connection.makefile("rb").read)
        connection.sendall(data)
        connection.shutdown(socket.SHUT_WR)
        assert reading.result() == data + b"[%d]" % len(data)
    with dial(first) as connection:
        assert connection.makefile("rb").read() == b"hello"
        connection.sendall(data)
    eventually(lambda: site.run("cat /tmp/heard")["stdout"] == str(len(data)))
    with dial(silent) as connection, pytest.raises(ConnectionResetError):
        connection.recv(1)
    with dial(echo) as connection:
        connection.sendall(b"x")
        read_until(connection, b"x")
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=60)[1] == "space: Nothing listens on port 9.\n"
    assert audited(site, "port.forwarded").count('key {"port": 7000}') >= 1


def test_commands_say_what_is_wrong(portal, site, client):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        busy = client.space("forward", site.id[:4], f"{taken.getsockname()[1]}:80")
    assert "Choose another with LOCAL:80" in busy.stderr
    assert "is not PORT or LOCAL:PORT" in client.space("forward", site.id, "80:0").stderr
    assert "No session has the name or id 'other'" in client.space("ssh", "other").stderr
    assert "No portal is running" in client.space("ssh", site.id, env=client.bare_env).stderr
    # That folder's key is the first tenant's.
    assert "No such session" in client.space("ssh", "--data-dir", str(portal.data_dir), site.id).stderr


def test_a_tunnel_needs_the_right_to_work_and_ends_with_its_key(portal, team, site):
    reader = ok(team.post("/api-keys", json={"name": "reader", "scopes": ["read"]}), 201)
    for key in ("wrong", portal.api_key, reader["key"]):
        for route in ("/ports/7000", "/ssh"):
            with pytest.raises(InvalidStatus, match="403"):
                tunnel(site, route, key)
    for route, code in (("/ports/70000", "not_found"), ("/ssh", "invalid")):
        with tunnel(site, route, team.api_key) as socket_:
            assert json.loads(socket_.recv(60))["code"] == code

    key = ok(team.post("/api-keys", json={"name": "brief"}), 201)
    with tunnel(site, "/ports/7000", key["key"]) as socket_:
        assert json.loads(socket_.recv(60)) == {"type": "connected"}
        ok(team.delete(f"/api-keys/{key['id']}"), 204)
        assert json.loads(socket_.recv(60))["code"] == "unauthenticated"
        with pytest.raises(ConnectionClosed, match="4401"):
            socket_.recv(60)


@pytest.mark.parametrize("backend", ["gvisor", "namespaces"])
def test_each_backend_lists_its_ports_hides_the_gateways_and_serves_ssh(portal, team, client, backend):
    env = {"LINES": "one\ntwo"} if backend == "namespaces" else {"LINES": 'a "b" \\ $c #d'}
    reply = team.post("/sessions", json={"backend": backend, "env": env})
    need(reply.status_code == 201, reply.text)
    box = Box(portal, reply.json(), team)
    serve(box, SERVER)

    ports = listening(box)
    assert {port: each["address"] for port, each in ports.items()} == {
        7000: "::1",
        7001: "127.0.0.2",
        8000: "127.0.0.1",
    }
    assert (ports[8000]["process"], ports[8000]["command"]) == ("python3", "python3 /tmp/server.py")
    assert Visitor(box, 8000, bearer(team.api_key)).ask().json()["target"] == "/"
    gateway = int(box.sh("echo ${HTTPS_PROXY##*:}").strip("/\n"))
    box.sh(f"nc -z 127.0.0.1 {gateway}")
    refused(Visitor(box, gateway, bearer(team.api_key)).ask(), 502, "not_listening")

    script = (
        'printf "%s|" "$LINES" "$HTTPS_PROXY" "$SSL_CERT_FILE" "$PATH" "$PWD" "$(sudo id -u)"; cat; exit 7'
    )
    done = client.space("ssh", box.id[:8], script, input="typed")
    assert (done.stdout, done.stderr, done.returncode) == (box.run(script, stdin="typed")["stdout"], "", 7)
    assert client.space("ssh", box.id, "-tt", "tty").stdout.startswith("/dev/pts/")
    assert ok(box.get("/changes"))["results"] == []
    eventually(lambda: box.run("pgrep sshd; ls -d /run/space-ssh*")["stdout"] == "")
    box.delete()


def test_plain_openssh_works_once_configured_and_after_a_rewind(team, site, client):
    (client.home / ".ssh").mkdir()
    (client.home / ".ssh/config").write_text("Host *\n  User someone\n  ForwardAgent yes\n")
    for _ in range(2):
        assert client.space("ssh-config", "--install").returncode == 0
    config = (client.home / ".ssh/config").read_text()
    assert config.count("Include") == 1 and config.endswith("ForwardAgent yes\n")
    host, before = f"{site.id[:8]}.sandbox", len(audited(site, "ssh.connected"))

    def openssh(program, *words, **options):
        """Without the variables, as an editor starts it. OpenSSH doesn't heed HOME."""
        done = client.run(program, "-F", ".ssh/config", *words, env=client.bare_env, **options)
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout

    assert "forwardagent no" in openssh("ssh", "-T", "-G", host)
    (client.home / "up").write_bytes(data := os.urandom(3 * 2**20))
    openssh("scp", "up", f"{host}:copy")
    snapshot = ok(site.post("/snapshots"), 201)["id"]
    local = client.home / "socket"
    flags = ["-F", str(client.home / ".ssh/config"), "-L", f"{local}:[::1]:7000"]
    held = client.start("ssh", *flags, host, "echo ready; cat")
    assert held.stdout.readline() == "ready\n"
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(str(local))
        connection.sendall(b"through")
        read_until(connection, b"through")

    site.sh("rm copy")
    ok(site.post("/rewind", snapshot=snapshot))
    assert held.wait(60) == 255 and "paused, rewound or deleted" in held.stderr.read()
    ok(site.post("/pause"))
    openssh("sftp", "-b", "-", host, input="get copy down\n")
    assert (client.home / "down").read_bytes() == data
    assert len(audited(site, "ssh.connected")) == before + 3
