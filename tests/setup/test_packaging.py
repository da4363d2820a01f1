"""The project as others install it."""

import re
import subprocess
import sys
import tomllib
import zipfile

import httpx
import pytest
from packaging.requirements import Requirement

from tests.setup.sessions import Session
from tests.support.portal import CHECKOUT


def pins(lock_file):
    return re.findall(r"(?m)^(\S+==.*?) \\$", (CHECKOUT / lock_file).read_text())


def pip(*arguments):
    subprocess.run([sys.executable, "-I", "-m", "pip", *arguments, "--quiet"], check=True)


def test_the_lock_files_agree_with_the_project_and_with_each_other():
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())
    runtime = project["project"]["dependencies"] + project["dependency-groups"]["build"]
    for lock_file, wanted in [
        ("requirements.txt", runtime),
        ("requirements-test.txt", project["dependency-groups"]["test"]),
    ]:
        locked = dict(pin.split()[0].split("==") for pin in pins(lock_file))
        for requirement in map(Requirement, wanted):
            assert locked[requirement.name] in requirement.specifier, "Run .ci/lock."
        assert "://" not in (CHECKOUT / lock_file).read_text()
    assert set(pins("requirements.txt")) <= set(pins("requirements-test.txt"))


def as_wheel(source):
    pip("wheel", "--no-deps", "--wheel-dir", source.parent, source)
    (wheel,) = source.parent.glob("*.whl")
    shipped = zipfile.ZipFile(wheel).namelist()
    for folder, prefix in [
        ("space_runtime", ""),
        ("static", "space_portal/"),
        ("templates", "space_portal/"),
    ]:
        files = {
            f"{prefix}{path.relative_to(source)}" for path in (source / folder).rglob("*") if path.is_file()
        }
        assert files and files <= set(shipped)
    return wheel


def as_git_url(source):
    author = ["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    for words in (["init", "-q"], ["add", "."], [*author, "commit", "-qm", "Everything"]):
        subprocess.run(["git", *words], cwd=source, check=True)
    return f"git+{source.as_uri()}"


@pytest.mark.parametrize("package", [as_wheel, pytest.param(as_git_url, marks=pytest.mark.slow)])
def test_an_installed_copy_serves_pages_and_runs_commands(
    kit, copy_checkout, portal_run_by, tmp_path, package
):
    source, home = copy_checkout(tmp_path / "source"), tmp_path / "installed"
    # pip follows the declared dependencies, so a missing one shows. The lock only picks their versions.
    (tmp_path / "versions.txt").write_text("\n".join(pins("requirements.txt")))
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", home], check=True)
    pip(
        "--python",
        home / "bin/python",
        "install",
        "--no-compile",
        "-c",
        tmp_path / "versions.txt",
        package(source),
    )
    source.rename(tmp_path / "gone")

    portal = portal_run_by([home / "bin/space"]).start()
    assert Session(portal).run("sudo id -u; whoami").split() == ["0", "user"]
    with httpx.Client(base_url=portal.url, follow_redirects=True, trust_env=False) as browser:
        assets = re.findall(r'"(/static/[^"]+)"', browser.get("/app/").text)
        assert assets and all(browser.get(asset).status_code == 200 for asset in assets)
