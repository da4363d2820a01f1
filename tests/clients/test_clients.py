"""Real clients, with no flags, in a real sandbox of each backend."""

import hashlib
import io
import json
import os
import queue
import subprocess
import tarfile
import threading
from importlib import import_module
from pathlib import Path

import pytest

from tests.clients.outside import (
    BACKENDS,
    TcpMock,
    allow,
    basic,
    box_on,
    copy,
    git_server,
    greet_and_echo,
    logged,
    new_credential,
)
from tests.sandboxes.driving import ok
from tests.support import eventually
from tests.support.mocks import Mock

PYTHON_CLIENTS = """
import os, ssl, sys, urllib.request
sys.path.append("/tmp/libraries")
import httpx
from pip._vendor import requests
url, headers = sys.argv[1], {"Authorization": "Bearer " + os.environ["TOKEN"]}
strict = ssl.create_default_context()
strict.verify_flags |= ssl.VERIFY_X509_STRICT
urllib.request.urlopen(urllib.request.Request(url + "/strict", headers=headers), context=strict).read()
requests.get(url + "/requests", headers=headers).raise_for_status()
httpx.get(url + "/httpx", headers=headers).raise_for_status()
"""
OWN_SERVER = "python3 -c 'import socket; [socket.create_server((\"\", port)) for port in ({},)]'"


@pytest.fixture(scope="module")
def api():
    with Mock() as mock:
        yield mock


@pytest.fixture(scope="module")
def token(portal, api):
    return new_credential(portal, api)


@pytest.fixture(scope="module", params=BACKENDS)
def box(request, portal, token):
    made = box_on(portal, request.param, credentials=[token.name])
    yield made
    made.delete()


@pytest.fixture(autouse=True)
def _fresh_api(api):
    api.seen.clear()
    api.answer = lambda seen: (200, {}, b"ok")


def libraries(*names):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for name in names:
            archive.add(Path(import_module(name).__file__).parent, f"libraries/{name}")
    return packed.getvalue()


def test_clients_use_the_gateway_and_trust_its_authority_and_no_file_changes(box, api, token):
    box.write("/tmp/libraries.tar", libraries("httpx", "httpcore", "h11", "idna", "certifi"))
    box.write("/tmp/clients.py", PYTHON_CLIENTS)
    fetch = "fetch(process.argv[1], {headers: {Authorization: `Bearer ${process.env.TOKEN}`}})"
    box.sh(f"""set -e; tar -C /tmp -xf /tmp/libraries.tar; header="Authorization: Bearer $TOKEN"
        curl -fsS -H "$header" {api.url}/curl
        sudo sh -c 'curl -fsS -H "Authorization: Bearer $TOKEN" {api.url}/sudo'
        curl -fsS --noproxy '*' -H "$header" {api.url}/no-proxy
        wget -O- --header "$header" {api.url}/wget
        node -e '{fetch}.then(reply => process.exit(reply.ok ? 0 : 1))' {api.url}/fetch
        python3 /tmp/clients.py {api.url}""")
    clients = ("curl", "sudo", "no-proxy", "wget", "fetch", "strict", "requests", "httpx")
    got = {seen.target: seen.headers["Authorization"] for seen in api.seen}
    assert got == {f"/{client}": f"Bearer {token.secret}" for client in clients}
    assert logged(box, path="/fetch")["outcome"] == "allowed"
    assert box.changes() == {}


def test_large_bodies_and_many_connections_pass_unchanged(box, api):
    body = os.urandom(8 << 20)
    api.answer = lambda seen: (200, {}, body if seen.target == "/large" else seen.target.encode() + b"\n")
    box.sh(f"curl -fsS {api.url}/large | curl -fsS -T - {api.url}/back")
    assert hashlib.sha256(api.seen[-1].body).digest() == hashlib.sha256(body).digest()
    many = box.sh(f"curl -fsS --parallel --parallel-immediate --parallel-max 40 '{api.url}/[1-80]'")
    assert sorted(many.split()) == sorted(f"/{number}" for number in range(1, 81))


def test_git_clones_and_pushes_5_mb_with_the_placeholder_as_password(portal, box, tmp_path):
    subprocess.run(["git", "init", "-q", "--bare", "-b", "main", tmp_path / "work.git"], check=True)
    with Mock(git_server(tmp_path, lambda: basic("agent", login.secret)), name="git") as forge:
        login = new_credential(portal, forge, env="GIT_PASSWORD", kind="basic", username="agent")
        ok(box.post("/grants", credential=login.name), 201)
        digest = box.sh(f"""set -e; cd /tmp; url=https://agent:$GIT_PASSWORD@{forge.place}/work.git
            git clone -q $url first; cd first; head -c 5000000 /dev/urandom >large; git add large
            git -c user.name=A -c user.email=a@example.com commit -qm Large; git push -q origin HEAD:main
            git clone -q $url ../second; cmp large ../second/large; git rev-parse HEAD""")
    assert (tmp_path / "work.git/refs/heads/main").read_text() == digest
    assert any("Transfer-Encoding" in seen.headers and len(seen.body) > 5_000_000 for seen in forge.seen)


def test_a_refusal_names_the_host_and_a_name_that_is_not_allowed_does_not_resolve(box):
    with Mock(name="other") as secure, Mock(name="other", tls=False) as plain:
        refusal = box.sh(
            f"head -c 3000000 /dev/zero | curl -sS -H Expect: -d @- -w %{{http_code}} {plain.url}"
        )
        assert plain.host in refusal and refusal.endswith("403")
        assert "403" in str(box.run(f"curl -fsS {secure.url}"))
        assert box.run(f"getent hosts {secure.host}")["exit_code"] == 2
        assert secure.connections == plain.connections == 0
    assert logged(box, protocol="dns", host=secure.host)["outcome"] == "refused"


def test_a_tunnel_to_one_name_carries_nothing_for_another(box, api):
    other = f"other.mock.test:{api.port}"
    for trick in (f"-H 'Host: {other}' {api.url}", f"--connect-to {other}:{api.place} https://{other}"):
        assert box.run(f"curl -fsS {trick}")["exit_code"] != 0
    assert not api.seen
    assert logged(box, reason="mismatch")


def test_a_redirect_does_not_take_the_secret_along(box, api, token):
    with Mock(name="elsewhere") as elsewhere:
        allow(box, elsewhere.place)
        api.answer = lambda seen: (302, {"Location": elsewhere.url}, b"")
        box.sh(f'curl -fsS --location-trusted -H "Authorization: Bearer $TOKEN" {api.url}')
    assert token.secret in str(api.seen[0].headers)
    assert token.secret not in str(elsewhere.seen[0].headers)


def test_plain_tcp_goes_by_a_rule_and_ends_with_it(box):
    with TcpMock(greet_and_echo) as database:
        assert box.run(f"echo ping | {database.talk}")["exit_code"] != 0
        (rule,) = allow(box, database.place, protocol="tcp")
        assert box.sh(f"echo ping | {database.talk}") == "hello\nping\n"
        lasting = box.start(f"cat </dev/tcp/{database.host}/{database.port}")
        eventually(lambda: len(database.connections) == 2)
        ok(box.api.delete(f"/network/rules/{rule['id']}"), 204)
        eventually(lambda: ok(box.get(lasting))["exit_code"] == 1)


def test_git_clones_over_ssh(box):
    """The far end is the sandbox's own sshd, which dials the same mock and is paired with the client."""
    waiting = queue.Queue()
    with (
        TcpMock(waiting.put, name="sshd") as back,
        TcpMock(lambda client: _pair(client, waiting.get(timeout=60)), name="forge") as front,
    ):
        allow(box, back.place, front.place)
        shown = box.sh(f"""set -e; mkdir /tmp/ssh; cd /tmp/ssh; ssh-keygen -qt ed25519 -N '' -f key
            git init -q origin
            git -C origin -c user.name=A -c user.email=a@example.com commit -qm Hi --allow-empty
            sudo mkdir -p /run/sshd
            /usr/sbin/sshd -i -f /dev/null -h $PWD/key -o AuthorizedKeysFile=$PWD/key.pub -o StrictModes=no \\
                <>/dev/tcp/{back.host}/{back.port} >&0 &
            export GIT_SSH_COMMAND="ssh -i key -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null"
            git clone -q ssh://user@{front.place}/tmp/ssh/origin copy; git -C copy log --format=%s""")
    assert shown == "Hi\n"


def _pair(client, server):
    threading.Thread(target=copy, args=[server, client], daemon=True).start()
    copy(client, server)


def test_the_sandbox_keeps_its_own_ports_and_its_own_localhost(box):
    with TcpMock(greet_and_echo, name="shared") as database:
        allow(box, database.place, database.host)
        own = f"sudo {OWN_SERVER.format(f'80, 443, {database.port}')}"
        assert box.sh(f"{own} && head -1 </dev/tcp/{database.host}/{database.port}") == "hello\n"
        if box.details["backend"] == "namespaces":
            eventually(lambda: box.sh(own) == "", interval=0.5)
        serve = f"python3 -m http.server -d /etc {database.port}"
        server = box.start(serve)
        eventually(lambda: box.sh(f"curl -fsS http://localhost:{database.port}/hostname") == "sandbox\n")
        # The name leads to the host or to nothing, and never to the local server.
        reached = box.run(f"printf '1\\r\\n\\r\\n' | {database.talk}")
        assert reached["stdout"][:5] == ("" if box.details["backend"] == "namespaces" else "hello")
        box.post(f"{server}/stop")


def test_odd_input_to_the_name_server_and_the_asking_address_harms_nothing(box, api):
    box.sh("""for size in 1 12 13 40 600; do head -c $size /dev/urandom >/dev/udp/127.0.0.1/53; done
        printf 'id\\0\\0\\0\\1\\0\\0\\0\\0\\0\\0\\300\\14\\0\\1\\0\\1' >/dev/udp/127.0.0.1/53""")
    assert box.sh(f"getent hosts {api.host.upper()}. app.localhost").split()[::2][1] == "127.0.0.1"
    for body in ("", "[1]", '{"host": 1}', '{"host": "a.mock.test", "credential": "b"}'):
        answer = json.loads(box.sh(f"curl -sS -d '{body}' http://space.internal/ask"))
        assert answer["error"]["code"] == "invalid"


def test_a_rule_for_an_address_is_reached_by_its_name(box):
    with TcpMock(greet_and_echo) as database:
        allow(box, f"127.0.0.1:{database.port}")
        box.run(f"nc -N 127-0-0-1.space.internal {database.port} </dev/null")
        assert logged(box, host="127.0.0.1", port=database.port)["reason"] == "private_address"
        assert database.connections == []
