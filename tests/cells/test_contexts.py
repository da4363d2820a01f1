"""State: separate for each context, and kept through timeouts, interrupts, pauses, rewinds and forks."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.sandboxes.driving import every, ok, refused
from tests.support import eventually

SET = {"python": "x = {}", "javascript": "let x = {}", "sql": "SET VARIABLE x = {}"}
GET = {"python": "x", "javascript": "x", "sql": "SELECT getvariable('x')"}
RANDOM = {"python": "import random; random.random()", "javascript": "Math.random()", "sql": "SELECT random()"}
ENDLESS = [
    ("python", "while True: pass"),
    ("python", "import time; time.sleep(999)"),
    ("javascript", "for (;;);"),
    ("javascript", "await new Promise(() => {})"),
    ("javascript", "await 0; for (;;);"),
    ("bash", "while :; do :; done"),
    ("bash", "sleep 999; sleep 999"),
    ("sql", "SELECT count(*) FROM range(100_000_000_000_000)"),
]


def state(box):
    return [box.value(code, language).split()[-1] for language, code in GET.items()]


def set_state(box, number):
    for language, code in SET.items():
        box.value(code.format(number), language)


def busy(box):
    return [each["id"] for each in every(box.api, f"{box.url}/contexts") if each["busy"]]


def test_contexts_keep_apart_and_can_be_emptied(shared_box, context):
    one, other = context("python", cwd="/tmp"), context("python")
    assert (
        one("import os; mine = 1; os.getcwd(), os.environ['A']", env={"A": "b"})["value"] == "('/tmp', 'b')"
    )
    assert one("'A' in os.environ")["value"] == "False"
    assert other("mine")["error"]["name"] == "NameError"
    assert ok(shared_box.post(f"/contexts/{one.id}/restart"))["execution_count"] == 0
    assert one("mine")["error"]["name"] == "NameError"
    ok(shared_box.api.delete(f"{shared_box.url}/contexts/{one.id}"), 204)
    listed = [each["id"] for each in every(shared_box.api, f"{shared_box.url}/contexts")]
    assert listed == ["python", "javascript", "sql", "bash", other.id]


@pytest.mark.parametrize(("language", "code"), ENDLESS)
def test_a_timeout_stops_the_cell_and_keeps_the_state(shared_box, language, code):
    shared_box.value(SET.get(language, "x={}").format(7), language)
    result = shared_box.cell(code, language, timeout=0.3)
    assert (result["timed_out"], result["error"]["name"]) == (True, "Timeout")
    after = shared_box.cell(GET.get(language, "echo $x"), language)
    assert (after["value"] or after["stdout"]).split()[-1] == "7"


def test_an_interrupt_stops_the_cell_and_others_wait_their_turn(shared_box):
    with ThreadPoolExecutor() as pool:
        running = pool.submit(shared_box.cell, "y = 3\nopen('/tmp/began', 'w')\nwhile True: pass")
        eventually(lambda: shared_box.has("/tmp/began"))
        assert busy(shared_box) == ["python"]
        refused(shared_box.post("/code", code="y = 4", timeout=0.1), 409, "context_busy")
        assert shared_box.value("1 + 1", "js") == "2"
        assert ok(shared_box.post("/contexts/python/interrupt", cell=shared_box.id))["busy"]
        assert not ok(shared_box.post("/contexts/python/interrupt"))["busy"]
        assert running.result()["error"]["name"] == "Interrupted"
    assert shared_box.value("y") == "3"


@pytest.mark.parametrize(
    ("language", "crash"),
    [("python", "import ctypes; ctypes.string_at(0)"), ("javascript", "process.exit(3)")],
)
def test_a_crash_is_reported_and_the_next_cell_starts_afresh(shared_box, language, crash):
    shared_box.value(SET[language].format(7), language)
    error = shared_box.cell(crash, language)["error"]
    assert error["name"] == "InterpreterCrashed"
    assert "variables are lost" in error["message"]
    after = shared_box.cell("x", language)
    assert after["restarted"]
    assert after["error"]["name"] in ("NameError", "ReferenceError")


@pytest.mark.slow
def test_a_cell_that_will_not_stop_takes_its_interpreter_along(context):
    run = context("python")
    error = run("import signal; signal.signal(2, signal.SIG_IGN)\nwhile True: pass", timeout=1)["error"]
    assert (error["name"], "variables are lost" in error["message"]) == ("Timeout", True)
    assert run("1")["value"] == "1"


def test_state_goes_through_pause_rewind_and_fork(new_box):
    box = new_box(snapshot_interval=0).keeping_memory()
    set_state(box, 1)
    for language, code in RANDOM.items():
        box.value(code, language)
    before = box.snapshot()
    set_state(box, 2)
    box.pause()
    assert state(box) == ["2"] * 3
    box.rewind(before["id"])
    assert state(box) == ["1"] * 3
    (fork,) = box.fork(snapshot=before["id"])
    for language, code in RANDOM.items():
        assert fork.value(code, language) != box.value(code, language), language
    set_state(fork, 3)
    assert (state(box), state(fork)) == (["1"] * 3, ["3"] * 3)
    assert box.cell("for (;;);", "js", timeout=0.2)["timed_out"]
    assert box.value("x", "js") == "1"


def test_a_one_off_session_ends_with_its_cell(new_box):
    box = new_box(one_off=True)
    assert box.value("6 * 7", "js") == "42"
    assert box.gone
