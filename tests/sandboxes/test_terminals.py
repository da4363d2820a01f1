import select
import socket
import threading
import time
from contextlib import contextmanager, suppress

import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus

from sandboxes.consumers.terminal import MAX_UNACKNOWLEDGED
from tests.sandboxes.driving import Box, ok, refused
from tests.support import eventually
from tests.support.processes import MemoryGrowth


def close_code(terminal):
    with pytest.raises(ConnectionClosed) as closed:
        while True:
            terminal.take()
    return closed.value.rcvd.code


def test_terminals_are_separate_and_viewers_of_one_share_it(box):
    with (
        box.terminal(cols=100, rows=30) as first,
        box.terminal() as second,
        box.terminal(name="two") as other,
    ):
        assert first.told("attached")["may_type"]
        first.type("A=shared\n")
        assert first.bash("$(stty size)") == "30 100"
        assert (second.bash("$A"), other.bash("$A")) == ("shared", "")
        second.tell(type="resize", cols=90, rows=20)
        assert first.told("size") == {"type": "size", "cols": 90, "rows": 20}
        listed = {each["name"]: each["viewers"] for each in ok(box.get("/terminals"))["results"]}
        assert listed == {"main": 2, "two": 1}

        ok(box.api.delete(f"{box.url}/terminals/two"), 204)
        assert close_code(other) == 1000
        refused(box.api.delete(f"{box.url}/terminals/two"), 404)
        first.type("exit 7\n")
        assert second.told("exit")["exit_code"] == 7 and close_code(second) == 1000


def test_bad_messages_are_answered_and_change_nothing(box):
    with box.terminal(cols=80, rows=24) as terminal:
        for text in (
            "ls\n",
            "[]",
            "[" * 3000,
            '{"type": "resize", "cols": 0, "rows": 5}',
            '{"type": "resize"}',
        ):
            terminal.socket.send(text)
            assert terminal.told("error")["code"] == "invalid"
        assert terminal.bash("$(stty size)") == "24 80"
    for query in ({"name": "../x"}, {"cols": "wide", "rows": 5}, {"wake": "maybe"}):
        with pytest.raises(InvalidStatus):
            box.terminal(**query)


def test_a_dropped_socket_comes_back_to_the_same_shell_and_a_bounded_tail(box):
    with box.terminal() as terminal:
        shell = terminal.bash("$$")
        terminal.type("until [ -e go ]; do sleep 0.1; done; seq 1200000; touch built\n")
        terminal.shows("touch built")
        terminal.socket.socket.shutdown(socket.SHUT_RDWR)
    box.write("go", b"")
    eventually(lambda: box.has("built"))
    with box.terminal() as terminal:
        terminal.shows("1200000\r\n")
        assert terminal.bash("$$") == shell
        assert terminal.received < 2_000_000


def test_ctrl_c_stops_a_flood_to_a_slow_reader(portal, box):
    with MemoryGrowth(portal.pid) as growth, box.terminal() as terminal:
        terminal.type("yes\n")
        terminal.shows("y\r\ny\r\n")
        slow_until = time.monotonic() + 5
        while time.monotonic() < slow_until:
            terminal.take()
            time.sleep(0.05)
        before = terminal.received
        terminal.type("\x03")
        assert terminal.bash("back") == "back"
    # How soon the prompt comes depends on what is queued before it.
    assert terminal.received - before < 1_000_000
    assert growth.mb < 50


def test_a_viewer_that_acknowledges_is_never_far_behind(box):
    with box.terminal(ack=True) as terminal:
        terminal.type("yes\n")
        while terminal.received <= MAX_UNACKNOWLEDGED:
            terminal.take()
        with pytest.raises(TimeoutError):
            terminal.take(timeout=1)
        terminal.type("\x03")
        terminal.type("echo back$((40 + 2))\n")
        terminal.tell(type="ack", bytes=terminal.received)
        while b"back42" not in terminal.screen:
            if isinstance(frame := terminal.take(), bytes):
                terminal.tell(type="ack", bytes=len(frame))


def test_a_long_paste_arrives_whole(box):
    text = "".join(f"line {number}\n" for number in range(30_000))
    with box.terminal() as terminal:
        terminal.type("stty -echo; echo ready$((1 + 1)); cat > pasted; echo done$((1 + 2))\n")
        terminal.shows("ready2")
        terminal.type(text + "\x04")
        terminal.shows("done3")
    assert box.read("pasted").decode() == text


def test_a_terminal_waits_through_a_pause_and_a_key_wakes_it(box):
    with box.terminal() as terminal:
        terminal.type("A=kept\n")
        terminal.bash("before")
        box.pause()
        assert terminal.told("paused")["reason"] == "requested"
        with box.terminal(wake=False) as onlooker:
            onlooker.told("paused")
            onlooker.tell(type="resize", cols=70, rows=20)
            time.sleep(1.5)
            assert box.state == "paused"

            assert terminal.bash("$A") == "kept"
            assert b":before>>" in terminal.screen
            onlooker.shows(":kept>>")
        box.pause()
        terminal.told("paused")
        box.resume()
        terminal.told("attached")
    box.pause()
    with box.terminal() as terminal:
        terminal.told("attached")
        assert box.state == "running"


def test_an_open_terminal_does_not_keep_a_session_awake(box):
    with box.terminal() as terminal:
        terminal.bash("ready")
        ok(box.api.patch(box.url, json={"idle_timeout": 1}))
        assert terminal.told("paused")["reason"] == "idle"


def test_deleting_the_session_closes_its_terminals(box):
    with box.terminal() as terminal:
        terminal.told("attached")
        box.delete()
        assert close_code(terminal) == 4404


@contextmanager
def impatient_proxy(port, seconds):
    """Passes one connection on to a port of this machine, and drops it after that much silence."""

    def serve():
        with (
            suppress(OSError),
            listener.accept()[0] as near,
            socket.create_connection(("127.0.0.1", port)) as far,
        ):
            while ready := select.select([near, far], [], [], seconds)[0]:
                if not (data := ready[0].recv(65536)):
                    return
                (far if ready[0] is near else near).sendall(data)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        yield f"ws://127.0.0.1:{listener.getsockname()[1]}"


def test_an_idle_terminal_stays_connected_behind_an_impatient_proxy(hasty_portal):
    box = Box.create(hasty_portal)
    with impatient_proxy(hasty_portal.port, 4) as base, box.terminal(base=base) as terminal:
        shell = terminal.bash("$$")
        time.sleep(6)
        assert terminal.bash("$$") == shell
