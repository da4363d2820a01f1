"""The portal's own calls to addresses that a tenant typed. They obey the gateway's address rules."""

import os
import socket
import ssl
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import cache
from typing import Any
from urllib.parse import urlsplit

import requests
from requests.adapters import HTTPAdapter
from urllib3 import HTTPConnectionPool, HTTPSConnectionPool
from urllib3.connection import HTTPConnection, HTTPSConnection
from urllib3.exceptions import HTTPError

from space_runtime.egress import AddressRefused, AddressRules, BadHost, normal_host
from tenants.errors import Invalid

SECONDS = 10
MAX_REPLY_BYTES = 1024 * 1024


class CallFailed(requests.ConnectionError):
    """Its text names the host and the cause, and is safe to show: it has no path, query or header."""


def address_rules() -> AddressRules:
    return AddressRules.from_environment(os.environ)


def check_url(url: str, *, field: str) -> str:
    """For a URL as it is typed. Returns it tidied. Its address is checked at each call, not here."""
    url = url.strip()
    try:
        parts = urlsplit(url)
        host, port = normal_host(parts.hostname or ""), parts.port or 80
    except ValueError:
        raise Invalid(f"{field}: Give a whole URL, such as https://example.com/path.", field=field) from None
    if "@" in parts.netloc or not url.isprintable() or " " in url:
        raise Invalid(f"{field}: A URL may hold no password, space or control character.", field=field)
    if parts.scheme != "https" and not (parts.scheme == "http" and _is_operators(host, port)):
        raise Invalid(f"{field}: Give an https URL. Plain http is for the operator's hosts.", field=field)
    return url


def guard(session: requests.Session) -> requests.Session:
    """Every call of this session is checked, bounded in time and size, and follows no redirect."""
    session.trust_env = False  # It would send the machine's .netrc to a tenant's host.
    for scheme in ("http://", "https://"):
        session.mount(scheme, _Adapter())
    return session


def new_session() -> requests.Session:
    return guard(requests.Session())


def _is_operators(host: str, port: int) -> bool:
    return address_rules().is_named(host, port)


@cache
def _trust(bundle: str | None) -> ssl.SSLContext:
    return ssl.create_default_context(cafile=bundle)


class _Call(threading.local):
    """urllib3 gives a connection no way to know the request that it is made for."""

    addresses: list[str]
    sockets: list[socket.socket]


_call = _Call()


class _Dials:
    """Dials what was checked, so a name can't lead elsewhere the second time."""

    port: int

    def _new_conn(self) -> socket.socket:
        failure: OSError = socket.gaierror()
        for address in _call.addresses:
            try:
                dialled = socket.create_connection((address, self.port), SECONDS / len(_call.addresses))
                _call.sockets.append(dialled.dup())
                dialled.settimeout(SECONDS)
                return dialled
            except OSError as error:
                failure = error
        raise failure


class _Pool(HTTPConnectionPool):
    ConnectionCls = type("Connection", (_Dials, HTTPConnection), {})


class _TlsPool(HTTPSConnectionPool):
    ConnectionCls = type("Connection", (_Dials, HTTPSConnection), {})


class _ToProxy(HTTPSConnection):
    def _new_conn(self) -> socket.socket:
        _call.sockets.append((dialled := super()._new_conn()).dup())
        return dialled


class _ProxiedPool(HTTPSConnectionPool):
    ConnectionCls = _ToProxy


class _Adapter(HTTPAdapter):
    def get_connection_with_tls_context(self, request: Any, *args: Any, **options: Any) -> Any:
        parts = urlsplit(request.url)
        host, secure = normal_host(parts.hostname or ""), parts.scheme == "https"
        port = parts.port or (443 if secure else 80)
        if not secure and not _is_operators(host, port):
            raise CallFailed(f"{host} must be reached over https.")
        proxy = requests.utils.select_proxy(request.url, requests.utils.get_environ_proxies(request.url))
        rules = address_rules()
        by_name = proxy and secure and rules.proxy_resolves and not rules.is_named(host, port)
        try:
            _call.addresses = rules.resolve(host, port)
        except socket.gaierror:
            if not by_name:
                raise CallFailed(f"The name {host} was not found.") from None
        if not secure:
            return _Pool(host, port)
        trust = _trust(os.environ.get("SSL_CERT_FILE"))
        if not proxy or _is_operators(host, port):
            return _TlsPool(host, port, ssl_context=trust)
        manager = self.proxy_manager_for(proxy if "://" in proxy else f"http://{proxy}")
        manager.pool_classes_by_scheme = {"https": _ProxiedPool}
        checked = {"ssl_context": trust, "server_hostname": host}
        request.headers.setdefault("Host", parts.netloc)
        target = host if by_name else min(_call.addresses, key=lambda address: ":" in address)
        return manager.connection_from_host(target, port, "https", pool_kwargs=checked)

    def cert_verify(self, conn: Any, url: Any, verify: Any, cert: Any) -> None:
        """The pool's context verifies, whatever a caller asks for."""

    def begin(self, request: requests.PreparedRequest) -> requests.Response:
        return super().send(request, stream=True, timeout=SECONDS)

    def send(self, request: requests.PreparedRequest, *args: Any, **options: Any) -> requests.Response:
        host = urlsplit(str(request.url)).hostname
        with _bounded(host, SECONDS), self.begin(request) as reply:
            body = reply.raw.read(MAX_REPLY_BYTES + 1, decode_content=True)
        if len(body) > MAX_REPLY_BYTES:
            raise CallFailed(f"{host} answered with more than {MAX_REPLY_BYTES} bytes.")
        if reply.is_redirect:
            raise CallFailed(f"{host} answered with a redirect, which is not followed. Give the final URL.")
        vars(reply).update(_content=body, _content_consumed=True)
        return reply


@contextmanager
def download(url: str, headers: dict[str, str], seconds: float) -> Iterator[requests.Response]:
    """A GET whose body the caller reads and bounds. It follows no redirect."""
    with (
        _bounded(urlsplit(url).hostname, seconds),
        closing(_Adapter()) as adapter,
        adapter.begin(requests.Request("GET", url, headers=headers).prepare()) as reply,
    ):
        yield reply


@contextmanager
def _bounded(host: str | None, seconds: float) -> Iterator[None]:
    _call.sockets = []
    sockets = _call.sockets
    # A timeout on each read would let a slow drip go on for ever.
    deadline = threading.Timer(seconds, _cut, [sockets])
    deadline.daemon = True
    ends = time.monotonic() + seconds
    deadline.start()
    try:
        yield
        if time.monotonic() >= ends:
            raise TimeoutError
    except CallFailed:
        raise
    except (AddressRefused, BadHost) as error:
        raise CallFailed(str(error)) from None
    except requests.exceptions.SSLError:
        raise CallFailed(f"{host} has no TLS certificate that this server trusts.") from None
    except (OSError, HTTPError):
        late = time.monotonic() >= ends
        why = f"did not answer within {seconds:g} seconds" if late else "could not be reached"
        raise CallFailed(f"{host} {why}.") from None
    finally:
        deadline.cancel()
        _cut(sockets)


def _cut(sockets: list[socket.socket]) -> None:
    for each in sockets:
        with suppress(OSError), each:
            each.shutdown(socket.SHUT_RDWR)
