"""One repository of an OCI registry, behind a password or a token service. Every call blocks."""

import base64
import re
import ssl
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, Self

import httpx2

from space_runtime.node.backends.base import BackendError
from space_runtime.node.backends.kubernetes.oci import MANIFEST_TYPE, digest_of
from space_runtime.node.backends.kubernetes.settings import PREFIX

_TIMEOUT = httpx2.Timeout(300, connect=15)


class Repository:
    def __init__(self, address: str, login: str) -> None:
        scheme, _, self.name = address.rpartition("://")
        host, _, self._path = self.name.partition("/")
        self._base = httpx2.URL(f"{scheme or 'https'}://{host}/v2/{self._path}/")
        self._login = {"Authorization": f"Basic {base64.b64encode(login.encode()).decode()}"} if login else {}
        self._pass: dict[str, str] = {}
        self._http = httpx2.Client(verify=ssl.create_default_context(), timeout=_TIMEOUT)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        self._http.close()

    def find(self, tag: str) -> str | None:
        """The digest of the image that has this tag."""
        reply = self._ask("GET", f"manifests/{tag}", {"Accept": MANIFEST_TYPE}, may_be_absent=True)
        return digest_of(reply.content) if reply.is_success else None

    def push_blob(self, digest: str, size: int, content: Callable[[], Iterable[bytes]]) -> None:
        if self._ask("HEAD", f"blobs/{digest}", {}, may_be_absent=True).status_code == 404:
            place = self._base.join(self._ask("POST", "blobs/uploads/", {}).headers.get("Location", ""))
            headers = {"Content-Type": "application/octet-stream", "Content-Length": str(size)}
            self._ask("PUT", str(place.copy_add_param("digest", digest)), headers, content)

    def push_manifest(self, tag: str, manifest: bytes) -> str:
        self._ask("PUT", f"manifests/{tag}", {"Content-Type": MANIFEST_TYPE}, lambda: manifest)
        return digest_of(manifest)

    def _ask(
        self,
        method: str,
        place: str,
        headers: dict[str, str],
        content: Callable[[], Any] = lambda: None,
        *,
        may_be_absent: bool = False,
    ) -> httpx2.Response:
        url = self._base.join(place)
        # An upload may be sent on to a bucket, which must not get the login.
        is_home = (url.scheme, url.netloc) == (self._base.scheme, self._base.netloc)

        def send() -> httpx2.Response:
            return self._http.request(
                method, url, headers=headers | (self._pass if is_home else {}), content=content()
            )

        try:
            if (reply := send()).status_code == 401 and is_home:
                self._answer(reply.headers.get("WWW-Authenticate", ""))
                reply = send()
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            cause = str(error) or type(error).__name__
            raise BackendError(f"The registry of {self.name} is out of reach ({cause}).") from None
        if reply.is_success or (may_be_absent and (reply.status_code == 404 or reply.is_redirect)):
            return reply
        raise self._refusal(reply)

    def _answer(self, challenge: str) -> None:
        if not challenge.lower().startswith("bearer"):
            self._pass = self._login
            return
        terms = dict(re.findall(r'(\w+)="([^"]*)"', challenge))
        service = httpx2.URL(terms.get("realm", ""))
        if service.scheme not in ("https", self._base.scheme):
            raise BackendError(f"The registry of {self.name} wants its login sent without TLS.")
        wanted = {"service": terms.get("service", ""), "scope": f"repository:{self._path}:pull,push"}
        reply = self._http.get(service.copy_merge_params(wanted), headers=self._login)
        with suppress(ValueError, AttributeError):
            if reply.is_success and (token := reply.json().get("token") or reply.json().get("access_token")):
                self._pass = {"Authorization": f"Bearer {token}"}
                return
        raise self._refusal(reply)

    def _refusal(self, reply: httpx2.Response) -> BackendError:
        said = ""
        with suppress(ValueError, LookupError, TypeError):
            said = f": {reply.json()['errors'][0]['message']!s:.200}"
        hint = f" Check {PREFIX}REGISTRY_LOGIN." if reply.status_code in (401, 403) else ""
        return BackendError(f"The registry of {self.name} answered {reply.status_code}{said}.{hint}")
