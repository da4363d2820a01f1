import shutil
import subprocess

import pytest

from space_runtime.setup import default_cache, prepare
from tests.support import need
from tests.support.portal import CHECKOUT


@pytest.fixture(scope="session")
def kit():
    kit = prepare(default_cache(), None, print)
    need(kit.template, f"There is no template: {kit.problems}")
    return kit


@pytest.fixture
def apt_sources(tmp_path, monkeypatch):
    """Stands in for the machine's apt sources: an empty list, beside an apt.conf."""
    folder = tmp_path / "etc-apt"
    (folder / "parts").mkdir(parents=True)
    (folder / "sources.list").touch()
    (folder / "apt.conf").write_text(
        f'Dir::Etc::sourcelist "{folder}/sources.list"; Dir::Etc::sourceparts "{folder}/parts";\n'
        'Acquire::http::Proxy::127.0.0.1 "DIRECT";\n'
    )
    monkeypatch.setenv("APT_CONFIG", str(folder / "apt.conf"))
    return folder / "sources.list"


@pytest.fixture(scope="session")
def copy_checkout():
    """Copies what a clone would hold if the working tree were committed."""
    need(shutil.which("git") and (CHECKOUT / ".git").exists(), "This needs git, and a clone.")

    def copy(into):
        listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
        for name in subprocess.check_output(listing, cwd=CHECKOUT, text=True).split("\0"):
            if (CHECKOUT / name).is_file():
                (into / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(CHECKOUT / name, into / name)
        return into

    return copy


@pytest.fixture
def portal_run_by(new_portal, monkeypatch):
    """An unstarted portal whose `space` is this command, and which can't import from the checkout."""

    def make(command, **options):
        monkeypatch.setattr("tests.support.portal.SPACE", ["env", "-u", "PYTHONPATH", *map(str, command)])
        return new_portal(start=False, migrated=False, **options)

    return make
