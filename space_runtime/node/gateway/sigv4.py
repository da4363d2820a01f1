"""AWS Signature Version 4. The client signs with a placeholder, and the request is signed again here."""

import hmac
import re
from collections.abc import Mapping
from datetime import datetime
from hashlib import sha256
from urllib.parse import quote, unquote, unquote_to_bytes

from space_runtime.egress import Binding
from space_runtime.node.gateway.refusals import bad_request
from space_runtime.node.gateway.requests import Request

PRESIGNED_BY = ("X-Amz-Credential", "AWSAccessKeyId")
_PRESIGNING = {
    *PRESIGNED_BY,
    *("X-Amz-Algorithm", "X-Amz-Date", "X-Amz-Expires", "X-Amz-SignedHeaders", "X-Amz-Signature"),
    *("X-Amz-Security-Token", "x-amz-security-token", "Signature", "Expires"),
}
_ALGORITHM = "AWS4-HMAC-SHA256"
_PAYLOAD = b"X-Amz-Content-SHA256"
_SCOPE = re.compile(r"/[0-9]{8}/([a-z0-9-]{1,64})/([\w.-]{1,64})/aws4_request", re.A)
_SIGNED = re.compile(rb"SignedHeaders=([^,\s]+)")
_REGION = re.compile(r"[a-z]{2,4}(-[a-z]+)+-[0-9]+")
_LIKE_S3 = ("s3", "s3-outposts", "s3-object-lambda", "s3express")


class Signing:
    def __init__(self, binding: Binding, request: Request) -> None:
        self._request = request
        sent = request.get(b"authorization") or b""
        declared = request.get(_PAYLOAD) or b""
        if sent.startswith(b"AWS4-ECDSA") or declared.startswith(b"STREAMING-AWS4"):
            raise bad_request(
                "SigV4A, and uploads with a signature on each chunk, can't be signed again. "
                "Switch off the SDK's chunked encoding or payload signing."
            )
        scope = _SCOPE.search(sent.decode("latin-1") or unquote(request.target))
        region, service = (scope[1], scope[2]) if scope else _scope_of_host(request.origin.host)
        self._region = binding.options.get("region") or region
        self._service = binding.options.get("service") or service
        if not self._region or not self._service:
            raise bad_request(
                f"Sign the request with an AWS SDK, or give {binding.name} a region and a service."
            )
        self._also_signed = set(listed[1].lower().split(b";")) if (listed := _SIGNED.search(sent)) else set()
        if not declared and self._service in _LIKE_S3:
            request.put(_PAYLOAD, b"UNSIGNED-PAYLOAD")

    @property
    def needs_body(self) -> bool:
        """AWS checks a declared hash against the body, so then the body can stream."""
        return self._request.has_body and not self._request.get(_PAYLOAD)

    def sign(self, values: Mapping[str, str], body: bytes, now: datetime) -> None:
        request, stamp = self._request, now.strftime("%Y%m%dT%H%M%SZ")
        pairs = [pair for pair in request.target.partition("?")[2].split("&") if pair]
        if any(pair.partition("=")[0] in PRESIGNED_BY for pair in pairs):
            pairs = [pair for pair in pairs if pair.partition("=")[0] not in _PRESIGNING]
            request.target = f"{request.path}?{'&'.join(pairs)}".removesuffix("?")
        request.put(b"X-Amz-Date", stamp.encode())
        request.put(b"X-Amz-Security-Token", values.get("session_token", "").encode() or None)

        wanted = (self._also_signed | {b"host", b"content-type", b"content-md5"}) - {b"authorization"}
        signed: dict[bytes, list[bytes]] = {}
        for name, value in request.headers:
            if name.lower() in wanted or name.lower().startswith(b"x-amz-"):
                signed.setdefault(name.lower(), []).append(b" ".join(value.split()))
        names = b";".join(sorted(signed))
        query = sorted((_encoded(key), _encoded(text)) for key, _, text in (p.partition("=") for p in pairs))
        canonical = [
            request.method.encode(),
            self._path().encode(),
            "&".join(map("=".join, query)).encode(),
            b"".join(name + b":" + b",".join(signed[name]) + b"\n" for name in sorted(signed)),
            names,
            request.get(_PAYLOAD) or sha256(body).hexdigest().encode(),
        ]
        scope = [stamp[:8], self._region, self._service, "aws4_request"]
        text = "\n".join([_ALGORITHM, stamp, "/".join(scope), sha256(b"\n".join(canonical)).hexdigest()])
        mac = f"AWS4{values['secret']}".encode()
        for step in [*scope, text]:
            mac = hmac.digest(mac, step.encode(), "sha256")
        credential = "/".join([values["access_key_id"], *scope])
        proof = f"{_ALGORITHM} Credential={credential}, SignedHeaders={names.decode()}, Signature={mac.hex()}"
        request.put(b"Authorization", proof.encode())

    def _path(self) -> str:
        path = self._request.path
        if self._service in _LIKE_S3:
            return "/".join(quote(unquote_to_bytes(segment), safe="") for segment in path.split("/"))
        segments: list[str] = []
        for segment in path.split("/"):
            if segment == "..":
                del segments[-1:]
            elif segment not in ("", "."):
                segments.append(segment)
        return quote("/" + "/".join(segments) + ("/" if segments and path.endswith("/") else ""))


def _encoded(text: str) -> str:
    return quote(unquote_to_bytes(text.replace("+", " ")), safe="")


def _scope_of_host(host: str) -> tuple[str, str]:
    """For a client that didn't sign at all, from the usual SERVICE.REGION.amazonaws.com."""
    labels = host.removesuffix(".amazonaws.com").split(".")
    if not host.endswith(".amazonaws.com"):
        return "", ""
    if len(labels) > 1 and _REGION.fullmatch(labels[-1]):
        return labels[-1], labels[-2]
    return labels[-2] if len(labels) > 1 and _REGION.fullmatch(labels[-2]) else "us-east-1", labels[-1]
