"""One request: checked, given its credential, sent on, and answered."""

import asyncio
import time
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime

import h11

from space_runtime.egress import Binding, Policy
from space_runtime.node.gateway import codings, credentials, limits, permits
from space_runtime.node.gateway.allowance import Held
from space_runtime.node.gateway.context import Line
from space_runtime.node.gateway.frames import FrameMasker
from space_runtime.node.gateway.masking import Secrets
from space_runtime.node.gateway.peers import Peer
from space_runtime.node.gateway.pipes import stop
from space_runtime.node.gateway.ranges import Slice
from space_runtime.node.gateway.records import Record
from space_runtime.node.gateway.refusals import Refusal, bad_request, shown, upstream_failed
from space_runtime.node.gateway.replies import Reply
from space_runtime.node.gateway.requests import FRAMING, Request, end_to_end, tokens
from space_runtime.node.gateway.sigv4 import Signing
from space_runtime.node.gateway.splicing import splice
from space_runtime.node.gateway.upstream import Link, Route, proxy_refused
from space_runtime.wire import WireError

_REPEATABLE = ("GET", "HEAD", "OPTIONS", "PUT", "DELETE")


class Stale(Exception):
    """The server closed a kept connection just as it was used again."""


class Exchange:
    def __init__(self, line: Line, client: Peer, request: Request, record: Record) -> None:
        self._line, self._client, self._record = line, client, record
        self._shared, self._registries = line.shared, line.shared.upstream.registries
        self._asked, self._request = request, request.copy()
        self._name = shown(request.origin.host, request.origin.port)
        self._values: list[bytes] = []
        self._secrets = Secrets()
        self._slice: Slice | None = None
        self._body: Held | None = None
        self._upload_wanted = True

    async def run(self) -> None:
        request, origin = self._request, self._request.origin
        policy = await self._shared.policy()
        if not (permit := permits.permit(policy, self._registries, request)):
            raise permits.why_not(policy, self._registries, origin, request)
        chosen = credentials.choose(permit.credentials, request)

        def allowed_by(policy: Policy) -> bool:
            now = permits.permit(policy, self._registries, self._asked)
            if now is None or now.public_only > permit.public_only:
                return False
            return {each.id for each in chosen} <= {each.id for each in now.credentials}

        self._line.allowed_by = allowed_by
        values = await self._fetch_secrets(policy, chosen)
        if not request.has_body:
            await self._client.receive()
        route = Route(origin.host, origin.port, "https" if origin.tls else "http", permit.public_only)
        with self._shared.allowance.holding() as held:
            await self._add_credentials(chosen, values, held)
            if permit.registry and permit.registry.authorization and not request.get(b"authorization"):
                request.put(b"Authorization", permit.registry.authorization.encode())
            try:
                await self._forward(route, chosen)
            except Stale:
                self._line.hang_up()
                if request.has_body or request.method not in _REPEATABLE:
                    self._record.fail(upstream_failed(f"{self._name} closed the connection without a reply."))
                    raise  # The client sees what it would without a proxy, and knows best whether to repeat.
                await self._forward(route, chosen)

    async def _fetch_secrets(self, policy: Policy, chosen: list[Binding]) -> dict[str, Mapping[str, str]]:
        """All that are bound to this host, since it may repeat now what it was sent before."""
        host, found = self._request.origin.host, {}
        for binding in policy.credentials:
            if any(rule.place.names(host) for rule in binding.rules):
                try:
                    found[binding.id] = await self._shared.owner.secret(binding.id)
                except WireError as error:
                    if binding in chosen:
                        status = 403 if error.code in ("not_granted", "needs_sign_in") else 503
                        raise Refusal("credential", f"{binding.name}: {error.message}", status) from None
        for values in found.values():
            # Some services take their key as the user of Basic, with no password.
            secret = values.get("secret") or values.get("username", "")
            self._values += [secret.encode(), values.get("session_token", "").encode()]
        for registry in self._registries:
            if registry.authorization and registry.place.host == host:
                self._values += credentials.secrets_in(registry.authorization.encode())
        if not self._request.origin.tls and (
            login := self._shared.upstream.proxy_login(host, self._request.origin.port)
        ):
            self._values += credentials.secrets_in(login.encode())
        return found

    async def _add_credentials(
        self, chosen: list[Binding], values: dict[str, Mapping[str, str]], held: Held
    ) -> None:
        request = self._request
        if secrets := self._line.secrets(list(self._values)) if self._values else None:
            codings.accept_only_known(request)
            request.put(b"Sec-WebSocket-Extensions", None)
            self._slice = Slice.widen(request, secrets.longest)
        for binding in chosen:
            if binding.kind != "aws_sigv4":
                credentials.add(binding, values[binding.id], request)
                continue
            signing = Signing(binding, request)
            if signing.needs_body:
                await hold_body(self._client, held, "to be signed for AWS. Send X-Amz-Content-SHA256 with it")
                self._body = held
                request.put(b"Expect", None)
            signing.sign(values[binding.id], bytes(held.data), datetime.now(UTC))

    async def _forward(self, route: Route, chosen: list[Binding]) -> None:
        link, request = await self._line.dial(route), self._request
        target, headers = request.target, request.headers
        if link.proxy:
            target = f"http://{(request.get(b'host') or b'').decode()}{'' if target == '*' else target}"
            headers = headers + link.proxy.headers
        self._secrets = self._line.secrets(self._values)
        try:
            link.peer.queue(h11.Request(method=request.method, target=target, headers=headers))
        except h11.LocalProtocolError:
            raise Refusal("credential", "A credential holds what no request may hold.", 502) from None
        self._record.fields["credential"] = chosen[0].id if chosen else None
        if request.has_body:
            await self._both_ways(link)
        else:
            with suppress(OSError):  # Reading tells more.
                await link.peer.send(h11.EndOfMessage())
            await self._download(link)
        if self._upload_wanted and link.peer.start_next():
            link.rested_at = time.monotonic()
        else:
            self._line.hang_up()

    async def _both_ways(self, link: Link) -> None:
        """A server may answer before it has read everything, or answer as it reads."""
        upload, download = (
            asyncio.create_task(self._upload(link.peer)),
            asyncio.create_task(self._download(link)),
        )
        try:
            await asyncio.wait([upload, download], return_when=asyncio.FIRST_COMPLETED)
            if upload.done():
                upload.result()
            await download
            if self._upload_wanted:
                await upload
        finally:
            await stop(upload, download)

    async def _upload(self, server: Peer) -> None:
        async def flush() -> None:
            try:
                await server.flush()
            except OSError:
                self._upload_wanted = False  # The rest is still read: many clients listen only after sending.

        if self._body:
            self._record.sent = len(self._body.data)
            server.queue(h11.Data(bytes(self._body.data)), h11.EndOfMessage())
            return await flush()
        while isinstance(event := await self._client.receive(flush), h11.Data):
            self._record.sent += len(event.data)
            server.queue(event)
        assert isinstance(event, h11.EndOfMessage)
        trailers = [each for each in end_to_end(event.headers.raw_items()) if each[0].lower() not in FRAMING]
        server.queue(h11.EndOfMessage(headers=trailers))
        await flush()

    async def _download(self, link: Link) -> None:
        """No library's words are passed on, since they may quote the reply."""
        read_before = link.peer.bytes_read
        try:
            await self._answer(link)
        except (OSError, h11.ProtocolError):
            if link.rested_at and link.peer.bytes_read == read_before:
                raise Stale from None
            raise upstream_failed(
                f"{self._name} broke off its reply, or did not answer in HTTP/1.1."
            ) from None

    async def _answer(self, link: Link) -> None:
        client, server, secrets = self._client, link.peer, self._secrets
        while isinstance(head := await server.receive(), h11.InformationalResponse):
            headers = secrets.mask_headers(end_to_end(head.headers.raw_items()))
            if head.status_code == 101:
                if tokens(head.headers.raw_items(), b"upgrade") != [b"websocket"]:
                    raise upstream_failed(f"{self._name} switched to something other than a websocket.")
                headers += [(b"Connection", b"Upgrade"), (b"Upgrade", b"websocket")]
            if client.http.their_http_version != b"1.0" or head.status_code == 101:
                reason = secrets.mask(head.reason)
                await client.send(
                    h11.InformationalResponse(status_code=head.status_code, reason=reason, headers=headers)
                )
            if head.status_code == 101:
                self._record.fields["status"] = 101
                edit = FrameMasker(secrets).feed if secrets else None
                return await splice(client.switched(), server.switched(), self._record, edit)
        if not isinstance(head, h11.Response):
            raise ConnectionResetError
        if link.proxy and head.status_code == 407:
            raise proxy_refused(link.route, 407)
        reply = Reply(client, server, head, secrets, self._record)
        unsent = client.http.their_state is h11.SEND_BODY
        if unsent and (head.status_code >= 300 or client.http.they_are_waiting_for_100_continue):
            self._upload_wanted = False
            reply.headers.append((b"Connection", b"close"))
        await reply.relay(self._request.method, self._slice, self._shared.allowance)


async def hold_body(client: Peer, held: Held, purpose: str, most: int = limits.MAX_HELD_BODY_BYTES) -> None:
    if client.http.they_are_waiting_for_100_continue:
        await client.send(h11.InformationalResponse(status_code=100, reason=b"Continue", headers=[]))
    while isinstance(event := await client.receive(), h11.Data):
        has_room = held.add(event.data)
        if len(held.data) > most:
            raise bad_request(f"A body of over {most // 1024} KiB is too large {purpose}.", 413)
        if not has_room:
            raise Refusal("limit", "Too many large requests are under way at once. Try again shortly.", 503)
