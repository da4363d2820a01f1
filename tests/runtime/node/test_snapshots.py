"""The backend contract: saving, restoring and forking."""

import asyncio
import time
from dataclasses import replace

import pytest

from space_runtime.wire import WireError
from tests.runtime.node.harness import collect, saves_memory, until
from tests.support.damage import packs_of, unreadable

pytestmark = pytest.mark.asyncio(loop_scope="module")


async def start_python(box, *lines):
    with box.terminal() as screen:
        await screen.type("python3 -q")
        await screen.expect(">>> ")
        for line in lines:
            await screen.type(line)
            await screen.expect(">>> ")


async def evaluate(box, expression):
    mark = time.monotonic_ns()
    with box.terminal() as screen:
        await screen.type(f"print({mark} + 1, {expression}, 'end')")
        return await screen.expect(f"{mark + 1} (.*) end")


async def test_a_restore_brings_back_files_and_screens(node, box):
    await box.sh("echo one > kept; sudo rm /etc/debian_version; mkdir -p d/e")
    await start_python(box, "print('on the', 'screen')")
    saved = await box.order("session.snapshot")
    assert saved["has_memory"] == node.backend(box.spec["backend"])["memory_snapshots"]
    await box.sh("echo two > kept; rm -r d; touch later")
    await box.order("session.pause")
    started = await box.restart_from(saved)
    assert (started["processes_lost"] is None) == saved["has_memory"]
    assert (
        await box.sh("cat kept; ls -d d/*; ! ls later /etc/debian_version; echo $GREETING")
        == "one\nd/e\nhello"
    )
    with box.terminal() as screen:
        await screen.expect("on the screen")


async def test_a_new_shell_starts_in_the_old_ones_folder_if_that_came_back(box):
    await box.sh("mkdir -p 'my projekt/größe' /tmp/passing")
    for name, folder in (("kept", "'my projekt/größe'"), ("lost", "/tmp/passing; rmdir $PWD")):
        with box.terminal(name) as screen:
            await screen.type(f"cd {folder}; echo moved-$?")
            await screen.expect("moved-0")
    saved = await box.order("session.pause", memory=False)
    assert (await box.restart_from(saved))["processes_lost"]
    for name, folder in (("kept", "/home/user/my projekt/größe"), ("lost", "/home/user")):
        with box.terminal(name) as screen:
            await screen.type("echo at-$((1 + 1)):$PWD:")
            assert await screen.expect("at-2:(.*):") == folder


@saves_memory
async def test_a_restore_renews_the_trusted_authorities_only_if_they_changed(box):
    async def after_a_restore(command):
        await box.restart_from(await box.order("session.pause"))
        return await box.sh(command)

    written_at = await box.sh("stat -c %y $SSL_CERT_FILE")
    assert await after_a_restore("stat -c %y $SSL_CERT_FILE") == written_at
    await box.sh("echo my own | sudo tee -a /etc/ssl/certs/ca-certificates.crt")
    assert await after_a_restore("tail -n1 $SSL_CERT_FILE") == "my own"


@saves_memory
async def test_forks_share_memory_and_then_go_their_own_ways(node, backend):
    box = await node.box(backend)
    await start_python(box, "import random; x = 1")
    await box.sh("echo in memory > /tmp/note")
    saved = await box.order("session.snapshot")
    forks = await asyncio.gather(*(node.box(backend, saved["manifest"]) for _ in range(3)))
    assert [await evaluate(fork, f"(x := x + {n})") for n, fork in enumerate(forks, 1)] == ["2", "3", "4"]
    assert await evaluate(box, "x") == "1"
    assert len({await evaluate(fork, "random.random()") for fork in forks}) == 3
    assert await forks[0].sh("cat /tmp/note; echo $SPACE_SESSION_ID") == f"in memory\n{forks[0].name}"


@saves_memory
async def test_memory_and_files_are_from_one_instant(node, backend):
    box = await node.box(backend)
    counter = "import itertools, os\nf = open('log', 'ab', 0)\nfor n in itertools.count():\n"
    counter += "  f.write(b'%d\\n' % n); open(f'{n}.tmp', 'w').close(); os.rename(f'{n}.tmp', 'last')"
    await box.run('python3 -c "$CODE"', env={"CODE": counter}, id="counter", background=True)
    await until(lambda: box.succeeds("test -s log"))
    for _ in range(3):
        saved = await box.order("session.snapshot")
        await box.order("session.pause")
        assert await box.restart_from(saved) == {"processes_lost": None, "warm": False}
    assert (await box.call("command.stop", id="counter"))["exit_code"] == 137
    numbers = (await box.download("file.read", path="log")).split()
    assert numbers == [b"%d" % n for n in range(len(numbers))]


@saves_memory
async def test_a_snapshot_in_the_middle_of_traffic_harms_neither_side(node, backend):
    box = await node.box(backend)
    with box.open("command.start", id="copy", command="cat") as stream:
        snapshot, sent = asyncio.create_task(box.order("session.snapshot")), 0
        output = asyncio.create_task(collect(stream))
        while not snapshot.done():
            await stream.send(b"x" * 200_001)
            sent += 200_001
        stream.end()
        assert len((await output).stdout) == sent
    fork = await node.box(backend, snapshot.result()["manifest"])
    assert fork.started == {"processes_lost": None, "warm": False}
    assert await fork.sh("echo in step") == "in step"


async def test_changes_that_leave_no_trace_in_mtime_are_seen(node, box):
    await start_python(
        box,
        "import mmap; _ = open('mapped', 'wb').write(bytes(4096)); _ = open('dated', 'w').write('aaaa')",
        "f = open('mapped', 'r+b'); m = mmap.mmap(f.fileno(), 0); f.close(); m[0] = 1",
    )
    await asyncio.sleep(1.5)
    for value in (2, 3):
        before = (await box.order("session.snapshot", memory=value == 2))["tree"]
        await evaluate(box, f"m.__setitem__(0, {value})")
        await box.sh(f"touch -r dated /tmp/t; printf {value}bbb 1<>dated; touch -r /tmp/t dated")
        after = (await box.order("session.files"))["tree"]
        assert node.changes(before, after) == {
            "/home/user/mapped": "modified",
            "/home/user/dated": "modified",
        }


async def test_a_write_through_a_handle_from_before_a_pause_is_in_the_next(node):
    box = await node.box("namespaces")  # There a pause keeps the processes, and so their handles.
    await box.sh("mkdir d; echo old > d/alias; ln d/alias file; touch $(seq 2100)")
    holder = await box.sh("sleep 999 3< d/alias > /dev/null 2>&1 & sleep 0.2; rm -r d; echo $!")
    before = (await box.order("session.pause", memory=False))["tree"]
    await box.carry_on()
    await box.sh(f"echo new > /proc/{holder}/fd/3; kill {holder}")
    after = (await box.order("session.pause", memory=False))["tree"]
    assert node.changes(before, after) == {"/home/user/file": "modified"}


async def test_a_pause_interrupts_calls_but_not_their_commands(box):
    with box.open(
        "command.start", id="job", command="until [ -e go ]; do sleep 0.1; done; echo done"
    ) as stream:
        await stream.reply()
        await box.order("session.pause")
        with pytest.raises(WireError) as caught:
            await stream.receive()
    assert caught.value.code == "interrupted"
    with pytest.raises(WireError, match="not running"):
        await box.sh("true")
    await box.order("session.pause")
    assert await box.carry_on() == {"processes_lost": None, "warm": False}
    await box.sh("touch go")
    with box.open("command.follow", id="job") as stream:
        assert (await collect(stream)).stdout == b"done\n"


async def test_a_deleted_file_in_use_is_named_and_costs_no_work(node, gvisor):
    box = await node.box(gvisor)
    await start_python(box, "import os; x = 1; f = open('scratch', 'w'); os.unlink('scratch')")
    await box.sh("echo safe > file")
    saved = await box.order("session.pause")
    assert not saved["has_memory"]
    assert "python3" in saved["memory_error"]
    assert "/home/user/scratch" in saved["memory_error"]
    assert b"".join(node.files(saved["tree"]).read("/home/user/file")) == b"safe\n"
    await box.carry_on()
    assert await evaluate(box, "x, f.close()") == "1 None"
    assert (await box.order("session.snapshot"))["has_memory"]


@saves_memory
async def test_files_come_back_when_memory_does_not_load(node, backend):
    box = await node.box(backend)
    await box.sh("echo safe > file")
    saved = await box.order("session.snapshot")
    vault = node.store.vault(node.vault["name"], bytes.fromhex(node.vault["key"]))
    manifest = vault.read_manifest(saved["manifest"])
    with vault.writer() as writer:
        files = dict.fromkeys(manifest.memory.files, writer.put_bytes(b"from another build"))
        memory = replace(manifest.memory, files=files, runtime={**manifest.memory.runtime, "build": "other"})
        foreign = writer.put_manifest(replace(manifest, memory=memory))
        writer.commit()
    fork = await node.box(backend, foreign)
    assert "another build" in fork.started["processes_lost"]
    assert await fork.sh("cat file") == "safe"


@saves_memory
async def test_memory_is_not_given_up_while_the_store_cannot_be_read(node, backend):
    box = await node.box(backend)
    await box.sh("echo kept > /tmp/in-memory")
    await box.order("session.snapshot", memory=False)
    earlier = set(packs_of(node.store_dir))
    saved = await box.order("session.pause")
    with_memory = set(packs_of(node.store_dir)) - earlier
    vault = node.store.vault(node.vault["name"], bytes.fromhex(node.vault["key"]))
    manifest = vault.read_manifest(saved["manifest"])
    with vault.writer() as writer:  # In a pack of its own, so that the start gets as far as the memory.
        memory = replace(manifest.memory, runtime={**manifest.memory.runtime, "copy": "1"})
        saved["manifest"] = writer.put_manifest(replace(manifest, memory=memory))
        writer.commit()
    with unreadable(with_memory), pytest.raises(WireError) as caught:
        await box.restart_from(saved)
    assert caught.value.code == "store_error"
    assert not (await box.restart_from(saved))["processes_lost"]
    assert await box.sh("cat /tmp/in-memory") == "kept"


async def test_the_guest_waits_without_epoll_which_a_restore_may_leave_deaf(node, gvisor):
    held = await (await node.box(gvisor)).sh("sudo ls -l /proc/1/fd")
    assert "socket:" in held and "eventpoll" not in held


async def test_orders_of_an_earlier_epoch_are_refused(box):
    await box.restart_from(await box.order("session.pause"))
    for op in ("session.release", "session.pause"):
        with pytest.raises(WireError) as caught:
            await box.order(op, epoch=1)
        assert caught.value.code == "stale_epoch"
    assert await box.sh("echo running") == "running"


async def test_only_a_session_where_nothing_works_is_idle(box):
    async def idle():
        return (await box.status())["idle_seconds"] >= 2

    with box.terminal() as screen:
        await until(idle)
        await screen.type("sleep 999")
        await asyncio.sleep(4)
        with pytest.raises(WireError, match="in use"):
            await box.order("session.pause", if_idle_for=2)
        await screen.stream.send(b"\x03")
    await box.sh("setsid yes >/dev/null &")
    await asyncio.sleep(4)
    assert not await idle()
    await box.sh("pkill yes")
    await until(idle)
    assert (await box.order("session.pause", if_idle_for=2))["manifest"]
