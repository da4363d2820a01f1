"""`space_client`, blocking and on asyncio, against a real portal."""

import asyncio
import os
import subprocess
import sys
from contextlib import aclosing

import pytest

from space_client import ApiError, AsyncClient, RunFailed
from tests.support.portal import CHECKOUT


def test_commands_give_exact_output_as_it_comes(session):
    pieces = []
    result = session.run(r"cat; printf '\xff'; echo é >&2; exit 3", stdin=b"\0in", on_output=pieces.append)
    assert (result.exit_code, result.stdout, result.stderr) == (3, "\0in\ufffd", "é\n")
    assert b"".join(each.data for each in pieces if each.stream == "stdout") == b"\0in\xff"
    with pytest.raises(RunFailed, match="exit code 3"):
        result.check()
    started = session.start("rev", keep_stdin=True)
    session.send_input(started, "abc\n", close=True)
    assert session.wait(started).stdout == "cba\n"


def test_cells_contexts_and_errors(session):
    context = session.create_context("sql")
    assert session.run_code("SELECT 1 AS n", context=context).rows == [{"n": 1}]
    for query in ("FROM range(5000)", "SELECT 1 AS n, 2 AS n"):
        with pytest.raises(RunFailed, match="table"):
            print(session.run_code(query, context=context).rows)
    session.delete_context(context)
    result = session.run_code(
        "require('fs').writeFileSync('made', ''); console.log('hi'); 6 * 7", "javascript"
    )
    assert (result.stdout, result.value, result.changes[0].path) == ("hi\n", "42", "/home/user/made")
    with pytest.raises(RunFailed, match="ReferenceError"):
        session.run_code("absent", "javascript").save_png("never.png")
    with pytest.raises(ApiError) as refusal:
        session.run_code("1", timeout=-1)
    assert (refusal.value.status, refusal.value.code, refusal.value.field) == (400, "invalid", "timeout")


def test_folders_go_there_and_back_and_lists_are_paged(session, tmp_path):
    (source := tmp_path / "project").mkdir()
    names = [f"{number:03}" for number in range(230)] + [os.fsdecode(b"caf\xe9 +&#")]
    for name in names:
        (source / name).write_bytes(os.fsencode(name))
    (source / "link").symlink_to("000")
    session.upload(source)
    assert len(list(session.list_files("project"))) == 232
    assert session.read(f"project/{names[-1]}") == os.fsencode(names[-1])
    session.download("project", back := tmp_path / "back")
    assert all((back / name).read_bytes() == os.fsencode(name) for name in names)
    assert os.readlink(back / "link") == "000"
    with pytest.raises(ApiError):
        session.download("absent", back / "000")
    assert (back / "000").read_text() == "000"


async def test_the_async_client_forks_follows_events_and_stops_what_is_cancelled(portal):
    async with AsyncClient(portal.url, portal.new_tenant().api_key) as client:
        async with await client.create_session(labels={"a": "b"}, snapshot_interval=0) as session:
            await session.upload(__file__, "me")
            before = await session.snapshot(memory=False)
            await session.remove("me")
            assert [each.change async for each in session.changes(before)] == ["deleted"]
            await session.rewind(before)
            async with (await session.fork())[0].keep() as fork:
                assert (await fork.stat("me")).size == os.path.getsize(__file__)
            began = asyncio.Event()
            running = asyncio.create_task(session.run("echo; sleep 777", on_output=lambda _: began.set()))
            await began.wait()
            running.cancel()
            await asyncio.wait([running])
            assert (await session.run("pgrep -x sleep")).exit_code == 1
        assert [each.id async for each in client.sessions()] == [fork.id]
        async with aclosing(client.events("session.deleted", after=0)) as events:
            assert (await anext(events)).data["session"] == session.id
        assert (await client.call_tool("run_code", "{not json")).is_error
        await fork.delete()


def test_it_needs_no_django():
    code = "import sys, space_client.commands; assert not {'django', 'space_runtime'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], cwd=CHECKOUT, check=True)
