"""The backend contract: who changed what, and what the terminals showed."""

import asyncio
import base64
import json
import time
import uuid

import pytest

from space_runtime.wire import WireError
from tests.runtime.node.harness import saves_memory, until

pytestmark = pytest.mark.asyncio(loop_scope="module")


class Portal:
    """Takes note of a session as the portal does."""

    def __init__(self, box):
        self.box, self.cursor, self.tree = box, None, None
        self.commands, self.frames, self.samples, self.running = {}, [], [], None
        self.since = None
        self.vault = box.node.store.vault(box.node.vault["name"], bytes.fromhex(box.node.vault["key"]))

    def read(self, address):
        return json.loads(self.vault.read_bytes(address))

    async def order(self, op="session.journal", terminals=True, **args):
        reply = await self.box.order(
            op, journal={"recorded": self.cursor, "terminals": terminals, "since": self.since}, **args
        )
        if reply["journal"] is None:
            return reply
        journal = self.read(reply["journal"])
        self.cursor, self.running = journal["cursor"], journal["running"]
        self.commands |= {command["id"]: command for command in journal["commands"]}
        self.samples += journal["samples"]
        self.frames += [frame for part in journal["recordings"] for frame in self.read(part["address"])]
        return reply

    async def unsaved(self, name):
        return (await self.box.status())["unsaved"][name]

    async def snapshot_of_command(self):
        await until(lambda: self.unsaved("command"))
        saved = await self.order("session.snapshot", freeze=False, unless_tree=self.tree)
        changes, self.tree = self.box.node.changes(self.tree, saved["tree"]), saved["tree"]
        return changes, [self.commands[name]["command"] for name in saved["authors"]]

    async def ended(self, text, **options):
        async def find():
            await self.order(**options)
            return next((c for c in self.commands.values() if c["command"] == text and c["ended_at"]), None)

        return await until(find)

    def shown(self):
        return b"".join(base64.b64decode(frame[4]) for frame in self.frames)


async def test_each_change_names_the_command_that_made_it(box):
    portal = Portal(box)
    await box.sh("echo 1 > a")
    assert await portal.snapshot_of_command() == ({"/home/user/a": "added"}, ["echo 1 > a"])
    await box.sh("cat a")
    await portal.ended("cat a")
    await box.sh("rm a")
    assert await portal.snapshot_of_command() == ({"/home/user/a": "deleted"}, ["rm a"])
    await box.call("file.write", b"x", path="my file")
    await box.order("session.files")
    assert await portal.snapshot_of_command() == ({"/home/user/my file": "added"}, ["write 'my file'"])
    await box.run("sleep 999", background=True)
    await box.sh("touch b")
    assert await portal.snapshot_of_command() == ({"/home/user/b": "added"}, ["touch b", "sleep 999"])
    assert (await portal.order("session.snapshot", freeze=False, unless_tree=portal.tree))["manifest"] is None


async def test_a_terminals_commands_are_told_apart_and_its_output_is_recorded(box):
    portal = Portal(box)
    with box.terminal(cols=90, rows=20) as screen:
        await screen.type("(echo out-$((6 * 7)); touch made; exit 3)")
        await screen.expect("out-42")
        command = await portal.ended("(echo out-$((6 * 7)); touch made; exit 3)")
        assert (command["source"], command["terminal"], command["exit_code"]) == ("terminal", "main", 3)
        assert portal.vault.read_bytes(command["output"]) == b"out-42\r\n"
        assert (await portal.snapshot_of_command())[0] == {"/home/user/made": "added"}
        await screen.type(" export TOKEN=hidden; (exit 3)")
        assert (await portal.ended("(kept out of the history)"))["exit_code"] == 3
        assert not any("TOKEN" in command["command"] for command in portal.commands.values())
        await screen.type("echo was-$?; read -rs secret; echo got-${#secret}")
        await screen.expect("was-3")
        await asyncio.sleep(0.5)
        await screen.type("hunter2")
        await screen.expect("got-7")

    async def recorded():
        await portal.order()
        return b"got-7" in portal.shown()

    await until(recorded)
    assert portal.shown().count(b"out-42") == 1
    assert b"hunter2" not in portal.shown()
    assert b"7770" not in portal.shown()
    assert portal.frames[0][2:4] == [90, 20]


async def test_recording_is_bounded_and_can_be_turned_off(box):
    portal = Portal(box)
    with box.terminal() as screen:
        await screen.type("echo private")
        assert (await portal.ended("echo private", terminals=False))["output"] is None
        await screen.type("echo also-$((1 + 1))-private")
        await screen.expect("also-2-private")
        await asyncio.sleep(2)
        portal.since = time.time()
        assert (await portal.ended("echo also-$((1 + 1))-private"))["output"] is None
        await screen.type("head -c 12000000 /dev/zero | tr '\\0' x; echo the-$((1 + 1))")
    await portal.ended("head -c 12000000 /dev/zero | tr '\\0' x; echo the-$((1 + 1))")

    async def complete():
        await portal.order()
        return b"the-2" in portal.shown()

    await until(complete)
    assert len(portal.shown()) < 6_000_000
    assert b"private" not in portal.shown()


async def test_a_session_where_nothing_runs_has_nothing_to_save(box):
    portal = Portal(box)
    assert not any((await box.status())["unsaved"].values())
    await box.run("timeout 7 yes > /dev/null; sleep 999", background=True)
    await until(lambda: portal.unsaved("memory"))
    await until(lambda: box.succeeds("pgrep -x sleep"))

    async def settled():
        await portal.order("session.snapshot")
        await asyncio.sleep(2.5)
        return not any([await portal.unsaved(name) for name in ("memory", "files", "command", "journal")])

    await until(settled)
    await portal.order()
    assert await portal.order() == {"journal": None, "stored_bytes": 0, "last_pack": None}
    assert max(sample["cpu"] for sample in portal.samples) > 0


@saves_memory
async def test_a_snapshot_lists_its_processes_and_a_fork_hears_only_its_own_news(node, backend):
    box = await node.box(backend)
    await box.sh("echo earlier")
    job = str(uuid.uuid4())
    await box.run("sleep 999", id=job, background=True)
    await until(lambda: box.succeeds("pgrep -x sleep"))
    saved = await box.order("session.snapshot")
    portal = Portal(await node.box(backend, saved["manifest"]))
    (process,) = portal.read(portal.vault.read_manifest(saved["manifest"]).processes)
    assert (process["command"], process["user"]) == ("sleep 999", "user")
    await portal.box.call("command.stop", id=job)
    assert (await portal.ended("sleep 999"))["exit_code"] == 137
    assert (list(portal.commands), portal.running) == ([job], [])


async def test_only_a_pause_may_use_the_room_that_is_kept_free(box):
    await box.sh("echo work > file")
    with pytest.raises(WireError, match="kept for pausing"):
        await box.order("session.snapshot", keep_free=2**60)
    saved = await box.order("session.pause", keep_free=2**60)
    assert box.node.changes(None, saved["tree"]) == {"/home/user/file": "added"}
