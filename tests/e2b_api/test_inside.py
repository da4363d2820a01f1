"""Commands, terminals, files and code, through the Python SDKs."""

import asyncio
import io

import e2b_code_interpreter
import httpx
import pytest
from e2b import AsyncSandbox, CommandExitException, FileType, NotFoundException, PtySize, TimeoutException

from tests.support import eventually


def test_commands_stream_take_input_and_end(sandbox):
    with pytest.raises(CommandExitException) as failure:
        sandbox.commands.run("echo $WHERE $A $PWD; echo é >&2; exit 3", envs={"A": "b"}, cwd="/tmp")
    assert (failure.value.exit_code, failure.value.stdout, failure.value.stderr) == (
        3,
        "here b /tmp\n",
        "é\n",
    )
    assert sandbox.commands.run("whoami; pwd", user="root").stdout == "root\n/root\n"
    running = [sandbox.commands.run("cat", background=True, stdin=True, timeout=0) for _ in range(7)]
    assert [(each.pid, each.args[-1]) for each in sandbox.commands.list()] == [
        (each.pid, "cat") for each in running
    ]
    running[0].disconnect()
    again = sandbox.commands.connect(running[0].pid)
    sandbox.commands.send_stdin(again.pid, "typed")
    sandbox.commands.close_stdin(again.pid)
    assert again.wait().stdout == "typed"
    assert [sandbox.commands.kill(each.pid) for each in running] == [False] + [True] * 6
    with pytest.raises(TimeoutException):
        sandbox.commands.run("sleep 99", timeout=1)
    eventually(lambda: not sandbox.commands.list())


def test_a_pty_has_a_size_and_an_end(sandbox):
    terminal, screen = sandbox.pty.create(PtySize(rows=24, cols=80), timeout=0), []
    sandbox.pty.resize(terminal.pid, PtySize(rows=30, cols=111))
    sandbox.pty.send_stdin(terminal.pid, b"stty size; exit 0\n")
    assert terminal.wait(on_pty=screen.append).exit_code == 0
    assert b"30 111" in b"".join(screen)


def test_files_go_in_every_way_and_keep_their_metadata(sandbox):
    content = bytes(range(256)) * 4000 + b"\r\n--"
    written = sandbox.files.write_files([{"path": f"a/{name}", "data": content} for name in ('x/é "1"', "y")])
    assert [each.path for each in written] == ['/home/user/a/x/é "1"', "/home/user/a/y"]
    sandbox.files.write("a/z", io.BytesIO(content), gzip=True, metadata={"made_by": "test"})
    assert {bytes(sandbox.files.read(path, format="bytes")) for path in ("a/z", written[0].path)} == {content}
    sandbox.files.rename("a", "b")
    sandbox.commands.run("ln -s x b/link")
    listed = {each.path.removeprefix("/home/user/b/"): each for each in sandbox.files.list("b", depth=2)}
    assert list(listed) == ["link", "x", 'x/é "1"', "y", "z"]
    assert (listed["link"].type, listed["link"].symlink_target) == (FileType.DIR, "/home/user/b/x")
    assert (listed["z"].metadata, listed["z"].permissions, listed["z"].group) == (
        {"made_by": "test"},
        "-rw-r--r--",
        "user",
    )
    assert sandbox.files.get_info(sandbox.files.write("own", "", user="root").path).owner == "root"
    assert not sandbox.files.make_dir("b")
    for _ in range(2):
        sandbox.files.remove("b")
    with pytest.raises(NotFoundException):
        sandbox.files.read("b/z")


@pytest.mark.parametrize(
    ("headers", "body"),
    [
        ({"Content-Encoding": "gzip"}, b"\x1f\x8b\x08\0\0\0\0\0\0\x03KL"),
        (
            {"Content-Type": "multipart/form-data; boundary=b"},
            b"--b\r\nContent-Disposition: form-data\r\n\r\ncut",
        ),
    ],
)
def test_a_broken_upload_changes_nothing(sandbox, headers, body):
    sandbox.files.write("whole", "before")
    reply = httpx.post(sandbox.upload_url("whole"), headers=headers, content=body, trust_env=False)
    assert (reply.json()["code"], sandbox.files.read("whole")) == (400, "before")


def test_a_signed_url_opens_one_file_in_one_way_for_a_while(sandbox):
    with httpx.Client(trust_env=False) as anyone:
        assert anyone.post(sandbox.upload_url("signed"), files={"file": b"<script>"}).is_success
        reply = anyone.get(url := sandbox.download_url("signed", use_signature_expiration=600))
        assert (reply.text, reply.headers["Content-Type"]) == ("<script>", "application/octet-stream")
        refusals = [
            anyone.post(url, content=b"x"),
            anyone.get(url.replace("path=signed", "path=other")),
            anyone.get(url.partition("&signature_expiration")[0]),
            anyone.get(sandbox.download_url("signed", use_signature_expiration=-5)),
        ]
    assert [each.status_code for each in refusals] == [401] * 4


async def test_watchers_see_uploads_and_commands_by_polling_and_by_stream(sandbox):
    sandbox.files.make_dir("watched")
    polled, heard = sandbox.files.watch_dir("watched", recursive=True), asyncio.Queue()
    other = await AsyncSandbox.connect(sandbox.sandbox_id)
    streamed = await other.files.watch_dir("watched", on_event=heard.put_nowait, include_entry=True)
    await other.files.write("watched/new", "1")
    assert [each.type.value for each in polled.get_new_events()] == ["create", "chmod", "write"]
    assert (await asyncio.wait_for(heard.get(), 60)).entry.path == "/home/user/watched/new"
    await other.commands.run("cd watched; mkdir -p a/b; echo 1 > a/b/deep; rm new")
    seen = {(each.type.value, each.name) for each in polled.get_new_events()}
    assert {("create", "a/b/deep"), ("remove", "new")} <= seen
    await streamed.stop()
    await other.commands.run("mv watched/a elsewhere; touch elsewhere/b/unseen; rmdir watched")
    assert [(each.type.value, each.name) for each in polled.get_new_events()] == [("rename", "a")]
    with pytest.raises(NotFoundException):
        polled.get_new_events()
    polled.stop()


def test_the_interpreter_has_languages_contexts_and_timeouts(sandbox):
    sandbox = e2b_code_interpreter.Sandbox.connect(sandbox.sandbox_id)
    ran = sandbox.run_code(
        "import os; x = os.environ['A']; print(1); display({'a/b': 'c'}, raw=True); x", envs={"A": "b"}
    )
    assert (ran.text, ran.logs.stdout, ran.results[0].extra, ran.execution_count) == (
        "b",
        ["1\n"],
        {"a/b": "c"},
        1,
    )
    assert sandbox.run_code("const n: number = 2; n * 21", language="ts").text == "42"
    sandbox.run_code("cd /tmp; greet() { echo $WHERE $A $PWD; }", language="bash")
    assert sandbox.run_code("greet", language="bash", envs={"A": "b"}).logs.stdout == ["here b /tmp\n"]
    assert sandbox.run_code("set -e; rm -r /tmp/bash-*; continue", language="bash").error is None
    assert sandbox.run_code("greet; false", language="bash").error.name == "ExitCode"
    with pytest.raises(TimeoutException):
        sandbox.run_code("while True: pass", timeout=1)
    assert sandbox.run_code("x").text == "b"
    context = sandbox.create_code_context(cwd="/root")
    assert sandbox.list_code_contexts()[-1].id == context.id
    sandbox.restart_code_context(context)
    sandbox.remove_code_context(context)
    with pytest.raises(Exception, match="Choose from: python"):
        sandbox.run_code("1", language="r")
