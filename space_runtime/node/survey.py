"""Asks the base template's tools for their default registries, once, in a sandbox of its own."""

import asyncio
import os
from contextlib import suppress
from pathlib import Path

from space_runtime.node import probe
from space_runtime.node.agent import Agent
from space_runtime.node.registries import Defaults
from space_runtime.node.registries.defaults import QUESTIONS
from space_runtime.node.site import Site
from space_runtime.setup.cache import fingerprint, private_folder, write_atomically
from space_runtime.wire import Channel, WireError

_LIMITS = {"memory_mb": 512, "cpus": 2, "processes": 128, "disk_mb": 64}
_SECONDS = 120
_STDOUT = b"\1"


async def tool_defaults(site: Site, template: str, scratch: Path) -> Defaults:
    """Raises WireError or OSError."""
    memo = private_folder(site.cache / "probes") / f"registries-{fingerprint(template, QUESTIONS)}"
    with suppress(FileNotFoundError):
        return Defaults.from_answers(memo.read_text())
    agent = Agent(probe.apart(site, scratch / "store"), scratch / "sessions")
    spec = {"backend": next(iter(site.backends)), "template": template, "limits": _LIMITS}
    vault = {"name": "survey", "key": os.urandom(32).hex()}
    try:
        await agent.order("session.start", {"session": "survey", "epoch": 1, "vault": vault, "spec": spec})
        answers = await _ask(agent)
    finally:
        await agent.release_all()
        await probe.clear(site, scratch)
    write_atomically(memo, answers)
    return Defaults.from_answers(answers)


async def _ask(agent: Agent) -> str:
    soon = asyncio.get_running_loop().call_soon
    ours: Channel = Channel(lambda data: soon(theirs.feed, data), dialer=False)
    theirs = Channel(lambda data: soon(ours.feed, data), dialer=True, handler=agent.handle)
    command = {"id": "survey", "command": QUESTIONS, "timeout": _SECONDS}
    with ours.open("session.guest", session="survey", op="command.start", args=command) as stream:
        stream.end()
        *items, last = [item async for item in stream]
    if not isinstance(last, dict) or last.get("exit_code") != 0:
        raise WireError("failed", "One of them failed.")
    return b"".join(item[1:] for item in items if isinstance(item, bytes) and item[:1] == _STDOUT).decode()
