"""The backend contract: commands and sudo."""

import asyncio
import random

import pytest

from space_runtime.wire import WireError
from tests.runtime.node.harness import collect, until

pytestmark = pytest.mark.asyncio(loop_scope="module")


async def test_a_command_gets_its_input_environment_and_folder(box):
    assert await box.sh("whoami; pwd; umask; echo $GREETING") == "user\n/home/user\n0022\nhello"
    result = await box.run(
        "cat; echo $GREETING $PWD >/dev/stderr; exit 3", b"in", env={"GREETING": "é"}, cwd="/etc"
    )
    assert (result.stdout, result.stderr, result.last["exit_code"]) == (b"in", "é /etc\n".encode(), 3)
    assert (await box.run("kill -TERM $$")).last["exit_code"] == 143
    assert await box.sh("yes | head -1; echo ${PIPESTATUS[0]}") == "y\n141"
    assert await box.sh("ls /proc/self/fd | wc -l") == "4"
    with pytest.raises(WireError, match="cwd: /nowhere"):
        await box.run("true", cwd="/nowhere")


async def test_a_command_starts_the_same_whether_or_not_the_guest_is_copied_for_it(box):
    look = (
        "grep -E '^(Uid|Gid|Groups|CapPrm|CapEff)' /proc/$$/status; trap; ulimit -Su; ulimit -Hu; pwd; "
        "ls /proc/$$/fd; [ $(ulimit -Sm) = $(ulimit -Hm) ] && [ $(ps -o sid= $$) = $$ ] && id"
    )
    guest = "grep -E '^(Uid|Gid|Groups)' /proc/1/status"
    before = await box.sh(guest)
    # One that has to be looked for on the path is always started from a copy.
    direct, copied = [await box.sh(look, argv=[shell, "-c", look]) for shell in ("/bin/bash", "bash")]
    assert direct == copied
    assert await box.sh(guest) == before


async def test_binary_output_arrives_whole_even_beyond_what_is_kept(box):
    data = random.Random(1).randbytes(500_000)
    assert (await box.run("cat", data)).stdout == data
    with box.open("command.start", id="big", command="head -c 30000000 /dev/zero") as stream:
        stream.end()
        await asyncio.sleep(0.5)
        result = await collect(stream)
    assert (len(result.stdout), result.gaps) == (30_000_000, 0)


async def test_a_process_left_behind_neither_delays_the_reply_nor_dies(box):
    assert await box.sh(
        "(until [ -e go ]; do echo tick; sleep 0.1; done; touch survived) & echo ok | tee said"
    )
    await box.sh("sleep 0.3; touch go")
    await until(lambda: box.succeeds("test -e survived"))


async def test_a_timeout_ends_every_descendant_and_nothing_else(box):
    await box.sh("sleep 777 >/dev/null &")
    escapes = (
        "setsid sleep 999 & (env -i setsid sleep 999 &); sudo setsid sleep 999 & trap '' TERM; sleep 999"
    )
    last = (await box.run(escapes, timeout=2)).last
    assert (last["timed_out"], last["exit_code"], last["limit"]) == (True, 137, "time")
    assert await box.sh("ps -C sleep -o args= | grep -v defunct") == "sleep 777"


async def test_background_commands_are_listed_followed_fed_and_stopped(box):
    await box.run("echo first; cat", id="job", background=True, keep_stdin=True, max_background=2)
    await box.run("sleep 999", id="nap", background=True, max_background=2)
    with pytest.raises(WireError, match="2 background commands"):
        await box.run("true", background=True, max_background=2)
    assert [(c["id"], c["running"]) for c in await box.items("command.list")] == [
        ("nap", True),
        ("job", True),
    ]
    await box.call("command.input", b"second\n", id="job", close=True)
    for offset, expected in ((0, b"first\nsecond\n"), (6, b"second\n")):
        with box.open("command.follow", id="job", offset=offset) as stream:
            assert (await collect(stream)).stdout == expected
    assert (await box.call("command.stop", id="nap"))["exit_code"] == 137


async def test_background_output_beyond_the_limit_is_marked_as_a_gap(box):
    await box.run("head -c 20000000 /dev/zero; echo -n end; touch done", id="job", background=True)
    await until(lambda: box.succeeds("test -e done"))
    with box.open("command.follow", id="job") as stream:
        result = await collect(stream)
    assert result.gaps > 0
    assert result.gaps + len(result.stdout) == 20_000_003
    assert result.stdout.endswith(b"end")


async def test_sudo_works_as_people_use_it(box):
    assert await box.sh("sudo id -u") == "0"
    assert await box.sh("echo text | sudo -n tee /etc/note >/dev/null; cat /etc/note") == "text"
    assert await box.sh("cd /etc; sudo -E A=1 sh -c 'echo $A $HOME $PWD $GREETING'") == "1 /root /etc hello"
    assert await box.sh("sudo -u user whoami; sudo -i pwd; /usr/local/bin/sudo -v") == "user\n/root"
    assert (await box.run("sudo sh -c 'exit 7'")).last["exit_code"] == 7
    missing = await box.run("sudo no-such-program")
    assert (missing.last["exit_code"], missing.stderr) == (127, b"no-such-program: command not found\n")
    assert (await box.run("timeout 1 sudo sleep 999")).last["exit_code"] == 124
    assert not await box.succeeds("pgrep -x sleep")


async def test_clearing_away_python_processes_spares_the_guest(box):
    await box.run("sudo pkill -9 -f 'pytho[n]'; sudo kill 1; sudo kill -HUP 1")
    assert await box.sh("echo alive") == "alive"


async def test_the_template_has_its_tools(box):
    script = """set -e
        echo 'int main(){return 0;}' > a.c && cc a.c && ./a.out
        node -p '1+1'; npm --version >/dev/null; sqlite3 :memory: 'select 3'; rg -c main a.c
        git init -q repo; python -m pip --version >/dev/null
        python3 -m http.server 8000 --bind 127.0.0.1 >/dev/null 2>&1 &
        curl -fs --retry 60 --retry-delay 1 --retry-connrefused http://localhost:8000/a.c | wc -l"""
    assert await box.sh(script) == "2\n3\n1\n1"
    assert (await box.run("ln -s a.c link; ls -l . /")).stderr == b""
