"""One connection from a sandbox, from its first byte to its last."""

import asyncio
import json
import ssl
from contextlib import suppress
from dataclasses import replace
from http import HTTPStatus
from typing import NoReturn

import h11

from space_runtime.egress import Policy
from space_runtime.node.gateway import limits, permits
from space_runtime.node.gateway.certificates import asked_names
from space_runtime.node.gateway.context import Line
from space_runtime.node.gateway.exchange import Exchange, hold_body
from space_runtime.node.gateway.owner import INTERNAL_HOST
from space_runtime.node.gateway.peers import Peer
from space_runtime.node.gateway.pipes import Pipe, Rewound, read_within, stop
from space_runtime.node.gateway.records import scheme_of
from space_runtime.node.gateway.refusals import Refusal, bad_request, upstream_failed
from space_runtime.node.gateway.requests import Origin, Request, head_too_large, value_of
from space_runtime.node.gateway.sniffing import sniff
from space_runtime.node.gateway.splicing import splice
from space_runtime.node.gateway.tls import TlsPipe
from space_runtime.node.gateway.upstream import Route
from space_runtime.wire import WireError

_ESTABLISHED = b"HTTP/1.1 200 Connection established\r\n\r\n"


class Connection:
    def __init__(self, line: Line, pipe: Pipe) -> None:
        self._line, self._shared, self._raw = line, line.shared, pipe
        self._registries = line.shared.upstream.registries
        # What the client reads: the same pipe, or TLS over it.
        self._pipe = pipe
        self._client: Peer | None = None
        self._head: h11.Request | None = None

    async def run(self, origin: Origin | None) -> None:
        """With an origin the client dialled it directly. Without one it speaks to a proxy."""
        try:
            await (self._tunnel(origin) if origin else self._requests(None))
        except Refusal as refusal:
            await self._refuse(refusal)
        finally:
            self._line.hang_up()
        await self._pipe.end()
        # Closing on a client that is still sending would lose it the reply.
        with suppress(TimeoutError):
            async with asyncio.timeout(limits.LINGER_SECONDS):
                while await self._raw.read():
                    pass

    async def _refuse(self, refusal: Refusal) -> None:
        client, head = self._client, self._head
        if client is None:
            return await self._pipe.write(refusal.as_bytes())
        if client.http.our_state not in (h11.IDLE, h11.SEND_RESPONSE):
            await client.flush()
            raise WireError(refusal.reason, refusal.message)
        asked = head.headers.raw_items() if head else []
        wants_json = b"json" in (value_of(asked, b"accept") or b"") or value_of(asked, b"npm-command")
        headers, body = refusal.reply(as_json=bool(wants_json))
        client.queue(h11.Response(status_code=refusal.status, reason=refusal.phrase, headers=headers))
        await client.send(h11.Data(b"" if head and head.method == b"HEAD" else body), h11.EndOfMessage())

    def _refused(self, protocol: str, origin: Origin, refusal: Refusal) -> NoReturn:
        with self._line.recording(protocol, origin):
            raise refusal

    async def _policy(self, origin: Origin) -> Policy:
        try:
            return await self._shared.policy()
        except Refusal as refusal:
            self._refused(_likely_protocol(origin), origin, refusal)

    async def _requests(self, tunnel: Origin | None) -> None:
        client = self._client = Peer(self._pipe, h11.SERVER)
        while head := await self._next_head(client, tunnel):
            if head.method == b"CONNECT" and not tunnel:
                return await self._connect(client, head)
            try:
                request = Request.read(head, tunnel)
            except Refusal as refusal:
                if tunnel:
                    self._refused(scheme_of(tunnel), tunnel, refusal)
                raise
            if request.origin.host == INTERNAL_HOST:
                await self._internal(client, head, request)
            else:
                await self._exchange(client, head, request)
            if not client.start_next():
                return

    async def _next_head(self, client: Peer, tunnel: Origin | None) -> h11.Request | None:
        self._head = None
        try:
            async with asyncio.timeout(limits.KEEP_ALIVE_SECONDS):
                event = await client.receive()
        except TimeoutError:
            return None
        except h11.RemoteProtocolError as error:
            refusal = bad_request("That is not a valid HTTP/1.1 request. Other protocols need a TCP rule.")
            refusal = head_too_large() if error.error_status_hint == 431 else refusal
            if tunnel:
                self._refused(scheme_of(tunnel), tunnel, refusal)
            raise refusal from None
        self._head = event if isinstance(event, h11.Request) else None
        return self._head

    async def _exchange(self, client: Peer, head: h11.Request, request: Request) -> None:
        with self._line.recording(scheme_of(request.origin), request.origin) as record:
            record.describe(request)
            self._check_server_name(request.origin)
            request.check(head)
            try:
                await Exchange(self._line, client, request, record).run()
            except h11.RemoteProtocolError:
                raise bad_request("The request's body is cut short or wrongly framed.") from None

    async def _internal(self, client: Peer, head: h11.Request, request: Request) -> None:
        request.check(head)
        with self._shared.allowance.holding() as held:
            await hold_body(client, held, f"for {INTERNAL_HOST}", limits.MAX_INTERNAL_BODY_BYTES)
            try:
                status, answer = await self._shared.owner.internal(
                    request.method, request.target, bytes(held.data)
                )
            except WireError as error:
                raise Refusal("unavailable", error.message, 503) from None
        body = json.dumps(answer).encode() + b"\n"
        headers = [("Content-Type", "application/json"), ("Content-Length", str(len(body)))]
        client.queue(h11.Response(status_code=status, reason=HTTPStatus(status).phrase, headers=headers))
        await client.send(h11.Data(b"" if request.method == "HEAD" else body), h11.EndOfMessage())

    async def _connect(self, client: Peer, head: h11.Request) -> None:
        origin = Origin.parse(head.target.decode(), 443)
        if not isinstance(await client.receive(), h11.EndOfMessage):
            raise bad_request("CONNECT takes no body.")
        self._pipe, self._client = client.switched(), None
        # Most clients show nothing of a refused CONNECT, so they are let in and their request is refused.
        # Python's and netcat, which send no header but Host, show its status line. pip shows only that.
        await self._tunnel(
            origin, _ESTABLISHED, refuse_early=all(name == b"host" for name, _ in head.headers)
        )

    async def _tunnel(self, origin: Origin, greeting: bytes = b"", *, refuse_early: bool = False) -> None:
        policy = await self._policy(origin)
        internal = origin.host == INTERNAL_HOST
        rules = [] if internal else permits.tcp_rules(policy, origin)
        if any(rule.protocol == "tcp" for rule in rules):
            return await self._tcp(origin, greeting)
        reachable = internal or permits.reaches(policy, self._registries, origin)
        if refuse_early and not reachable:
            self._refused(_likely_protocol(origin), origin, permits.why_not(policy, self._registries, origin))
        if greeting:
            await self._pipe.write(greeting)

        if rules:
            first = await self._first_bytes(origin)
        else:
            # Browsers and pools connect ahead of need. Nothing is gained by waiting long to refuse.
            patience = limits.KEEP_ALIVE_SECONDS if reachable else limits.REFUSED_SILENCE_SECONDS
            first = await read_within(self._pipe, patience)
        if reachable and not rules and not first:
            return
        speech = "other"
        if first:
            patience = limits.CLIENT_FIRST_SECONDS if rules else limits.HANDSHAKE_SECONDS
            speech, self._pipe = await sniff(self._pipe, first, patience)
        if speech == "other" and rules:
            return await self._tcp(origin)
        if speech == "other":
            self._refused("tcp", origin, permits.why_not(policy, self._registries, origin))
        self._line.hang_up()
        if speech == "tls":
            origin = replace(origin, tls=True)
            await self._accept_tls(policy, origin, reachable)
        await self._requests(origin)

    async def _first_bytes(self, origin: Origin) -> bytes | None:
        """None if it is the server that speaks first, as MySQL and SMTP do."""
        if (first := await read_within(self._pipe, limits.CLIENT_FIRST_SECONDS)) is not None:
            return first
        self._line.allowed_by = lambda policy: bool(permits.tcp_rules(policy, origin))

        async def server_speaks() -> None:
            link = await self._line.dial(Route(origin.host, origin.port, "tcp"))
            link.pipe = Rewound(link.pipe, await link.pipe.read())

        client, server = asyncio.create_task(self._pipe.read()), asyncio.create_task(server_speaks())
        try:
            await asyncio.wait([client, server], return_when=asyncio.FIRST_COMPLETED)
            if not client.done() and server.exception():
                # A slow web client gets a proper reply to its request. Any other hears of it from `_tcp`.
                self._line.hang_up()
                await asyncio.wait([client], timeout=limits.REFUSED_SILENCE_SECONDS)
            return client.result() if client.done() else None
        finally:
            self._line.allowed_by = None
            await stop(client, server)

    async def _tcp(self, origin: Origin, greeting: bytes = b"") -> None:
        with self._line.recording("tcp", origin) as record:
            policy = await self._shared.policy()  # The client may have waited for long before it spoke.
            if not permits.tcp_rules(policy, origin):
                raise permits.why_not(policy, self._registries, origin)
            self._line.allowed_by = lambda policy: bool(permits.tcp_rules(policy, origin))
            link = self._line.link or await self._line.dial(Route(origin.host, origin.port, "tcp"))
            if greeting:
                await self._pipe.write(greeting)
            try:
                await splice(self._pipe, link.pipe, record)
            except OSError:
                record.fail(upstream_failed(f"{origin} reset the connection."))
                raise

    async def _accept_tls(self, policy: Policy, origin: Origin, reachable: bool) -> None:
        try:
            context = await self._shared.certificates.context(policy, origin.host)
        except Refusal as refusal:
            self._refused("https", origin, refusal)
        secured = self._pipe = TlsPipe(self._pipe, context)
        try:
            async with asyncio.timeout(limits.HANDSHAKE_SECONDS):
                await secured.handshake()
        except OSError as error:
            with suppress(Refusal), self._line.recording("https", origin):
                self._check_server_name(origin)
                if not reachable:
                    raise permits.why_not(policy, self._registries, origin) from None
                why = (
                    "Does it trust the gateway's certificate authority?"
                    if isinstance(error, ssl.SSLError)
                    else ""
                )
                raise Refusal(
                    "handshake", f"The client broke off the TLS handshake. {why}".strip(), 502
                ) from None
            raise

    def _check_server_name(self, origin: Origin) -> None:
        if isinstance(self._pipe, TlsPipe) and (name := asked_names.get(self._pipe.tls)):
            origin.must_be(f"[{name}]" if ":" in name else name, "the TLS server name", origin.port)


def _likely_protocol(origin: Origin) -> str:
    return {443: "https", 80: "http"}.get(origin.port, "tcp")
