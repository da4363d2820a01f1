"""A gateway in this process. A port on loopback stands for the guest, and dials go only to loopback."""

import asyncio
import ssl
from contextlib import suppress
from dataclasses import replace
from functools import cache

import httpx
import trustme

from space_runtime.egress import AddressRules, Binding, Place, Policy, Rule
from space_runtime.node.gateway import Gateway, Upstream
from space_runtime.node.gateway.upstream import dial
from space_runtime.wire import Channel, WireError
from tests.support import mocks

SECRET = "sk-live/Zq8+w3Rr7=Yx1Kd0Pn5Vb2Mt6"
PLACEHOLDER = "placeholder-0123456789abcdef"
HELP_URL = "https://portal.example/app/network"


@cache
def tenant_authority():
    return trustme.CA()


def trusting():
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.verify_flags |= ssl.VERIFY_X509_STRICT
    tenant_authority().configure_trust(context)
    return context


def rule(place, **more):
    return Rule(Place.parse(getattr(place, "place", place)), **more)


class Session:
    """The gateway's owner. Its resolver and dialer record, and reach nothing but this test's own servers."""

    def __init__(self, ca_file):
        authority = tenant_authority()
        self.current = Policy(
            ca_certificate=authority.cert_pem.bytes().decode(),
            ca_key=authority.private_key_pem.bytes().decode(),
            help_url=HELP_URL,
        )
        self.secrets, self.entries, self.counted, self.portal_error = {}, [], 0, None
        self.names, self.looked_up, self.dialled = {}, [], []
        self._ca_file, self._servers, self._clients, self._tasks = ca_file, [], [], set()
        self.configure()

    def configure(self, registries=(), proxies=None, private=f"*.{mocks.DOMAIN}=127.0.0.1"):
        rules = AddressRules.from_environment({"SPACE_EGRESS_PRIVATE_HOSTS": private})
        addresses = replace(rules, resolver=self._resolve)
        self.upstream = Upstream(
            addresses, registries, ca_file=self._ca_file, proxies=proxies, dialer=self._dial
        )
        self.gateway = Gateway(self, self.upstream)

    def change(self, **fields):
        self.current = replace(self.current, **fields)

    def allow(self, *places, **more):
        self.change(rules=(*self.current.rules, *(rule(place, **more) for place in places)))

    def grant(
        self, place, kind="bearer", *, name="key", placeholder=PLACEHOLDER, options=(), only=(), **values
    ):
        binding = Binding(name, name, kind, placeholder, (rule(place, **dict(only)),), dict(options))
        self.change(credentials=(*self.current.credentials, binding))
        self.secrets[name] = {"secret": SECRET, **values}

    async def policy(self):
        if self.portal_error:
            raise self.portal_error
        return self.current

    async def secret(self, credential):
        if isinstance(values := self.secrets[credential], WireError):
            raise values
        return values

    def log(self, exchange):
        self.entries.append(exchange)

    def count(self, size):
        self.counted += size

    async def internal(self, method, target, body):
        return 201, {"method": method, "target": target, "body": body.decode()}

    async def logged(self, count=1):
        """The exchanges that have ended, once there are so many."""
        async with asyncio.timeout(30):
            while len(ended := [entry for entry in self.entries if entry["ms"] is not None]) < count:
                await asyncio.sleep(0.005)
        return ended

    def _resolve(self, host):
        self.looked_up.append(host)
        if host not in self.names:
            raise OSError
        return self.names[host]

    async def _dial(self, address, port):
        self.dialled.append((address, port))
        if address != "127.0.0.1" or port < 1024:
            raise ConnectionRefusedError
        return await dial(address, port)

    async def start(self):
        loop = asyncio.get_running_loop()
        self._guest = Channel(lambda data: loop.call_soon(node.feed, data), dialer=True)
        node = Channel(
            lambda data: loop.call_soon(self._guest.feed, data),
            dialer=False,
            handler=lambda stream: self.gateway.serve(stream, **stream.args),
        )
        self.port = await self.listen(self._carry)
        return self

    async def listen(self, handle, tls=None):
        """A server of the test's own. Returns its port."""

        async def serve(reader, writer):
            self._tasks.add(asyncio.current_task())
            with suppress(OSError, asyncio.IncompleteReadError, asyncio.CancelledError):
                await handle(reader, writer)
            writer.close()

        self._servers.append(
            server := await asyncio.start_server(serve, "127.0.0.1", 0, ssl=tls, limit=2**20)
        )
        return server.sockets[0].getsockname()[1]

    async def server(self, handle, *, tls=True, name="api"):
        """The same, as `host:port`."""
        return f"{name}.{mocks.DOMAIN}:{await self.listen(handle, mocks.server_context() if tls else None)}"

    async def _carry(self, reader, writer, **args):
        async def inwards():
            with suppress(WireError):
                try:
                    while data := await reader.read(256 * 1024):
                        await stream.send(data)
                    stream.end()
                except OSError:
                    stream.close()

        with self._guest.open("connection", **args) as stream:
            feeder = asyncio.create_task(inwards())
            try:
                async for data in stream:
                    writer.write(data)
                    await writer.drain()
                writer.write_eof()
                await feeder
            except WireError:
                pass
            finally:
                feeder.cancel()

    def client(self, **more):
        client = httpx.AsyncClient(
            proxy=f"http://127.0.0.1:{self.port}", verify=trusting(), timeout=60, **more
        )
        self._clients.append(client)
        return client

    async def connect(self, place=None):
        """To the proxy, or as if dialled straight to `place`."""
        port = self.port
        if place:
            host, _, number = place.rpartition(":")
            port = await self.listen(lambda *pair: self._carry(*pair, host=host, port=int(number)))
        reader, writer = await asyncio.open_connection("127.0.0.1", port, limit=2**20)
        self._clients.append(writer)
        return reader, writer

    async def tunnel(self, place, *, tls=True, name=None, context=None):
        reader, writer = await self.connect()
        writer.write(f"CONNECT {place} HTTP/1.1\r\nHost: {place}\r\nUser-Agent: test\r\n\r\n".encode())
        assert (await head_of(reader)).startswith(b"HTTP/1.1 200 ")
        if tls:
            await writer.start_tls(context or trusting(), server_hostname=name or place.rpartition(":")[0])
        return reader, writer

    async def close(self):
        for client in self._clients:
            await client.aclose() if isinstance(client, httpx.AsyncClient) else client.transport.abort()
        for server in self._servers:
            server.close()
        self.gateway.close()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        async with asyncio.timeout(30):
            while self.upstream.connections:
                await asyncio.sleep(0.001)


async def head_of(reader):
    return await asyncio.wait_for(reader.readuntil(b"\r\n\r\n"), 30)


async def rest_of(reader):
    return await asyncio.wait_for(reader.read(), 30)


def request(place, line="GET /", *headers):
    return "\r\n".join([f"{line} HTTP/1.1", f"Host: {place}", *headers, "", ""]).encode()


def chunk(data):
    return b"%x\r\n%s\r\n" % (len(data), data)
