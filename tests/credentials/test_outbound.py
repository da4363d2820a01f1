"""The portal's own calls. A name that leads inwards meets a resolver and a dialer that only record."""

import socket
import time
from base64 import b64encode
from contextlib import suppress
from uuid import UUID

import pytest

from builds.references import Reference
from builds.registries import Registry
from events.actions import delivering
from space_runtime.egress import AddressRules
from tenants import outbound
from tests.clients.outside import TcpMock
from tests.support import mocks
from tests.support.mocks import Mock

SECRET = "sk-real-0123456789abcdef"


@pytest.fixture
def trusting(monkeypatch, tmp_path):
    for name, value in mocks.operator_settings(tmp_path).items():
        monkeypatch.setenv(name, value)


@pytest.mark.parametrize("address", ["127.0.0.1", "10.0.0.5", "169.254.169.254", "::ffff:192.168.0.1"])
def test_an_address_that_a_tenant_typed_is_not_dialled_if_it_leads_inwards(owner, monkeypatch, address):
    dialled = []
    monkeypatch.setattr(outbound, "address_rules", lambda: AddressRules(resolver=lambda host: [address]))
    monkeypatch.setattr(socket, "create_connection", lambda *where: dialled.append(where))
    url, usual = (
        "https://inner.example",
        {"name": "a", "env": "A", "hosts": ["inner.example"], "secret": SECRET},
    )
    made = owner.post("/credentials", **usual)
    answers = [
        owner.post(f"/credentials/{made['id']}/test", 200),
        owner.post("/credentials", 400, **usual | {"name": "b"}, kind="oauth2", client_id="a", issuer=url),
        owner.put("/sign-in-rules/sso", 400, issuer=url, client_id="a", client_secret=SECRET),
    ]
    hook = owner.post("/webhooks", url=url)["id"]
    owner.post(f"/webhooks/{hook}/test")
    delivering._serve(UUID(hook))
    with pytest.raises(outbound.CallFailed) as pull:
        Registry(Reference.parse("inner.example/app"), "", "").parts()
    for answer in [*answers, owner.list(f"/webhooks/{hook}/deliveries"), pull.value]:
        assert "inner.example leads to" in str(answer) and address not in str(answer)
    assert dialled == []


@pytest.mark.parametrize(
    ("fields", "sent"),
    [
        ({}, f"Authorization: Bearer {SECRET}"),
        ({"kind": "header", "header": "X-Key", "prefix": "Token"}, f"X-Key: Token {SECRET}"),
        ({"kind": "basic", "username": "me"}, b64encode(f"me:{SECRET}".encode()).decode()),
        ({"kind": "query", "parameter": "key"}, f"/?key={SECRET}"),
        ({"kind": "aws_sigv4", "access_key_id": "AKID"}, "AWS4-HMAC-SHA256 Credential=AKID/"),
    ],
)
def test_a_test_sends_the_secret_and_tells_only_the_status(owner, trusting, fields, sent):
    with Mock(lambda seen: (401, {}, f"{seen.target} {seen.headers}".encode())) as mock:
        made = owner.post("/credentials", name="a", env="A", hosts=[mock.place], secret=SECRET, **fields)
        verdict = owner.post(f"/credentials/{made['id']}/test", 200)
    assert sent in f"{mock.seen[0].target} {mock.seen[0].headers}"
    assert (verdict["outcome"], verdict["status"]) == ("rejected", 401) and SECRET not in str(verdict)


def test_no_redirect_is_followed_and_no_reply_is_unbounded(trusting):
    with Mock(name="other") as other, Mock(lambda seen: (302, {"Location": other.url}, b"")) as first:
        with pytest.raises(outbound.CallFailed, match="redirect"):
            outbound.new_session().get(first.url)
        assert other.connections == 0
        first.answer = lambda seen: (200, {}, bytes(outbound.MAX_REPLY_BYTES + 1))
        with pytest.raises(outbound.CallFailed, match="more than"):
            outbound.new_session().get(first.url)
        with pytest.raises(outbound.CallFailed, match="certificate"):
            outbound.new_session().get(f"https://a.b.mock.test:{first.port}")


def test_a_call_through_a_proxy_goes_to_the_checked_address_and_cannot_drip_for_ever(monkeypatch):
    asked = []

    def drip(connection):
        asked.append(connection.recv(1000))
        with suppress(OSError):
            connection.sendall(b"HTTP/1.1 200 OK\r\nA: ")
            for _ in range(600):
                connection.sendall(b"a")
                time.sleep(0.1)
            asked.append("to its end")

    monkeypatch.setattr(outbound, "address_rules", lambda: AddressRules(resolver=lambda host: ["8.8.8.8"]))
    monkeypatch.setattr(outbound, "SECONDS", 1)
    with TcpMock(drip) as proxy:
        for name, value in {"https_proxy": f"http://127.0.0.1:{proxy.port}", "no_proxy": "none.test"}.items():
            monkeypatch.setenv(name, value)
        # Were the proxy passed over, this would stop the call.
        monkeypatch.setattr(outbound, "_TlsPool", None)
        with pytest.raises(outbound.CallFailed, match="within"):
            outbound.new_session().get("https://far.example")
    assert len(asked) == 1 and asked[0].startswith(b"CONNECT 8.8.8.8:443")
