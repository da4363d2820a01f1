"""What Python and JavaScript cells give back."""

import pytest

from tests.sandboxes.driving import events_in, refused


def test_python_keeps_state_and_gives_output_values_and_rich_results(shared_box):
    first = shared_box.cell("import sys\nx = 20\nprint('out é')\nprint('err', file=sys.stderr)\nx + 1")
    assert (first["stdout"], first["stderr"], first["error"]) == ("out é\n", "err\n", None)
    assert (first["results"], first["value"]) == ([{"text/plain": "21"}], "21")
    assert first["changes"] == []
    shown = shared_box.cell("from IPython.display import HTML\ndisplay(HTML('<b>hi</b>'))\n{'x': [x, None]}")
    assert shown["results"][0]["text/html"] == "<b>hi</b>"
    assert shown["results"][1]["application/json"] == {"x": [20, None]}
    assert shared_box.value("import asyncio\nawait asyncio.sleep(0, x)") == "20"
    assert shared_box.cell("!echo from a shell")["stdout"] == "from a shell\n"
    assert shared_box.cell("import os; os.system('echo from a child');")["stdout"] == "from a child\n"
    assert [shared_box.cell("x")["stderr"] for _ in range(4)] == [""] * 4
    assert shared_box.cell("")["results"] == []


@pytest.mark.parametrize(
    ("language", "code", "name", "said"),
    [
        ("python", "def f(): 1 / 0\nf()", "ZeroDivisionError", "division by zero"),
        ("python", "def f(:", "SyntaxError", "invalid syntax"),
        ("python", "input()", "EOFError", "EOF"),
        ("python", "import sys; sys.exit(3)", "SystemExit", "3"),
        ("javascript", "null.x", "TypeError", "null"),
        ("javascript", "await Promise.reject(new RangeError('no'))", "RangeError", "no"),
        ("javascript", "throw 'text'", "Error", "text"),
        ("javascript", "let = = 1", "SyntaxError", "(1:"),
        ("javascript", "import x from 'absent'", "Error", "absent"),
    ],
)
def test_an_error_is_structured_and_costs_no_state(shared_box, language, code, name, said):
    shared_box.value("kept = 5", language)
    error = shared_box.cell(code, language)["error"]
    assert error["name"] == name, error
    assert said in error["message"]
    assert "\x1b" not in error["traceback"]
    assert "/.space/" not in error["traceback"]
    assert shared_box.value("kept", language) == "5"


def test_javascript_has_imports_top_level_await_and_typescript(shared_box):
    shared_box.write("lib/twice.mjs", b"export default (n) => 2 * n; export const name = 'twice';")
    first = shared_box.cell(
        "import twice, { name } from './lib/twice.mjs';\nimport * as path from 'node:path';\n"
        "const n = await Promise.resolve(twice(4));\nconsole.log(name); console.error('err');\n({ n })",
        "js",
    )
    assert (first["stdout"], first["stderr"], first["error"]) == ("twice\n", "err\n", None)
    assert first["results"] == [{"text/plain": "{ n: 8 }", "application/json": {"n": 8}}]
    assert shared_box.value("const n = 9; path.basename(require('os').tmpdir()) + n", "js") == "'tmp9'"
    typed = "interface P { x: number }\nenum E { A = 3 }\nconst p: P = { x: n };\np.x + E.A"
    assert shared_box.value(typed, "typescript") == "12"
    assert shared_box.value("function f(a: number): number { return a }; f(p.x)", "javascript") == "9"
    assert shared_box.cell("display('<i>x</i>', 'text/html')", "js")["results"][0]["text/html"] == "<i>x</i>"


def test_javascript_outlives_a_cells_names_and_its_late_errors(context):
    run = context("javascript")
    run("class A {}\nfunction process() {}\nlet go; new Promise((r) => (go = r)).then(() => null.old); 0")
    later = run(
        "import os from 'os'; const A = 1; go(); await new Promise(setImmediate); A",
        env={"B": ""},
    )
    assert (later["error"], later["value"]) == (None, "1")
    assert "from an earlier cell" in later["stderr"]
    assert run("setTimeout(() => null.own); await new Promise(() => {})")["error"]["name"] == "TypeError"


def test_output_arrives_while_the_cell_runs(shared_box):
    code = "import os, time\nprint('one')\nwhile not os.path.exists('/tmp/go'): time.sleep(0.02)\n7"
    body = {"code": code, "stream": True}
    with shared_box.api.stream("POST", f"{shared_box.url}/code", json=body) as response:
        events = events_in(response)
        assert next(events)["type"] == "started"
        assert next(events) == {"type": "stdout", "data": "one\n"}
        shared_box.write("/tmp/go", b"")
        result, finished = (each for each in events if each["type"] != "keepalive")
    assert result == {"type": "result", "data": {"text/plain": "7"}, "main": True}
    assert (finished["type"], finished["error"]) == ("finished", None)


def test_a_result_lists_the_files_that_it_changed_and_is_in_the_history(shared_box):
    shared_box.sh("echo 1 > old.txt; echo 2 > gone.txt; echo 3 > other.txt")
    code = (
        "import os\nopen('new.txt', 'w').write('n'); open('old.txt', 'w').write('o'); os.remove('gone.txt')"
    )
    result = shared_box.cell(code)
    changes = {each["path"].removeprefix("/home/user/"): each["change"] for each in result["changes"]}
    assert changes == {"new.txt": "added", "old.txt": "modified", "gone.txt": "deleted"}
    record = next(each for each in shared_box.history() if each["id"] == result["id"])
    assert (record["source"], record["command"], record["exit_code"]) == ("python", code, 0)
    assert [shared_box.cell("1")["changes"] for _ in range(3)] == [[], [], []]
    mapped = shared_box.cell("import mmap; f = open('other.txt', 'r+b'); mmap.mmap(f.fileno(), 0)[0] = 52")
    assert [each["path"] for each in mapped["changes"]] == ["/home/user/other.txt"]
    shared_box.cell("f.close()")


def test_floods_and_forgeries_are_bounded(context):
    run = context("python")
    flood = run("for _ in range(6000): print('x' * 999)")
    assert flood["truncated"]
    assert len(flood["stdout"]) == 4 * 2**20
    assert "left out" in run("display({'text/plain': 'x' * 9_000_000}, raw=True)")["results"][0]["text/plain"]
    assert run("display({'application/json': [[]] * 600_000}, raw=True)")["truncated"]
    many = run("for n in range(600): display(n)\n7")
    assert (len(many["results"]), many["truncated"], many["value"]) == (501, True, "7")
    forged = """import os; os.write(4, b'junk\\n{"type": "result", "data": 5}\\n[]\\n'); '\\ud800'"""
    assert run(forged)["error"] is None
    assert run("print('\\ud800'); os.write(1, b'\\xff');")["stdout"] == "\\ud800\n\ufffd"


def test_bad_requests_name_their_cause(shared_box):
    assert "Choose from" in refused(shared_box.post("/code", code="1", language="r"), 400)["message"]
    assert refused(shared_box.post("/code", language="python"), 400)["field"] == "code"
    refused(shared_box.post("/code", code="1", context="absent"), 404)
    error = refused(shared_box.post("/code", code="1", context="sql", language="python"), 400)
    assert "runs sql" in error["message"]
    assert "not a folder" in refused(shared_box.post("/contexts", cwd="/absent"), 400)["message"]
    assert refused(shared_box.post("/packages", packages=["--index-url=x"]), 400)["field"] == "packages"
