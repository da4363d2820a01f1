"""What the gVisor backend does when its processes or `runsc` itself go wrong."""

import errno
import json
import os
import signal
import subprocess
from pathlib import Path
from types import SimpleNamespace
from uuid import uuid4

import pytest

from space_runtime.node import processes
from space_runtime.node.backends.base import BackendError, Sandbox
from space_runtime.node.backends.gvisor import GVisor
from space_runtime.node.cgroups import Cgroup, find_parent
from space_runtime.node.limits import Limits
from tests.runtime.node.harness import LIMITS, until
from tests.support import need

pytestmark = pytest.mark.asyncio(loop_scope="module")


async def test_a_stranger_that_got_the_pid_of_a_dead_sandbox_or_file_server_is_left_alone(tmp_path):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as stranger:
        (tmp_path / "state").mkdir()
        backend, name, earlier = GVisor(None, None), str(uuid4()), processes.birth(os.getpid())
        (tmp_path / f"state/{name}.state").write_text(json.dumps({"goferPid": stranger.pid}))
        for birth in (earlier, earlier + "000", f"another-boot:{10**12}", None):
            sandbox = Sandbox(name, str(tmp_path), "", Cgroup(), stranger.pid, birth)
            backend.send(sandbox, signal.SIGTERM)
            await backend.kill(sandbox)
            await backend.destroy(sandbox)
        assert stranger.communicate(b"alive")[0] == b"alive"


@pytest.mark.parametrize("has_died", [False, True])
async def test_a_file_server_that_hangs_ends_with_its_sandbox(node, gvisor, has_died):
    box = await node.box(gvisor)
    (note,) = (node.folder / "sessions" / box.name / "run/state").glob("*.state")
    state = json.loads(note.read_text())
    server, family = state["goferPid"], processes.family(state["sandbox"]["pid"])
    processes.send([server], signal.SIGSTOP)
    await until(lambda: processes.state(server) == "T")
    if has_died:
        await processes.kill(family)
    await box.order("session.release")
    assert not any(map(processes.birth, [server, *family]))


async def test_a_file_server_that_runsc_did_not_live_to_note_ends_too(tmp_path):
    argv = ["sh", "-c", "echo; read line", "gofer", f"--bundle={tmp_path}"]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        server.stdout.readline()
        await GVisor(None, None).destroy(Sandbox(str(uuid4()), str(tmp_path), "", Cgroup()))
        assert server.poll() == -signal.SIGKILL


async def test_what_no_search_finds_ends_with_the_cgroup(tmp_path):
    group = (await find_parent()).child(f"space-test-{uuid4()}")
    need(group.folders, "This user can make no cgroup.")
    group.create(memory_bytes=1 << 28, tasks=16)
    argv = group.wrap(["sh", "-c", "echo; read line"])
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as stray:
        stray.stdout.readline()
        await GVisor(None, None).destroy(Sandbox(str(uuid4()), str(tmp_path), "", group))
    await group.remove()
    assert stray.returncode == -signal.SIGKILL


@pytest.mark.parametrize("disk_is_full", [True, False])
async def test_a_full_disk_is_named_even_if_runsc_fails_first(tmp_path, disk_is_full):
    """After a BackendError the node would start from the files alone, and the memory would be lost."""

    async def image():
        if disk_is_full:
            raise OSError(errno.ENOSPC, "No space left on device")
        return tmp_path

    limits = Limits.from_spec(LIMITS)
    plan = SimpleNamespace(limits=limits, root=Path("/"), guest_command=[], mounts={})
    with pytest.raises(OSError if disk_is_full else BackendError):
        await GVisor(None, None).start(
            Sandbox("id", str(tmp_path), "/bin/false", Cgroup()), plan, None, image
        )
