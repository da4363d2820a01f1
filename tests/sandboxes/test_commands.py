import base64
import os
import time
from uuid import uuid4

import pytest

from sandboxes.limits import MAX_OUTPUT_BYTES
from tests.sandboxes.driving import Box, events_in, ok, refused
from tests.support import eventually
from tests.support.processes import MemoryGrowth


def _text(events, stream="stdout"):
    return "".join(each["data"] for each in events if each["type"] == stream)


def test_a_command_gets_its_input_env_and_folder(shared_box):
    shared_box.sh("mkdir -p 'a folder'")
    result = shared_box.run(
        'cat; echo " $A $PWD"; echo bad >&2; exit 3', stdin=" é\0\n", env={"A": " b "}, cwd="~/a folder"
    )
    assert result["stdout"] == " é\0\n  b  /home/user/a folder\n"
    assert (result["stderr"], result["exit_code"]) == ("bad\n", 3)
    assert (result["timed_out"], result["truncated"], result["limit"]) == (False, False, None)


def test_input_and_output_flow_at_once_and_base64_is_exact(shared_box):
    data = base64.b64encode(os.urandom(3_000_000)).decode()
    assert shared_box.sh("cat", stdin=data, stdin_base64=True, encoding="base64") == data
    assert shared_box.sh("echo unread", stdin=data) == "unread\n"


def test_a_command_does_not_wait_for_what_it_leaves_running(shared_box):
    assert shared_box.sh("sleep 301 & echo ok") == "ok\n"
    shared_box.sh("pgrep -fx 'sleep 301'")


def test_a_timeout_leaves_no_survivor(shared_box):
    result = shared_box.run("setsid sleep 99 & sleep 99", timeout=1)
    assert result["timed_out"] and result["exit_code"] != 0
    assert shared_box.run("pgrep -fx 'sleep 99'")["exit_code"] == 1


def test_bytes_that_are_not_text_leave_the_text_around_them_whole(shared_box):
    assert shared_box.sh(r"printf 'é\xff\0€\xe2\x82'") == "é\ufffd\0€\ufffd"
    assert shared_box.sh("head -c 500000 /dev/urandom")


def test_collected_output_is_cut_between_characters_and_can_be_read_on(shared_box):
    result = shared_box.run("python3 -c \"print('€' * 2_000_000, end='')\"; echo last >&2")
    assert result["truncated"] and result["stderr"] == "last\n"
    assert result["stdout"] == "€" * (MAX_OUTPUT_BYTES // 3)
    rest = ok(shared_box.get(f"/commands/{result['id']}/output", offset=result["next_offset"]))
    assert result["stdout"] + rest["stdout"] == "€" * 2_000_000 and not rest["truncated"]
    assert ok(shared_box.get(f"/commands/{result['id']}/output", tail=12))["stdout"] == "€€"


def test_streamed_output_arrives_while_the_command_runs(shared_box):
    command = r"printf 'one \xe2\x82'; read -r line; printf '\xac %s' $line; echo bad >&2; exit 4"
    with shared_box.streamed(command, keep_stdin=True) as response:
        events = events_in(response)
        route = f"{shared_box.url}/commands/{next(events)['id']}"
        assert next(events) == {"type": "stdout", "data": "one ", "offset": 4}
        ok(shared_box.api.post(f"{route}/input", content=b"two\n"), 204)
        rest = list(events)
    assert (_text(rest), _text(rest, "stderr")) == ("€ two", "bad\n")
    assert (rest[-1]["type"], rest[-1]["exit_code"]) == ("exited", 4)


def test_a_slow_reader_holds_back_the_command_and_not_the_servers_memory(portal, box):
    size = 100_000_000
    with MemoryGrowth(portal.pid) as growth, box.streamed(f"yes | head -c {size}") as response:
        events = events_in(response)
        route = f"/commands/{next(events)['id']}"
        time.sleep(3)
        assert ok(box.get(route))["output_bytes"] < size / 3
    assert growth.mb < 50
    # With its reader gone it runs on to its end.
    eventually(lambda: ok(box.get(route))["output_bytes"] == size)


def test_a_stream_that_a_pause_cuts_ends_with_an_error_and_can_be_followed_again(box):
    with box.streamed("echo one; until [ -e go ]; do sleep 0.1; done; echo two") as response:
        events = events_in(response)
        route, seen = f"/commands/{next(events)['id']}", next(events)
        box.pause()
        assert [(each["type"], each["code"]) for each in events] == [("error", "interrupted")]
    box.write("go", b"")
    rest = list(events_in(box.get(f"{route}/output", follow=True, offset=seen["offset"])))
    assert (seen["data"], _text(rest), rest[-1]["exit_code"]) == ("one\n", "two\n", 0)


def test_a_background_command_keeps_its_output_without_a_gap(box):
    started = box.run("seq 1 50000; read -r _; seq 50001 100000", background=True, keep_stdin=True)
    assert started["exit_code"] is None and started["running"]
    route = f"/commands/{started['id']}"
    box.pause()
    ok(box.api.post(f"{box.url}{route}/input?close=true", content=b"\n"), 204)
    eventually(lambda: ok(box.get(route))["exit_code"] == 0)
    box.pause()
    expected = "".join(f"{number}\n" for number in range(1, 100001))
    assert ok(box.get(f"{route}/output"))["stdout"] == expected
    assert _text(events_in(box.get(f"{route}/output", follow=True))) == expected


def test_output_that_is_no_longer_kept_is_marked(box):
    route = box.start("python3 -c \"print('€' * 7_000_000, end='')\"")
    eventually(lambda: not ok(box.get(route))["running"])
    result = ok(box.get(f"{route}/output"))
    assert result["truncated"] and set(result["stdout"]) == {"€"}
    events = list(events_in(box.get(f"{route}/output", follow=True)))
    assert events[1]["type"] == "gap" and set(_text(events)) == {"€"}
    assert events[-2]["offset"] == 21_000_000


def test_five_background_commands_run_at_once_and_can_be_listed_and_stopped(box):
    routes = [box.start(f"sleep 30{number}") for number in range(5)]
    assert (
        "5"
        in refused(box.post("/commands", command="true", background=True), 409, "background_limit")["message"]
    )
    assert [each["command"] for each in ok(box.get("/commands"))["results"]] == [
        f"sleep 30{number}" for number in reversed(range(5))
    ]
    assert not ok(box.post(f"{routes[0]}/stop"))["running"]
    assert box.run("pgrep -fx 'sleep 300'")["exit_code"] == 1
    box.start("true")


def test_the_background_limit_is_a_setting_and_quiet_streams_are_kept_alive(hasty_portal):
    box = Box.create(hasty_portal)
    route = box.start("sleep 300")
    box.start("sleep 300")
    refused(box.post("/commands", command="true", background=True), 409, "background_limit")
    with box.api.stream("GET", f"{box.url}{route}/output?follow=true") as response:
        events = events_in(response)
        assert [next(events)["type"], next(events)["type"]] == ["started", "keepalive"]


@pytest.mark.parametrize(
    ("fields", "field"),
    [
        ({"command": None}, "command"),
        ({"command": ""}, "command"),
        ({"command": ["ls"]}, "command"),
        ({"command": "a\0b"}, "command"),
        ({"command": "é" * 50_001}, "command"),
        ({"timeout": 0}, "timeout"),
        ({"timeout": "soon"}, "timeout"),
        ({"timeout": True}, "timeout"),
        ({"cwd": "a\0"}, "cwd"),
        ({"env": {"": "a"}}, "env"),
        ({"stdin": "not base64!", "stdin_base64": True}, "stdin"),
        ({"encoding": "latin-1"}, "encoding"),
        ({"stream": True, "background": True}, "stream"),
        ({"cmd": "ls"}, "cmd"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_command_is_refused_by_field_and_not_run(shared_box, fields, field):
    response = shared_box.post("/commands", **{"command": "touch ran"} | fields)
    assert refused(response, 400, "invalid")["field"] == field
    assert not shared_box.has("ran")


def test_what_is_not_there_is_named(shared_box):
    response = shared_box.post("/commands", command="true", cwd="nowhere")
    assert response.is_client_error and "nowhere" in response.json()["error"]["message"]
    route = f"/commands/{uuid4()}"
    for response in (
        shared_box.get(route),
        shared_box.get(f"{route}/output", follow=True),
        shared_box.post(f"{route}/stop"),
        shared_box.post(f"{route}/input"),
    ):
        refused(response, 404, "not_found")
    route = f"/commands/{shared_box.run('echo hi')['id']}"
    assert refused(shared_box.get(f"{route}/output", offset=4), 400)["field"] == "offset"
