"""The right secret, in its own slot, for the right requests."""

from base64 import b64encode
from datetime import UTC, datetime
from hashlib import sha256
from urllib.parse import quote

import pytest
from botocore.auth import S3SigV4Auth, S3SigV4QueryAuth, SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from space_runtime.egress import Binding
from space_runtime.node.gateway import limits
from space_runtime.node.gateway.requests import Origin, Request
from space_runtime.node.gateway.sigv4 import Signing
from space_runtime.wire import WireError
from tests.runtime.gateway.harness import PLACEHOLDER, SECRET


def basic(user, password):
    return "Basic " + b64encode(f"{user}:{password}".encode()).decode()


async def test_a_bearer_token_goes_in_the_manner_that_the_client_chose(session, mock):
    session.grant(api := mock())
    client = session.client()
    for path, sent, expected in [
        ("/", f"Bearer {PLACEHOLDER}", f"Bearer {SECRET}"),
        ("/", f"token {PLACEHOLDER}", f"token {SECRET}"),
        ("/", PLACEHOLDER, SECRET),
        ("/", basic("me", PLACEHOLDER), basic("me", SECRET)),
        ("/", basic(PLACEHOLDER, ""), basic(SECRET, "")),
        ("/", f"Bearer a{PLACEHOLDER}, b", f"Bearer {SECRET}"),
        ("/", None, f"Bearer {SECRET}"),
        ("/a.git/info/refs?service=git-upload-pack", None, basic("x-access-token", SECRET)),
        ("/", "Bearer my-own", "Bearer my-own"),
        ("/", "Basic !", "Basic !"),
        ("/", "Bearer placeholder-of-another-session", "Bearer placeholder-of-another-session"),
    ]:
        await client.get(api.url + path, headers={"Authorization": sent} if sent else {})
        assert api.seen[-1].headers.get_all("Authorization") == [expected]
    assert [entry["credential"] for entry in await session.logged(11)] == ["key"] * 8 + [None] * 3
    assert SECRET not in str(session.entries)


async def test_the_other_kinds_are_told_apart_by_their_placeholders(session, mock):
    api = mock()
    session.grant(api, "header", name="a", placeholder="AAAA", options={"header": "X-Key", "prefix": "Key "})
    session.grant(api, "basic", name="b", placeholder="BBBB", username="real", secret="pass:wörd")
    session.grant(api, "query", name="c", placeholder="CCCC", options={"parameter": "key"})
    session.grant(api, name="d", placeholder="DDDD", secret="fourth")
    client = session.client()
    await client.get(f"{api.url}/?a=%7e&key=CCCC&b&k%65y=2", headers={"x-key": "AAAA"}, auth=("any", "BBBB"))
    await client.get(api.url, headers={"Authorization": "Bearer DDDD"})
    await client.get(api.url)
    three, fourth, none = api.seen
    assert three.target == f"/?a=%7e&key={quote(SECRET, safe='')}&b"
    assert (three.headers["X-Key"], three.headers["Authorization"]) == (
        f"Key {SECRET}",
        basic("real", "pass:wörd"),
    )
    assert (fourth.target, fourth.headers["Authorization"], fourth.headers["X-Key"]) == (
        "/",
        "Bearer fourth",
        None,
    )
    assert (none.target, none.headers["Authorization"], none.headers["X-Key"]) == ("/", None, None)


async def test_a_masked_link_can_be_followed(session, mock):
    api = mock(
        lambda seen: (
            (302, {"Location": f"/b{seen.target[2:]}"}, b"") if "/a" in seen.target[:2] else (200, {}, b"")
        )
    )
    session.grant(api, "query", options={"parameter": "key"})
    reply = await session.client(follow_redirects=True).get(f"{api.url}/a")
    assert reply.url.params["key"].strip("*") == ""
    assert api.seen[1].target == f"/b?key={quote(SECRET, safe='')}"


async def test_the_secret_goes_nowhere_else(session, mock):
    other, plain = mock(name="other"), mock(tls=False)
    api = mock(lambda seen: (307, {"Location": other.url}, b""))
    session.grant(api, only={"paths": ("/v1",)})
    session.grant(plain, name="plain")
    session.allow(api, other)
    client = session.client(headers={"Authorization": f"Bearer {PLACEHOLDER}", "X-Other": PLACEHOLDER})
    await client.post(
        f"{api.url}/v1/{PLACEHOLDER}?a={PLACEHOLDER}", content=PLACEHOLDER, follow_redirects=True
    )
    await client.request("TRACE", f"{api.url}/v1")
    for url in (f"{api.url}/v2", f"{api.url}/v1/%2e%2e/v2", plain.url, other.url):
        await client.get(url)
    first, *rest = api.seen + other.seen + plain.seen
    assert first.headers["Authorization"] == f"Bearer {SECRET}"
    del first.headers["Authorization"]
    assert len(rest) == 6
    assert not [seen for seen in [first, *rest] if SECRET in f"{seen.target} {seen.headers} {seen.body}"]


async def test_rotation_and_revocation_hold_from_the_next_request(session, mock):
    session.grant(api := mock())
    client = session.client()
    await client.get(api.url)
    session.secrets["key"] = {"secret": "rotated"}
    await client.get(api.url)
    session.secrets["key"] = WireError("needs_sign_in", "Sign in again.")
    assert "key: Sign in again." in (await client.get(api.url)).text
    session.secrets["key"] = {"secret": "two\r\nlines"}
    assert "lines" not in (await client.get(api.url)).text
    session.change(credentials=())
    assert (await client.get(api.url)).status_code == 403
    assert [seen.headers["Authorization"] for seen in api.seen] == [f"Bearer {SECRET}", "Bearer rotated"]


def test_the_example_in_the_s3_reference():
    """ "Signature Calculations for the Authorization Header", GET Object."""
    sent = b"AWS4-HMAC-SHA256 Credential=x/20130524/us-east-1/s3/aws4_request,"
    sent += b"SignedHeaders=host;range,Signature=0"
    headers = [
        (b"Host", b"examplebucket.s3.amazonaws.com"),
        (b"Range", b"bytes=0-9"),
        (b"Authorization", sent),
    ]
    headers.append((b"x-amz-content-sha256", sha256().hexdigest().encode()))
    request = Request(Origin("examplebucket.s3.amazonaws.com", 443, True), "GET", "/test.txt", headers)
    keys = {"access_key_id": "EXAMPLE", "secret": "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY"}
    Signing(Binding("a", "a", "aws_sigv4", "x", ()), request).sign(
        keys, b"", datetime(2013, 5, 24, tzinfo=UTC)
    )
    assert request.get(b"authorization").endswith(
        b"=f0e8bdb87c964420e857bd35b5d6ed310bd44f0170aba48dd91039c6036bdb41"
    )


def botocore_agrees(seen, url, service, region="eu-west-1"):
    fields = dict(part.split("=") for part in seen.headers["Authorization"].replace(",", "").split()[1:])
    signed = {name: seen.headers[name] for name in fields["SignedHeaders"].split(";")}
    request = AWSRequest(seen.method, url + seen.target, signed, seen.body)
    request.context["timestamp"] = seen.headers["X-Amz-Date"]
    signer = (S3SigV4Auth if service == "s3" else SigV4Auth)(Credentials("REALKEY", SECRET), service, region)
    text = signer.string_to_sign(request, signer.canonical_request(request))
    return (fields["Credential"], fields["Signature"]) == (
        signer.scope(request),
        signer.signature(text, request),
    )


@pytest.mark.parametrize(
    ("signer", "service", "method", "target", "payload"),
    [
        (SigV4Auth, "sts", "POST", "/", None),
        (SigV4Auth, "lambda", "GET", "/functions//arn%3Aaws%20x/?b=2&a=%2F&a-b=&a=1", None),
        (S3SigV4Auth, "s3", "PUT", "/bucket//a%20b%2B~.txt?uploads", None),
        (SigV4Auth, "s3", "PUT", "/bucket/key", "UNSIGNED-PAYLOAD"),
        (SigV4Auth, "s3", "PUT", "/bucket/key", "STREAMING-UNSIGNED-PAYLOAD-TRAILER"),
        (S3SigV4QueryAuth, "s3", "GET", "/bucket/key?versionId=1", None),
    ],
)
async def test_aws_requests_are_signed_again(session, mock, signer, service, method, target, payload):
    session.grant(api := mock(), "aws_sigv4", access_key_id="REALKEY", session_token="real-token")
    body = b"" if method == "GET" else b"Action=Try"
    headers = {"X-Amz-Meta-A": "two  words", **({"X-Amz-Content-SHA256": payload} if payload else {})}
    request = AWSRequest(method, api.url + target, headers, body)
    signer(Credentials(PLACEHOLDER, PLACEHOLDER), service, "eu-west-1").add_auth(request)
    await session.client().request(method, request.url, headers=dict(request.headers), content=body)
    (seen,) = api.seen
    assert botocore_agrees(seen, api.url, service)
    assert (seen.target, seen.body, seen.headers["X-Amz-Security-Token"]) == (target, body, "real-token")


async def test_aws_requests_that_come_unsigned_or_cannot_be_signed(session, mock, monkeypatch):
    api, vague = mock(), mock()
    session.grant(
        api, "aws_sigv4", options={"region": "eu-west-1", "service": "sqs"}, access_key_id="REALKEY"
    )
    session.grant(vague, "aws_sigv4", name="vague", access_key_id="REALKEY")
    client = session.client()
    await client.post(api.url, content=b"body")
    assert botocore_agrees(api.seen[0], api.url, "sqs")
    assert "a region and a service" in (await client.get(vague.url)).text
    by_chunk = {"X-Amz-Content-SHA256": "STREAMING-AWS4-HMAC-SHA256-PAYLOAD"}
    assert "each chunk" in (await client.put(api.url, headers=by_chunk)).text
    assert (await client.post(api.url, content=bytes(limits.MAX_HELD_BODY_BYTES + 1))).status_code == 413
    monkeypatch.setattr(limits, "MAX_HELD_SESSION_BYTES", 10)
    assert [(await client.post(api.url, content=bytes(size))).status_code for size in (11, 10)] == [503, 200]
    assert len(api.seen + vague.seen) == 2
