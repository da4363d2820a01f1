"""What is not allowed goes nowhere, and the client is told why."""

import asyncio
import ssl
from base64 import b64encode
from dataclasses import replace

import pytest
import trustme

from space_runtime.egress import BadHost
from space_runtime.node.gateway import Registry, limits
from space_runtime.node.gateway.proxies import Proxies
from space_runtime.wire import WireError
from tests.runtime.gateway.harness import HELP_URL, chunk, head_of, request, rest_of, trusting

PUBLIC = "93.184.215.14"


def reason(reply):
    return reply.status_code, reply.headers.get("X-Space-Refusal")


@pytest.mark.parametrize("url", ["https://Some.Example/a?key=hush", "http://some.example./a?key=hush"])
async def test_a_refusal_names_the_host_and_the_way_to_allow_it(session, url):
    client = session.client()
    reply = await client.get(url)
    as_json = await client.get(url, headers={"npm-command": "install"})
    assert reason(reply) == (403, "not_allowed")
    for text in (reply.text, reply.reason_phrase, as_json.json()["error"]):
        assert "some.example is not allowed" in text and HELP_URL in text
    assert (await client.head(url)).status_code == 403
    assert session.looked_up == session.dialled == []
    entry = (await session.logged())[0]
    assert entry == entry | {"host": "some.example", "path": "/a", "outcome": "refused", "status": 403}
    assert "hush" not in str(session.entries)


async def test_a_bare_connect_is_refused_in_its_status_line(session):
    reader, writer = await session.connect()
    writer.write(b"CONNECT some.example:22 HTTP/1.0\r\n\r\n")
    assert (await reader.readline()).startswith(b"HTTP/1.1 403 Space Portal gateway: some.example:22 is not")


async def test_methods_and_paths_hold_on_every_request(session, mock):
    session.allow(api := mock(), methods=("GET",), paths=("/open",))
    client = session.client()
    assert (await client.get(f"{api.url}/open/a")).status_code == 200
    for method, path, headers in [
        ("POST", "/open", {}),
        ("GET", "/opened", {}),
        ("GET", "/open/%2e%2e/shut", {}),
        ("GET", "/open", {"X-HTTP-Method-Override": "DELETE"}),
        ("GET", "/open", {"X-Original-URL": "/shut"}),
    ]:
        assert reason(await client.request(method, api.url + path, headers=headers)) == (403, "not_allowed")
    assert len(api.seen) == 1


@pytest.mark.parametrize("wrong", ["server name", "host", "port", "url", "scheme", "second request"])
async def test_target_server_name_and_host_must_agree(session, mock, wrong):
    api = mock()
    session.allow(api, other := f"other.mock.test:{api.port}")
    careless = trusting()
    careless.check_hostname = False
    name = "other.mock.test" if wrong == "server name" else None
    reader, writer = await session.tunnel(api.place, name=name, context=careless)
    if wrong == "second request":
        writer.write(request(api.place))
    host = {"host": other, "second request": other, "port": f"{api.host}:1"}.get(wrong, api.place)
    target = {"url": f"https://{other}/", "scheme": f"http://{api.place}/"}.get(wrong, "/")
    writer.write(request(host, f"GET {target}"))
    assert b"X-Space-Refusal: mismatch" in await rest_of(reader)
    assert api.connections == len(api.seen) == (wrong == "second request")


async def test_a_client_that_rejects_the_certificate_is_logged(session, mock):
    session.allow(api := mock())
    for more in ({"name": "other.mock.test"}, {"context": ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)}):
        with pytest.raises(ssl.SSLCertVerificationError):
            await session.tunnel(api.place, **more)
    assert [entry["reason"] for entry in await session.logged(2)] == ["mismatch", "handshake"]
    assert api.connections == 0


@pytest.mark.parametrize(
    "host", ["a" * 60 + ".long-name.example", "under_score.example", PUBLIC, "[2606:2800::1]"]
)
async def test_a_strict_client_accepts_the_certificate_for_any_host(session, host):
    context = trusting()
    context.check_hostname = "_" not in host  # OpenSSL is free to refuse such a name.
    _, writer = await session.tunnel(f"{host}:443", name=host.strip("[]"), context=context)
    assert writer.get_extra_info("peercert")["subjectAltName"]


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        (["Content-Length: 5", "Transfer-Encoding: chunked"], 400),
        (["Content-Length: 5", "Content-Length: 6"], 400),
        (["Content-Length: +5"], 400),
        (["Transfer-Encoding: gzip, chunked"], 400),
        (["Transfer-Encoding : chunked"], 400),
        (["Host: other.mock.test"], 400),
        (["X-A: b\rX-C: d"], 400),
        (["X-Long: " + "a" * limits.MAX_HEAD_BYTES], 431),
    ],
)
async def test_a_request_that_could_be_read_two_ways_is_not_sent(session, mock, headers, status):
    session.allow(api := mock())
    reader, writer = await session.tunnel(api.place)
    writer.write(request(api.place, "POST /", *headers) + b"0\r\n\r\n" + request(api.place))
    assert (await head_of(reader)).startswith(b"HTTP/1.1 %d " % status)
    assert api.connections == 0


@pytest.mark.parametrize(
    "text",
    [
        "GET / HTTP/1.1\r\nHost: a",
        "CONNECT a:0 HTTP/1.0",
        "CONNECT 0x7f.1:80 HTTP/1.0",
        "GET ftp://a/ HTTP/1.0",
        "\0",
    ],
)
async def test_nonsense_gets_a_400(session, text):
    reader, writer = await session.connect()
    writer.write(text.encode() + b"\r\n\r\n")
    assert (await head_of(reader)).startswith(b"HTTP/1.1 400 ")


@pytest.mark.parametrize("how", ["web rule", "wildcard", "grant", "paths"])
async def test_plain_tcp_needs_a_rule_of_its_own(session, mock, how):
    api = mock(tls=False)
    if how == "grant":
        session.grant(api)
    else:
        more = {"web rule": {"protocol": "web"}, "paths": {"paths": ("/",)}}.get(how, {})
        session.allow(f"*.mock.test:{api.port}" if how == "wildcard" else api, **more)
    reader, writer = await session.tunnel(api.place, tls=False)
    writer.write(b"SSH-2.0-OpenSSH\r\n")
    assert b"needs a TCP rule" in await rest_of(reader)
    assert api.connections == 0


@pytest.mark.parametrize(
    "answers", [["10.0.0.1"], [PUBLIC, "127.0.0.1"], ["::ffff:192.168.0.1"], ["169.254.169.254"]]
)
async def test_a_name_that_leads_inwards_is_not_dialled(session, answers):
    session.allow("inside.example")
    session.names["inside.example"] = answers
    reply = await session.client().get("https://inside.example")
    assert reason(reply) == (403, "private_address")
    assert session.dialled == [] and answers[-1] not in reply.text


async def test_only_the_addresses_that_were_checked_are_dialled(session):
    session.change(public_internet=True)
    session.names["site.example"] = ["2606:2800::1", "2606:2800::2", PUBLIC]
    client = session.client()
    assert reason(await client.get("https://site.example")) == (502, "upstream")
    assert reason(await client.get("https://site.example:8443")) == (403, "not_allowed")
    assert reason(await client.get("https://api.mock.test")) == (403, "private_address")
    assert session.looked_up == ["site.example"]
    assert session.dialled == [("2606:2800::1", 443), (PUBLIC, 443), ("2606:2800::2", 443)]


async def test_connections_share_a_look_up_but_not_its_check(session, mock, monkeypatch):
    monkeypatch.setattr(limits, "ANSWER_SECONDS", 3600)
    api = mock()
    session.configure(private=api.place)
    session.allow(api, f"{api.host}:8443")
    assert reason(await session.client().get(api.url)) == (502, "upstream"), "a failure is not remembered"
    session.names[api.host] = ["127.0.0.1"]
    replies = await asyncio.gather(*(session.client().get(api.url) for _ in range(20)))
    assert {reply.status_code for reply in replies} == {200}
    assert reason(await session.client().get(f"https://{api.host}:8443")) == (403, "private_address")
    assert session.looked_up == [api.host] * 2


async def test_only_so_many_of_a_names_addresses_are_kept(session):
    session.change(public_internet=True)
    session.names["many.example"] = [*(f"2606:2800::{n + 1:x}" for n in range(4000)), PUBLIC]
    assert reason(await session.client().get("https://many.example")) == (502, "upstream")
    assert len(session.dialled) == limits.MAX_ADDRESSES and (PUBLIC, 443) in session.dialled


async def test_an_old_answer_is_asked_for_again(session, mock, monkeypatch):
    monkeypatch.setattr(limits, "ANSWER_SECONDS", 0)
    api = mock()
    session.configure(private=api.place)
    session.allow(api)
    for address, status in (("127.0.0.1", 200), (PUBLIC, 502)):
        session.names[api.host] = [address]
        assert (await session.client().get(api.url)).status_code == status
    assert [address for address, _ in session.dialled] == ["127.0.0.1", PUBLIC]


@pytest.mark.parametrize("flaw", ["authority", "name", "no tls"])
async def test_a_server_that_cannot_prove_its_name_gets_nothing(session, mock, flaw):
    api = mock(name="two.deep" if flaw == "name" else "api", tls=flaw != "no tls")
    if flaw == "authority":
        trustme.CA().issue_cert(api.host).configure_cert(api._server.context)
    session.grant(api)
    assert reason(await session.client().get(f"https://{api.place}")) == (502, "upstream")
    assert api.seen == [] and (await session.logged())[0]["credential"] is None


async def test_a_registry_is_read_only_and_its_password_stays_on_the_node(session, mock):
    mirror = mock(lambda seen: (200, {}, f"{seen.headers['Authorization']} mirror-password".encode()))
    token = b64encode(b"reader:mirror-password").decode()
    registries = [
        Registry(f"{mirror.url}/pypi/", "Bearer other-token"),
        Registry(f"{mirror.url}/npm/", f"Basic {token}"),
    ]
    session.configure(registries, private="")
    session.names[mirror.host] = ["127.0.0.1"]
    client = session.client()
    assert reason(await client.get(mirror.url)) == (403, "not_allowed")
    session.change(registries=True)
    assert (await client.get(f"{mirror.url}/npm/left-pad")).text == f"Basic {'*' * len(token)} {'*' * 15}"
    assert (await client.post(f"{mirror.url}/npm/-/npm/v1/security/advisories/bulk")).status_code == 200
    for method, path in [("PUT", "/npm/a"), ("POST", "/npm/a"), ("POST", "/a?/-/npm/v1/security/audits")]:
        assert "only for reading" in (await client.request(method, mirror.url + path)).text
    assert [seen.headers["Authorization"] for seen in mirror.seen] == [f"Basic {token}"] * 2
    session.allow(mirror)
    await client.put(f"{mirror.url}/npm/a")
    assert "Authorization" not in mirror.seen[-1].headers


async def endless(reader, writer):
    await head_of(reader)
    writer.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n" + chunk(b"data: 1\n\n"))
    await reader.read()


@pytest.mark.parametrize("ending", ["rule", "tcp rule", "grant", "expiry", "no answer"])
async def test_an_open_connection_ends_with_its_right(session, monkeypatch, ending):
    monkeypatch.setattr(limits, "RECHECK_SECONDS", 0.05 if ending == "expiry" else 600)
    place, kept = [await session.server(endless, tls=False) for _ in range(2)]
    if ending in ("grant", "expiry"):
        place = await session.server(endless)
        session.grant(place)
    session.allow(kept)
    session.allow(place, protocol="tcp" if ending == "tcp rule" else "web")
    readers = []
    for each in (kept, place):
        reader, writer = await session.tunnel(each, tls=each == place and ending in ("grant", "expiry"))
        writer.write(request(each))
        await reader.readuntil(b"data: 1\n\n\r\n")
        readers.append(reader)

    session.change(credentials=(), rules=session.current.rules[: 1 if "rule" in ending else 2])
    if ending == "no answer":
        session.portal_error = WireError("node_away", "Gone.")
    if ending != "expiry":
        await session.gateway.refresh()
    assert await rest_of(readers[1]) == b""
    assert (await session.logged())[0]["reason"] == "revoked"
    assert ending == "no answer" or not readers[0].at_eof()


async def test_a_long_exchange_is_logged_while_open_and_ended_when_silent(session, monkeypatch):
    monkeypatch.setattr(limits, "RECHECK_SECONDS", 0.02)
    session.allow(place := await session.server(endless))
    reader, writer = await session.tunnel(place)
    writer.write(request(place))
    await head_of(reader)
    while not session.entries:
        await asyncio.sleep(0.01)
    monkeypatch.setattr(limits, "SILENT_SECONDS", 0)
    await session.logged()
    first, last = session.entries
    assert (first["ms"], first["id"], last["reason"]) == (None, last["id"], "timeout")


async def test_nothing_passes_while_the_policy_is_unknown(session, mock):
    session.allow(api := mock(tls=False))
    session.portal_error = WireError("node_away", "Gone.")
    assert reason(await session.client().get(api.url)) == (503, "unavailable")
    assert api.connections == 0


@pytest.mark.parametrize(
    "bounds", [{"MAX_CONNECTIONS": 2}, {"MAX_NODE_CONNECTIONS": 0, "ASSURED_CONNECTIONS": 2}]
)
async def test_connections_are_counted_and_a_full_node_leaves_each_session_some(session, monkeypatch, bounds):
    for name, value in bounds.items():
        monkeypatch.setattr(limits, name, value)
    for _ in range(2):
        await session.tunnel("space.internal:443")
    reader, _ = await session.connect()
    assert b"Too many connections" in await head_of(reader)


async def test_the_nodes_proxy_is_used_and_its_password_kept(session, mock):
    api, heads = mock(), []

    async def copy(reader, writer):
        while data := await reader.read(65536):
            writer.write(data)
        writer.close()

    async def proxy(reader, writer):
        heads.append(head := await head_of(reader))
        if head.startswith(f"CONNECT {api.place} ".encode()):
            far_reader, far_writer = await asyncio.open_connection("127.0.0.1", api.port)
            writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
            await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer))
        else:
            writer.write(b"HTTP/1.1 %d No\r\n\r\n" % (400 if b"/echo" in head else 407) + head)

    url = f"http://node:p%40ssword@127.0.0.1:{await session.listen(proxy)}"
    proxies = Proxies.from_environment(
        {"https_proxy": url, "HTTP_PROXY": url, "NO_PROXY": "x, .near.example"}
    )
    session.configure(proxies=proxies, private="")
    session.upstream.addresses = replace(session.upstream.addresses, proxy_resolves=True)
    session.allow(api, "*.near.example", "far.example", "inside.example")
    session.names |= {"a.near.example": [PUBLIC], "inside.example": ["10.0.0.1"]}
    client, token = session.client(), b64encode(b"node:p@ssword")

    assert (await client.get(api.url)).text == "ok"
    assert "Proxy-Authorization" not in api.seen[0].headers
    echo = await client.get("http://far.example/echo", headers={"Accept-Encoding": "br, gzip"})
    assert b"Accept-Encoding: gzip\r\n" in echo.content
    assert b"GET http://far.example/echo " in echo.content and token not in echo.content
    for scheme in ("http", "https"):
        assert "proxy answered 407" in (await client.get(f"{scheme}://far.example")).text
    assert reason(await client.get("https://inside.example")) == (403, "private_address")
    await client.get("https://a.near.example")
    assert session.dialled[-1] == (PUBLIC, 443)
    assert len(heads) == 4 and all(token in head for head in heads)
    assert "ssword" not in repr(proxies) + str(session.entries)


async def test_a_proxy_is_given_the_address_that_was_checked_unless_the_operator_named_the_host(session):
    asked = []

    async def proxy(reader, writer):
        asked.append((await head_of(reader)).partition(b" HTTP")[0].decode())
        writer.write(b"HTTP/1.1 403 No\r\n\r\n")

    url = f"http://127.0.0.1:{await session.listen(proxy)}"
    session.configure(
        proxies=Proxies.from_environment({"https_proxy": url, "http_proxy": url}), private="named.example"
    )
    session.allow("named.example")
    session.change(public_internet=True)
    session.names["far.example"] = [PUBLIC]
    for scheme in ("https", "http"):
        assert "SPACE_EGRESS_PROXY_RESOLVES" in (await session.client().get(f"{scheme}://far.example")).text
        assert (await session.client().get(f"{scheme}://wiki")).status_code == 502
    await session.client().get("https://named.example")
    assert asked == [f"CONNECT {PUBLIC}:443", f"CONNECT {PUBLIC}:80", "CONNECT named.example:443"]


def test_a_proxy_setting_that_makes_no_sense_is_not_repeated():
    with pytest.raises(BadHost, match="HTTPS_PROXY must be") as caught:
        Proxies.from_environment({"HTTPS_PROXY": "socks5://me:hush@proxy.example"})
    assert "hush" not in str(caught.value)


@pytest.mark.parametrize(
    ("entry", "host", "direct"),
    [
        ("*", "a.example", True),
        ("example.com", "a.example.com", True),
        ("example.com", "badexample.com", False),
        ("*.example.com:443", "a.example.com", True),
        ("example.com:80", "example.com", False),
        ("10.0.0.0/8", "10.1.2.3", True),
        ("[::1]:443", "::1", True),
        ("2.3", "10.1.2.3", False),
    ],
)
def test_no_proxy(entry, host, direct):
    proxies = Proxies.from_environment({"HTTPS_PROXY": "proxy.example:3128", "no_proxy": entry})
    assert (proxies.choose(host, 443, plain_http=False) is None) == direct
