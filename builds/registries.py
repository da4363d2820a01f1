"""Reading an image from an OCI registry. Every address, a redirect's too, obeys the address rules."""

import base64
import hashlib
import json
import platform
import re
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode, urljoin, urlsplit

import requests

from builds.limits import MAX_IMAGE_BYTES, MAX_LAYERS
from builds.references import Reference
from tenants import outbound

_MANIFEST_TYPES = (
    "application/vnd.oci.image.index.v1+json, application/vnd.oci.image.manifest.v1+json, "
    "application/vnd.docker.distribution.manifest.list.v2+json, "
    "application/vnd.docker.distribution.manifest.v2+json"
)
_PLATFORM = "linux", {"x86_64": "amd64", "aarch64": "arm64"}.get(platform.machine(), platform.machine())
_DIGEST = re.compile(r"sha256:[0-9a-f]{64}")
_MAX_JSON_BYTES = 4 * 2**20
_JSON_SECONDS = 30
_MAX_HOPS = 6
_MAX_CHALLENGE = 4096
_CHUNK_BYTES = 2**20
_MALFORMED = (ValueError, LookupError, TypeError, AttributeError, RecursionError)


class PullFailed(Exception):
    """Its text is safe to show."""


@dataclass(frozen=True)
class Part:
    digest: str
    size: int


class Registry:
    def __init__(self, reference: Reference, username: str, password: str) -> None:
        self._reference = reference
        self._basic = (
            f"Basic {base64.b64encode(f'{username}:{password}'.encode()).decode()}" if password else ""
        )
        self._authorization = ""

    def parts(self) -> list[Part]:
        """The configuration, and then the layers from the lowest."""
        try:
            manifest = self._manifest(self._reference.version)
            if "manifests" in manifest:
                manifest = self._manifest(_for_this_machine(manifest["manifests"]))
            parts = [
                Part(_digest(each), int(each["size"])) for each in [manifest["config"], *manifest["layers"]]
            ]
        except _MALFORMED:
            raise PullFailed("The registry's answer is not an image's manifest.") from None
        if len(parts) > MAX_LAYERS + 1 or sum(abs(part.size) for part in parts) > MAX_IMAGE_BYTES:
            raise PullFailed(f"An image has at most {MAX_LAYERS} layers and {MAX_IMAGE_BYTES >> 30} GiB.")
        return parts

    @contextmanager
    def read(self, part: Part, seconds: float) -> Iterator[Iterator[bytes]]:
        """The last piece is followed by a failure if they were not what was asked for."""

        def checked(reply: requests.Response) -> Iterator[bytes]:
            digest = hashlib.sha256()
            for chunk in _at_most(reply, part.size):
                digest.update(chunk)
                yield chunk
            if f"sha256:{digest.hexdigest()}" != part.digest:
                raise PullFailed(f"Its part {part.digest[:19]} is damaged.")

        with self._get(f"blobs/{part.digest}", seconds) as reply:
            yield checked(reply)

    def _manifest(self, version: str) -> Any:
        with self._get(f"manifests/{version}", _JSON_SECONDS) as reply:
            body = b"".join(_at_most(reply, _MAX_JSON_BYTES))
        if ":" in version and version != f"sha256:{hashlib.sha256(body).hexdigest()}":
            raise PullFailed("Its manifest doesn't match its digest.")
        return json.loads(body)

    @contextmanager
    def _get(self, path: str, seconds: float) -> Iterator[requests.Response]:
        origin = self._reference.origin
        url, signed_in = f"{origin}/v2/{self._reference.repository}/{path}", False
        for _ in range(_MAX_HOPS):
            at_home = url.startswith(f"{origin}/")
            headers = {"Accept": _MANIFEST_TYPES, "Authorization": self._authorization if at_home else ""}
            with ExitStack() as stack:
                reply = stack.enter_context(outbound.download(url, _filled(headers), seconds))
                if reply.status_code == 200:
                    yield reply
                    return
            if reply.is_redirect:
                url = _fetchable(urljoin(url, reply.headers["Location"]))
            elif reply.status_code == 401 and at_home and not signed_in:
                self._authorization, signed_in = self._answer(reply.headers.get("WWW-Authenticate", "")), True
            else:
                raise PullFailed(self._explain(reply.status_code))
        raise PullFailed("The registry redirected too often.")

    def _answer(self, challenge: str) -> str:
        if not challenge.lower().startswith("bearer "):
            return self._basic
        asked = dict(re.findall(r'\b(\w{1,32})="([^"]*)"', challenge[:_MAX_CHALLENGE]))
        query = _filled(
            {"service": asked.get("service", ""), "scope": f"repository:{self._reference.repository}:pull"}
        )
        realm = _fetchable(asked.get("realm", ""))
        url = f"{realm}{'&' if '?' in realm else '?'}{urlencode(query)}"
        with outbound.download(url, _filled({"Authorization": self._basic}), _JSON_SECONDS) as reply:
            if reply.status_code != 200:
                raise PullFailed(self._explain(reply.status_code))
            body = b"".join(_at_most(reply, _MAX_JSON_BYTES))
        try:
            token = (granted := json.loads(body)).get("token") or granted["access_token"]
            if re.fullmatch(r"[!-~]+", token):
                return f"Bearer {token}"
        except _MALFORMED:
            pass
        raise PullFailed("The registry's sign-in gave no token.")

    def _explain(self, status: int) -> str:
        if status in (401, 403):
            fix = (
                "Check the name, user name and password."
                if self._basic
                else "Give `username` and `password`."
            )
            return f"The registry refused access. {fix}"
        return (
            "The registry has no such image."
            if status == 404
            else f"The registry answered with status {status}."
        )


def _filled(values: dict[str, str]) -> dict[str, str]:
    return {name: value for name, value in values.items() if value}


def _fetchable(url: str) -> str:
    try:
        parts = urlsplit(url)
        if (
            parts.scheme in ("http", "https")
            and parts.hostname
            and parts.port != 0
            and "@" not in parts.netloc
        ):
            return url
    except ValueError:
        pass
    raise PullFailed("The registry pointed to an address that is not a URL.")


def _digest(descriptor: Any) -> str:
    if not _DIGEST.fullmatch(descriptor["digest"]):
        raise ValueError
    return str(descriptor["digest"])


def _for_this_machine(manifests: Any) -> str:
    for each in manifests:
        if tuple(map(each.get("platform", {}).get, ("os", "architecture"))) == _PLATFORM:
            return _digest(each)
    raise PullFailed(f"It has no version for {'/'.join(_PLATFORM)}.")


def _at_most(reply: requests.Response, size: int) -> Iterator[bytes]:
    """Large pieces, but one each second however little comes, so that a slow pull can be cancelled."""
    waiting, due = bytearray(), time.monotonic() + 1
    while chunk := reply.raw.read1(_CHUNK_BYTES, decode_content=False):
        if (size := size - len(chunk)) < 0:
            raise PullFailed("The registry sent more than it had announced.")
        waiting += chunk
        if len(waiting) >= _CHUNK_BYTES or time.monotonic() > due:
            yield bytes(waiting)
            waiting, due = bytearray(), time.monotonic() + 1
    if waiting:
        yield bytes(waiting)
