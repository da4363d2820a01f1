"""Plays the portal's part towards a real node process, over a real websocket."""

import asyncio
import inspect
import os
import re
import subprocess
import sys
import uuid
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pytest
from websockets.asyncio.server import serve
from websockets.exceptions import ConnectionClosed

from space_runtime.store import Files, changes, open_store
from space_runtime.wire import NODE_PROTOCOL, Channel, WireError

LIMITS = {"memory_mb": 512, "cpus": 2, "processes": 128, "disk_mb": 1024}
PATIENCE = 180

saves_memory = pytest.mark.backends("gvisor", "microvm")
seen_from_outside = pytest.mark.backends("gvisor", "namespaces")
on_the_node = pytest.mark.backends("gvisor", "namespaces", "microvm")


async def until(check):
    async with asyncio.timeout(PATIENCE):
        while not (result := await answer if inspect.isawaitable(answer := check()) else answer):
            await asyncio.sleep(0.05)
    return result


class NodeUnderTest:
    def __init__(self, folder, store_dir, kit_file, wrapper=(), env=None):
        self._env = env or {}
        self.folder = folder
        self.store = open_store(str(store_dir))
        self.store_dir = store_dir
        self.vault = {"name": uuid.uuid4().hex, "key": os.urandom(32).hex()}
        self.command = [*wrapper, sys.executable, "-P", "-m", "space_runtime.node"]
        self.command += ["--data-dir", folder, "--store", store_dir]
        self.kit_file = kit_file
        self.process = self._server = self.channel = self.hello = None

    async def start(self, **env):
        self.hello = None
        self._server = self._server or await serve(self._serve, "127.0.0.1", 0, subprotocols=[NODE_PROTOCOL])
        url = f"ws://127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        env = {
            **os.environ,
            "SPACE_NODE_TOKEN": "node-token",
            "SPACE_WARM_POOL": "0",
            "PYTHONPATH": str(Path(__file__).parents[3]),
            **self._env,
            **env,
        }
        self.process = subprocess.Popen(
            [*self.command, "--kit", self.kit_file, "--portal", url, "--parent", str(os.getpid())], env=env
        )
        await until(lambda: self.hello or self.process.poll() is not None)
        assert self.hello, "the node ended before it said hello"
        return self

    async def signal(self, number):
        self.process.send_signal(number)
        await until(lambda: self.process.poll() is not None)

    async def close(self):
        if self.process.poll() is not None:
            await self.start()
        await self.release_all()
        await self.signal(15)
        self._server.close()

    async def release_all(self):
        for status in await self.sessions():
            await self.channel.call("session.release", session=status["session"], epoch=status["epoch"])

    async def sessions(self):
        with self.channel.open("node.sessions") as stream:
            return [status async for status in stream]

    def backend(self, name):
        return next((backend for backend in self.hello["backends"] if backend["name"] == name), None)

    async def box(self, backend, manifest=None, env=None, **limits):
        if backend == "microvm":
            limits.setdefault("cpus", 1)  # Emulating a second core slows every boot.
        spec = {"backend": backend, "template": self.hello["template"], "env": env, "limits": LIMITS | limits}
        box = Box(self, spec)
        box.started = await box.order("session.start", spec=spec, manifest=manifest)
        return box

    def files(self, tree):
        vault = self.store.vault(self.vault["name"], bytes.fromhex(self.vault["key"]))
        return Files(vault, tree, self.store.public_vault(), self.hello["template"])

    def changes(self, old_tree, new_tree):
        return {change.path: change.change for change in changes(self.files(old_tree), self.files(new_tree))}

    async def _serve(self, socket):
        outbox = asyncio.Queue()

        async def send():
            while True:
                await socket.send(await outbox.get())

        async def answer(stream):
            if stream.op == "hello":
                self.channel, self.hello = channel, stream.args
            return {}

        channel = Channel(outbox.put_nowait, dialer=False, handler=answer)
        sender = asyncio.create_task(send())
        with suppress(ConnectionClosed):
            async for data in socket:
                channel.feed(data)
        sender.cancel()
        channel.close(WireError("interrupted", "The node went away."))


@dataclass
class Result:
    stdout: bytes
    stderr: bytes
    last: dict
    gaps: int


class Box:
    def __init__(self, node, spec):
        self.node, self.spec, self.name, self.epoch = node, spec, str(uuid.uuid4()), 1

    async def order(self, op, **args):
        common = {"session": self.name, "epoch": self.epoch, "vault": self.node.vault}
        return await self.node.channel.call(op, **common | args)

    async def restart_from(self, saved):
        self.epoch += 1
        return await self.order("session.start", spec=self.spec, manifest=saved["manifest"])

    async def carry_on(self):
        return await self.order("session.start", spec=self.spec)

    async def status(self):
        return next((status for status in await self.node.sessions() if status["session"] == self.name), None)

    async def notice(self, limit):
        async def find():
            return next((n["message"] for n in (await self.status())["notices"] if n["limit"] == limit), None)

        return await until(find)

    async def reaches(self, state):
        async def check():
            return status if (status := await self.status())["state"] == state else None

        return await until(check)

    def open(self, op, **args):
        return self.node.channel.open("session.guest", session=self.name, op=op, args=args)

    async def call(self, op, body=None, **args):
        with self.open(op, **args) as stream:
            if body is not None:
                await stream.send(body)
                stream.end()
            return await stream.reply()

    async def items(self, op, **args):
        with self.open(op, **args) as stream:
            return [item async for item in stream]

    async def download(self, op, **args):
        return b"".join((await self.items(op, **args))[1:])

    async def run(self, command, stdin=b"", **args):
        with self.open("command.start", **{"id": str(uuid.uuid4()), "command": command, **args}) as stream:
            await stream.send(stdin)
            stream.end()
            return await collect(stream)

    async def sh(self, command, **args):
        result = await self.run(command, **args)
        assert result.last["exit_code"] == 0, result
        return result.stdout.decode().strip()

    async def succeeds(self, command):
        return (await self.run(command)).last["exit_code"] == 0

    def terminal(self, name="main", **args):
        return Screen(self.open("terminal.attach", name=name, **args))


async def collect(stream):
    output, last, gaps = {1: bytearray(), 2: bytearray()}, None, 0
    async for item in stream:
        if isinstance(item, bytes):
            output[item[0]] += item[1:]
        else:
            last, gaps = item, gaps + item.get("bytes", 0)
    return Result(bytes(output[1]), bytes(output[2]), last, gaps)


class Screen:
    def __init__(self, stream):
        self.stream, self.unread, self.messages, self.received = stream, b"", [], 0

    def __enter__(self):
        return self

    def __exit__(self, *failure):
        self.stream.__exit__(*failure)

    async def type(self, line):
        await self.stream.send(line.encode() + b"\r")

    async def expect(self, pattern):
        try:
            async with asyncio.timeout(PATIENCE):
                while not (match := re.search(pattern.encode(), self.unread)):
                    item = await self.stream.receive()
                    assert item is not None, self.unread
                    if isinstance(item, dict):
                        self.messages.append(item)
                    else:
                        self.received += len(item)
                        self.unread = self.unread[-4000:] + item
        except TimeoutError:
            raise AssertionError(f"{pattern!r} is not in {self.unread[-1000:]!r}") from None
        self.unread = self.unread[match.end() :]
        return match.group(match.lastindex or 0).decode()
