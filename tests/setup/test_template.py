"""The base template, used the way people use it: from inside a session."""

import io
import socket
import zipfile

import pytest

from space_runtime.host.identity import detect
from tests.setup.sessions import Session


@pytest.fixture(scope="module")
def session(kit, portal):
    session = Session(portal)
    yield session
    portal.api.delete(session.path)


def test_the_usual_tools_are_there(session):
    tools = "git curl wget rg less nano vi ps jq zip unzip xz file tree patch tput ssh make pkg-config awk"
    assert session.run(f"for tool in {tools}; do command -v $tool >/dev/null || echo $tool; done") == ""
    assert session.run("sqlite3 :memory: 'select 6 * 7'") == "42"
    assert session.run("dpkg --audit; test -s /etc/ssl/certs/ca-certificates.crt") == ""


def test_the_user_is_at_home(session):
    assert session.run("whoami; pwd; locale charmap").split() == ["user", "/home/user", "UTF-8"]
    assert session.run("sudo id -u") == "0"
    assert session.run("PATH=/mine:$PATH bash -lc 'echo $PATH'").split(":").count("/mine") == 1
    for name in ("'localhost'", "socket.gethostname()"):
        assert session.run(f'python -c "import socket; print(socket.gethostbyname({name}))"') == "127.0.0.1"


def test_pip_just_works(session):
    with zipfile.ZipFile(wheel := io.BytesIO(), "w") as files:
        files.writestr("greet.py", "def main(): print('hello')")
        for name, text in {
            "METADATA": "Metadata-Version: 2.1\nName: greet\nVersion: 1\n",
            "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            "entry_points.txt": "[console_scripts]\ngreet = greet:main\n",
            "RECORD": "",
        }.items():
            files.writestr(f"greet-1.dist-info/{name}", text)
    name = "greet-1-py3-none-any.whl"
    session.api.put(
        f"{session.path}/files", params={"path": name}, content=wheel.getvalue()
    ).raise_for_status()
    assert session.run(f"pip install -q ./{name} 2>&1; greet") == "hello"
    assert session.run(f"python -m venv v; v/bin/pip install -q ./{name}; v/bin/greet") == "hello"


def test_npm_installs_globally(session):
    script = r"""
        mkdir wave; cd wave
        echo '{"name": "wave", "version": "1.0.0", "bin": {"wave": "wave.js"}}' >package.json
        printf '#!/usr/bin/env node\nconsole.log("hello")' >wave.js
        npm install --global --offline --silent ./$(npm pack --silent); wave
    """
    assert session.run(script) == "hello"


def test_a_python_extension_compiles(session):
    script = r"""
        printf '#include <Python.h>\n#include <string>
        static PyModuleDef module = {PyModuleDef_HEAD_INIT, "fast", "hello"};
        PyMODINIT_FUNC PyInit_fast() { return PyModule_Create(&module); }' >fast.cc
        g++ -shared -fPIC $(python3-config --includes) fast.cc -o fast.so
        python -c 'import fast; print(fast.__doc__)'
    """
    assert session.run(script) == "hello"


def test_nothing_of_the_host_is_in_it(kit):
    root = kit.cache / "trees" / detect().label / kit.template
    assert (root / "etc/resolv.conf").read_text() == ""
    assert (root / "etc/hostname").read_text().strip() != socket.gethostname()
    assert not any((root / "dev").iterdir())
    examples = {path.read_text() for path in (root / "usr/share/doc/apt/examples").glob("*sources*")}
    assert {
        path.read_text() for path in (root / "etc/apt").rglob("*") if path.suffix in (".list", ".sources")
    } == examples
    assert not any((root / "etc/apt/auth.conf.d").iterdir())
    assert not any((root / "var/lib/apt/lists").glob("*Release"))
