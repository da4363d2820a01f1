"""The backend contract: terminals."""

import pytest

from space_runtime.wire import WireError
from tests.runtime.node.harness import until

pytestmark = pytest.mark.asyncio(loop_scope="module")


async def test_viewers_share_a_shell_and_a_latecomer_sees_its_screen(box):
    with box.terminal(cols=100, rows=30) as first, box.terminal("other") as other:
        await first.type("X=5; echo size $(stty size)")
        await first.expect("size 30 100")
        with box.terminal() as second:
            await second.expect("size 30 100")
            await second.stream.send({"type": "resize", "cols": 90, "rows": 20})
            await second.type("echo $((X * 2)) $(stty size)")
            await first.expect("10 20 90")
        assert first.messages[-1] == {"type": "size", "cols": 90, "rows": 20}
        await other.type("echo [${X}apart]; exit 4")
        await other.expect(r"\[apart\]")
        assert [item async for item in other.stream][-1] == {"type": "exit", "exit_code": 4}
    await box.call("terminal.close", name="main")
    assert await box.call("terminal.list") == {"terminals": []}
    with pytest.raises(WireError, match="No such terminal"):
        await box.call("terminal.close", name="main")


async def test_a_viewer_that_stops_reading_holds_up_nothing_and_catches_up(box):
    with box.terminal() as screen:
        await screen.type("seq 1000000; touch done; echo finished-$?")
        await until(lambda: box.succeeds("test -e done"))
        await screen.expect("finished-0")
        assert screen.received < 300_000
        assert [message["type"] for message in screen.messages] == ["reset", "reset"]


async def test_job_control_works_also_under_sudo(box):
    with box.terminal() as screen:
        for command in ("sleep 999", "sudo sleep 999"):
            await screen.type(command)
            await until(lambda: box.succeeds("pgrep -x sleep"))
            await screen.stream.send(b"\x03")
            await until(lambda: box.succeeds("! pgrep -x sleep"))
            await screen.type("echo status-$?")
            await screen.expect("status-130")
        await screen.type("sudo -i")
        await until(lambda: box.succeeds("pgrep -xf '/bin/bash -l'"))
        await screen.type("echo id-$(id -u)-$-")
        assert "m" in await screen.expect(r"id-0-(\w+)\r")


async def test_a_stopped_job_stays_stopped_and_a_running_one_runs_on_through_a_snapshot(box):
    with box.terminal() as screen:
        await screen.type("sleep 999")
        await until(lambda: box.succeeds("pgrep -x sleep"))
        await screen.stream.send(b"\x1a")
        await screen.expect("Stopped")
        await screen.type("tr a-z A-Z")
        await until(lambda: box.succeeds("pgrep -x tr"))
        await box.order("session.snapshot")
        await screen.type("still here")
        await screen.expect("STILL HERE")
        await screen.stream.send(b"\x04")
        await until(lambda: box.succeeds("! pgrep -x tr"))
        await screen.type("jobs")
        await screen.expect(r"Stopped +sleep 999")
