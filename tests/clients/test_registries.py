"""A node whose pip, npm and apt are set up for a private mirror, as on a site with no internet."""

import os
import shutil
from urllib.parse import quote

import pytest

from space_runtime.setup import default_cache, prepare
from space_runtime.setup.apt import codename
from tests.clients import mirrors
from tests.clients.outside import BACKENDS, box_on, logged, new_credential
from tests.sandboxes.driving import Box, ok, sql
from tests.support import eventually, need
from tests.support.mocks import Mock
from tests.support.portal import Portal
from tests.support.tools import conda_tool


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("apt")


@pytest.fixture(scope="module")
def mirror(folder):
    need(shutil.which("gpg") and shutil.which("apt-config"), "The apt mirror needs gpg and apt.")
    with Mock(name="mirror") as mock:
        files = mirrors.wheel_files("first") | mirrors.wheel_files("second")
        files |= mirrors.npm_files(mock.url, "@team/greeter") | mirrors.apt_files(folder, codename())
        mock.answer = mirrors.serving(files)
        yield mock


@pytest.fixture(scope="module")
def site(folder, mirror):
    # With the machine's real apt, before the portal is shown one that has no packages for a template.
    need(prepare(default_cache(), None, print).template, "There is no base template.")
    (folder / "keys").mkdir()
    shutil.copy(folder / "mirror.asc", folder / "keys")
    shutil.copytree("/etc/apt/trusted.gpg.d", folder / "keys", dirs_exist_ok=True)
    places = {"sourcelist": "sources.list", "sourceparts": "none", "netrc": "auth", "trustedparts": "keys"}
    index = f"https://node:{quote(mirrors.PIP_PASSWORD, safe='')}@{mirror.place}/pypi/simple"
    for name, text in {
        "npmrc": f"//{mirror.place}/npm/:_authToken=${{MIRROR_TOKEN}}\n",
        "sources.list": f"deb {mirror.url}/debian {codename()} main\n",
        "auth": f"machine {mirror.place}/debian login node password {mirrors.APT_PASSWORD}\n",
        "apt.conf": "".join(f'Dir::Etc::{key} "{folder / place}";\n' for key, place in places.items()),
    }.items():
        (folder / name).write_text(text)
    own = {name: "" for name in os.environ if name.upper().startswith(("PIP_", "UV_", "NPM_CONFIG_"))}
    env = {
        "SPACE_REGISTRIES": "",
        "PIP_CONFIG_FILE": os.devnull,
        "UV_CONFIG_FILE": os.devnull,
        "PIP_INDEX_URL": index,
        "NPM_CONFIG_REGISTRY": f"{mirror.url}/npm",
        "NPM_CONFIG_USERCONFIG": str(folder / "npmrc"),
        "NPM_CONFIG_GLOBALCONFIG": os.devnull,
        "MIRROR_TOKEN": mirrors.NPM_TOKEN,
        "APT_CONFIG": str(folder / "apt.conf"),
    }
    portal = Portal(env=own | env)
    try:
        portal.start()
        # No test may go on if it could reach a real registry.
        assert sql(portal, "SELECT registries FROM sandboxes_node") == [(f'["{mirror.place}"]',)]
        yield portal
    finally:
        portal.close()


@pytest.fixture(scope="module")
def box(site):
    return Box.create(site, snapshot_interval=0)


def test_pip_and_uv_install(box):
    box.write("/tmp/uv", (conda_tool("uv=0.12.21") / "bin/uv").read_bytes())
    box.sh("pip install first && chmod +x /tmp/uv && /tmp/uv pip install --system second")
    assert box.sh("python3 -c 'import first, second'") == "hello from first\nhello from second\n"


def test_npm_installs(box):
    assert box.sh("npm install @team/greeter >&2 && node -r @team/greeter -e 0") == "hello from npm\n"


def test_packages_from_one_call_outlast_a_pause_a_rewind_and_a_fork(site):
    box = Box.create(site, snapshot_interval=0)
    assert box.cell("import first")["error"]["name"] == "ModuleNotFoundError"
    for manager, name in {"pip": "first>=1", "npm": "@team/greeter", "apt": "greeter"}.items():
        assert ok(box.post("/packages", manager=manager, packages=[name]))["exit_code"] == 0
    assert box.cell("import first")["stdout"] == "hello from first\n"
    assert box.cell("import '@team/greeter'", "js")["stdout"] == "hello from npm\n"
    installed = box.snapshot(memory=False)
    box.sh("sudo rm -r /usr/bin/greeter node_modules")
    box.pause()
    box.rewind(installed["id"])
    for each in (box, *box.fork()):
        said = each.sh("python3 -c 'import first'; node -r @team/greeter -e 0; greeter")
        assert said.split()[2::3] == ["first", "npm", "apt"]
        each.delete()


@pytest.mark.parametrize("backend", BACKENDS)
def test_apt_installs_in_a_new_session_with_the_mirrors_own_key(site, backend):
    box = box_on(site, backend)
    # As in a template whose own sources are a part, and not the main list.
    box.sh("""printf 'Types: deb\\nURIs: http://own.mock.test\\nSuites: x\\nComponents: main\\n' |
        sudo tee /etc/apt/sources.list.d/debian.sources""")
    done = box.run("sudo apt-get install -y greeter >&2 && greeter")
    assert done["stdout"] == "hello from apt\n", done
    assert "own.mock.test" not in done["stderr"]
    box.delete()


def test_the_mirror_is_read_only_and_its_passwords_stay_on_the_node(site, box, mirror):
    assert box.sh(f"curl -fsS {mirror.url}/pypi/simple/first/")
    mirror.seen.clear()
    for request in (
        f"-X PUT -d x {mirror.url}/npm/mine",
        f"{mirror.url}/admin",
        f"{mirror.url}/pypi/..%2fadmin",
    ):
        assert box.sh(f"curl -sS -o /dev/null -w %{{http_code}} {request}") == "403"
    assert not mirror.seen
    inside = box.sh("env; grep -rah '' /run/space")
    assert f"index-url = {mirror.url}/pypi/simple" in inside
    for text in (inside, site.log, str(sql(site, "SELECT * FROM sandboxes_node"))):
        assert "s3cret" not in text
        assert not any(wanted.split()[1] in text for wanted in mirrors.WANTED.values())


def test_another_tenant_has_the_registries_only_once_they_are_switched_on(site, mirror):
    box = Box.create(site, site.new_tenant())
    fetch = f"curl -fsS {mirror.url}/pypi/simple/first/"
    assert box.run(fetch)["exit_code"] != 0
    ok(box.api.patch("/network", json={"registries": True}))
    assert "first-1.0" in box.sh(fetch)


def test_the_gateway_works_on_after_the_node_was_killed(site, box):
    with Mock() as api:
        token = new_credential(site, api)
        ok(box.post("/grants", credential=token.name), 201)
        call = f'curl -fsS -H "Authorization: Bearer $TOKEN" {api.url}'
        box.sh(f"(until [ -e /tmp/go ]; do sleep 0.1; done; {call}/survivor) >/dev/null 2>&1 &")
        site.kill_node()
        eventually(lambda: box.sh(f"touch /tmp/go; {call}/later"))
        assert logged(box, path="/survivor")["outcome"] == "allowed"
    assert {seen.headers["Authorization"] for seen in api.seen} == {f"Bearer {token.secret}"}
