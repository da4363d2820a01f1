"""The `space` command, beside a local portal and with no configuration."""

import json
import os
import pty
import select
import signal
import subprocess
from contextlib import contextmanager

import pytest

from tests.sandboxes.driving import need_both
from tests.support.portal import SPACE, child_environment


@pytest.fixture
def space(portal, tmp_path):
    def run(*words, status=0, input=b"", env=()):
        options = run.options | {"env": run.options["env"] | dict(env)}
        done = subprocess.run([*SPACE, *words], input=input, capture_output=True, timeout=120, **options)
        assert done.returncode == status, done
        run.said = done.stderr.decode()
        return json.loads(done.stdout) if "--json" in words else os.fsdecode(done.stdout)

    run.options = {"env": child_environment({"SPACE_DATA_DIR": str(portal.data_dir)}), "cwd": tmp_path}
    return run


@contextmanager
def on_a_terminal(space, *words):
    """Yields the process, with `type` and `shows`."""
    ours, theirs = pty.openpty()
    screen = bytearray()

    def shows(text):
        while text.encode() not in screen:
            assert select.select([ours], [], [], 60)[0], screen
            screen.extend(os.read(ours, 65536))

    with subprocess.Popen(
        [*SPACE, *words], stdin=theirs, stdout=theirs, stderr=theirs, **space.options
    ) as process:
        process.type, process.shows = lambda text: os.write(ours, text.encode()), shows
        try:
            yield process
            process.wait(60)
        finally:
            process.kill()
            os.close(ours)
            os.close(theirs)


def test_a_days_work(space, new_box, tmp_path):
    made = space("new", "daily", "--env", "A=b=c", "--label", "team=x").strip()
    assert [each["id"] for each in space("ls", "--json", "team=x")] == [made]
    (tmp_path / "notes.txt").write_text("one\n")
    space("cp", "notes.txt", "daily:docs/")
    good = space("snapshot", "daily", "good", "--files-only").strip()
    assert space("run", "daily", "echo $A | tee docs/notes.txt; echo no >&2; exit 7", status=7) == "b=c\n"
    assert space.said == "no\n"
    assert "-one\n+b=c\n" in space("diff", "daily", "good")
    space("run", "daily", "mkdir .cache; echo noise > .cache/a")
    for options in ((), ("--names",)):
        assert ".cache" not in space("diff", "daily", *options) and "in /home/user/.cache\n" in space.said
        for more in ("--all", "--path=.cache"):
            assert ".cache/a" in space("diff", "daily", more, *options) and not space.said
    space("run", "daily", "mkdir -p a/{1..201}/__pycache__; sudo touch /opt/planted")
    assert "planted" not in space("diff", "daily", "--names")
    assert "in /opt\n" in space.said and space.said.endswith("and more places\n")
    assert "/opt/planted" in [each["path"] for each in space("diff", "--json", "daily")]
    assert "exit 7" in space("log", made[:6])
    found = space("bisect", "daily", "grep one docs/notes.txt", "--good", "good")
    assert "Made by: echo $A" in found and "Last good snapshot" in found
    (fork,) = space("fork", "--json", "daily", "--name", "other")
    assert "To undo it" in space("rewind", "daily", good[:8])
    space("cp", "daily:docs", "back")
    space("cp", f"{fork['id']}:~/docs/notes.txt", ".")
    assert [(tmp_path / name).read_text() for name in ("back/notes.txt", "notes.txt")] == ["one\n", "b=c\n"]
    assert space("cp", "daily:docs/notes.txt", "/dev/fd/1") == "one\n"
    assert space("templates", "build", "--json", "daily", "--snapshot", "daily:good")["state"] == "ready"
    space("templates", "rm", "daily")
    assert space("pause", "--json", "daily")[0]["state"] == "paused"
    space("rm", "daily", "absent", status=1)
    space("rm", "daily", fork["id"])
    assert "daily" not in space("ls")


def test_run_passes_on_words_input_and_failures_exactly(space, session):
    assert space("run", session.id, "printf", "%s|", "a b", "$HOME", "--json=") == "a b|$HOME|--json=|"
    data = bytes(range(256)) * 5000
    assert os.fsencode(space("run", session.id, "cat", input=data)) == data
    space("run", "--timeout", "0.1", session.id, "sleep 99", status=124)
    assert space("run", "-l", "js", session.id, input=b"6 * 7") == "42\n"
    space("run", "absent", "true", status=255)
    assert "No session" in space.said
    session.write("\x1b]0;title\a", "")
    assert "\x1b" not in space("diff", session.id, "--names")


def test_a_terminal_gets_a_shell_a_progress_bar_and_ctrl_c(space, session, tmp_path):
    with on_a_terminal(space, "shell", session.id) as shell:
        shell.shows("$ ")
        shell.type("x=$((6 * 7)); echo set$x\n")
        shell.shows("set42")
        shell.type("\x1d")
    with on_a_terminal(space, "shell", session.id) as again:
        again.shows("set42")
        again.type("exit $x\n")
    assert (shell.returncode, again.returncode) == (0, 42)
    (tmp_path / "big").write_bytes(bytes(2_000_000))
    with on_a_terminal(space, "cp", "big", f"{session.id}:") as copying:
        copying.shows("####] 2 of 2 MB")
    with on_a_terminal(space, "run", session.id, "echo begun; exec tail -f /dev/null") as running:
        running.shows("begun")
        running.send_signal(signal.SIGINT)
    assert (running.returncode, session.run("pgrep -x tail").exit_code) == (130, 1)


def test_credentials_come_from_standard_input(space, session):
    space("credentials", "add", "shop", "--host", "shop.mock.test", "--env", "SHOP", input=b"s3cret\n")
    space("credentials", "grant", session.id, "shop")
    assert session.run("echo $SHOP").stdout.strip() not in ("", "s3cret")
    space("credentials", "rotate", "shop", input=b"newer")
    assert "shop.mock.test" in space("credentials", "ls")
    space("credentials", "revoke", session.id, "shop")
    space("credentials", "rm", "shop")
    assert session.run("echo $SHOP").stdout == "\n"


def test_a_shell_completes_commands_and_sessions(space, session, tmp_path):
    assert "complete " in space("completion", "bash")
    for line, wanted in {"space rew": "rewind", "space shell shar": r"shared\ by\ the\ tests"}.items():
        asking = {"_ARGCOMPLETE": "1", "COMP_LINE": line, "COMP_POINT": str(len(line))}
        space(env=asking | {"_ARGCOMPLETE_STDOUT_FILENAME": str(tmp_path / "words")})
        assert (tmp_path / "words").read_text().strip() == wanted


def test_moving_asks_first(space, portal, new_box):
    need_both(portal.api)
    box = new_box()
    box.write("mine", b"work")
    assert "namespaces  container    files only        yes" in space("backends")
    space("move", box.id, "namespaces", status=1)
    assert "ends its processes" in space.said and "--yes" in space.said
    for answer, backend in (("\n", "gvisor"), ("y\n", "namespaces")):
        with on_a_terminal(space, "move", box.id, "namespaces") as process:
            process.shows("empties /tmp. Go ahead?")
            process.type(answer)
        assert box.get().json()["backend"] == backend
    assert (
        space("move", "--json", "--yes", "--minimum-isolation", "user_kernel", box.id)["backend"] == "gvisor"
    )
    assert box.read("mine") == b"work"
