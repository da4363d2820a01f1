import asyncio
import json
import signal
import subprocess
import time

import pytest

from space_runtime.node import processes
from space_runtime.node.backends.base import Sandbox
from space_runtime.node.backends.gvisor import GVisor
from space_runtime.node.cgroups import Cgroup
from space_runtime.node.dozing import Dozing
from tests.runtime.node.harness import until

pytestmark = pytest.mark.asyncio(loop_scope="module")


def pid_of(box):
    return json.loads((box.node.folder / "sessions" / box.name / "record.json").read_text())["sandbox"]["pid"]


async def dozes(box):
    await until(lambda: processes.state(pid_of(box)) == "T")


async def appears(box, name):
    """Seen from outside, since any call would wake the sandbox."""
    path = f"/proc/{box.node.process.pid}/root{box.node.folder}/sessions/{box.name}/root/home/user/{name}"

    def check():
        stopped = processes.state(pid_of(box)) == "T"
        try:
            open(path).close()
        except FileNotFoundError:
            assert not stopped, "it dozed while a timer ran"
            return False
        return True

    await until(check)


async def cell(box, code):
    with box.open("code.run", id="cell", context="python", timeout=60) as stream:
        await stream.send(code.encode())
        stream.end()
        assert [item async for item in stream][-1]["exit_code"] == 0


async def test_an_idle_shell_dozes_and_a_key_wakes_it(node, gvisor):
    box = await node.box(gvisor)
    with box.terminal() as screen:
        await screen.type("word=kept; echo $((6 * 7))")
        await screen.expect("42")
        await dozes(box)
        for letter in "echo $word-$((6 * 8))\r":
            await screen.stream.send(letter.encode())
        await screen.expect("kept-48")
    assert (await box.status())["state"] == "running"


async def test_a_dozing_sandbox_is_saved_and_taken_over(node, gvisor):
    box = await node.box(gvisor)
    await cell(box, "word = 'kept'")
    await dozes(box)
    saved = await box.order("session.snapshot")
    await dozes(box)
    await node.signal(signal.SIGKILL)
    await node.start()
    for each in (box, await node.box(gvisor, manifest=saved["manifest"])):
        await cell(each, "import time; open('now', 'w').write(f'{word} {time.time()}')")
        word, now = (await each.sh("cat now")).split()
        assert word == "kept" and abs(float(now) - time.time()) < 60


async def test_no_timer_is_slept_through(node, gvisor):
    async def in_a_terminal(line):
        with (box := await node.box(gvisor)).terminal() as screen:
            await screen.type(f"echo $((6 * 7)); {line}")
            await screen.expect("42")
            await appears(box, "rang")

    async def in_the_background():
        box = await node.box(gvisor)
        await box.sh("(sleep 6; touch rang) > /dev/null 2>&1 &")
        await appears(box, "rang")
        await dozes(box)

    async def in_a_context(start):
        box = await node.box(gvisor)
        await cell(box, f"import signal, threading; ring = lambda *_: open('rang', 'w').close(); {start}")
        await appears(box, "rang")

    async def of_a_command():
        result = await (await node.box(gvisor)).run("read line < <(sleep 600)", timeout=6)
        assert result.last["timed_out"]

    await asyncio.gather(
        in_a_terminal("read -t 6; : > rang"),
        in_a_terminal("trap ': > rang' EXIT; TMOUT=6"),
        in_the_background(),
        in_a_context("signal.signal(signal.SIGALRM, ring); signal.alarm(6)"),
        in_a_context("threading.Timer(6, ring).start()"),
        of_a_command(),
    )


async def test_a_program_that_runs_on_in_a_stopped_sandbox_ends_its_nap():
    """The shell stands for gVisor's kernel, whose guest has lied about its child."""
    kernel = subprocess.Popen(["sh", "-c", "timeout 120 sh -c 'while :; do :; done' & wait"])
    try:
        await until(lambda: len(processes.family(kernel.pid)) == 3)
        sandbox = Sandbox("id", "", "", Cgroup(), kernel.pid, processes.birth(kernel.pid))
        dozing = Dozing(GVisor(None, None), sandbox)
        assert await dozing.nap(distrust=True) is False
        assert processes.state(kernel.pid) != "T"
    finally:
        await processes.kill(processes.family(kernel.pid))
        kernel.wait()
