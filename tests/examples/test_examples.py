"""The examples and the manual's snippets, run as they stand beside a local portal."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from space_client import Client
from space_runtime.setup import default_cache, prepare
from tests.e2b_api.driving import options_for
from tests.support import need
from tests.support.mocks import Mock
from tests.support.portal import CHECKOUT, Portal, child_environment
from tests.support.tools import wheels

SALES = "month,amount\nJan,2.5\nFeb,4\nJan,1\n"
RUNNERS = {"python": [sys.executable, "-c"], "sh": ["bash", "-ec"]}
SNIPPETS = {
    f"{page.stem}-{number}": [*RUNNERS[language], code]
    for page in [CHECKOUT / "README.md", *sorted(CHECKOUT.glob("docs/*.md"))]
    for number, (language, code) in enumerate(re.findall(r"(?ms)^```(\w*)\n(.*?)^```", page.read_text()))
    if language == "python" or code.startswith(("space new", "api()"))
}


@pytest.fixture(scope="module")
def site():
    """A portal whose only registry is a mirror with the `data` template's packages."""
    need(prepare(default_cache(), None, print).template, "There is no base template.")
    files = {}

    def answer(seen):
        if (name := seen.target.rpartition("/")[2]) in files:
            return 200, {}, files[name].read_bytes()
        return (
            200,
            {"Content-Type": "text/html"},
            "".join(f'<a href="{each}">x</a>' for each in files).encode(),
        )

    with Mock(answer, name="mirror") as mirror:
        portal = Portal(env={"SPACE_REGISTRIES": f"pip={mirror.url}/simple"})
        try:
            with Client(portal.start().url, portal.api_key) as client, client.create_session() as session:
                assert client.request("GET", "/network")["registry_hosts"] == [mirror.place]
                python = session.run("python3 -V").stdout.split()[1]
            folder = wheels(python, "numpy", "pandas", "matplotlib", "pillow", "e2b-charts")
            files.update({each.name: each for each in folder.iterdir()})
            yield portal
        finally:
            portal.close()


@pytest.fixture
def run(site, tmp_path):
    (tmp_path / "sales.csv").write_text(SALES)
    (tmp_path / "notes.txt").write_text("one\n")
    env = {
        "SPACE_DATA_DIR": str(site.data_dir),
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "URL": site.url,
        "KEY": site.api_key,
        **options_for(site),
        "API_TOKEN": "real-s3cret-token",
        "no_proxy": "*",
    }

    def run(*command):
        options = {"env": child_environment(env), "cwd": tmp_path, "stdin": subprocess.DEVNULL}
        done = subprocess.run(command, capture_output=True, text=True, **options)
        assert done.returncode == 0 and '{"error"' not in done.stdout, done.stdout + done.stderr
        return done

    return run


def test_a_csv_file_becomes_a_chart(run, tmp_path):
    (tmp_path / "sales.csv").write_text("month;amount\r\nJan;2,5\r\nFeb;4\r\nJan;1\r\n", "utf-8-sig")
    done = run(sys.executable, CHECKOUT / "examples/chart.py", "sales.csv", "chart.png")
    assert done.stdout == "Feb 4.0\nJan 3.5\n"
    assert "Successfully installed" in done.stderr
    assert (tmp_path / "chart.png").read_bytes().startswith(b"\x89PNG")


def test_the_fork_whose_tests_pass_is_kept(run, site):
    printed = run(sys.executable, CHECKOUT / "examples/three_forks.py").stdout
    assert "+from statistics import median" in printed
    (kept,) = site.api.get("/sessions").json()["results"]
    assert re.findall(r"Kept (\S+):", printed) == [kept["id"]]
    site.api.delete(f"/sessions/{kept['id']}")


def test_an_api_gets_a_token_that_the_sandbox_never_sees(run):
    with Mock(lambda seen: (200, {}, f"hello, {seen.headers['Authorization']}".encode())) as api:
        printed = run(sys.executable, CHECKOUT / "examples/credential.py", api.url).stdout
    assert [seen.headers["Authorization"] for seen in api.seen] == ["Bearer real-s3cret-token"]
    assert "hello, Bearer" in printed and "s3cret" not in printed


def test_frames_are_tables_and_each_picture_comes_once(site):
    with Client(site.url, site.api_key) as client, client.create_session(template="data") as session:
        code = "import pandas; pandas.DataFrame({'a': [1, None]}, pandas.Index(['x', 'y'], name='key'))"
        frame = session.run_code(code)
        assert frame.rows == [{"key": "x", "a": 1}, {"key": "y", "a": None}]
        assert "<table" in frame.results[0].data["text/html"]
        shown = session.run_code(
            "import matplotlib.pyplot as plt, PIL.Image\nplt.plot([1, 2]); plt.show(); plt.plot([2, 1])\n"
            "PIL.Image.new('RGB', (2, 2))"
        ).check()
        assert (sum(bool(each.png) for each in shown.results), shown.changes) == (3, [])


@pytest.mark.parametrize("name", SNIPPETS)
def test_a_snippet_of_the_manual_runs(run, name):
    run(*SNIPPETS[name])
