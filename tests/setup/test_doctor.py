import platform
import re
import shutil

import httpx
import pytest

from space_portal import doctor
from tests.support import eventually, need
from tests.support.portal import CHECKOUT, SPACE


@pytest.fixture(autouse=True)
def _no_data_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("SPACE_DATA_DIR", str(tmp_path / "data"))


def test_it_lists_each_backend_with_its_limits(kit, capsys, tmp_path, monkeypatch):
    monkeypatch.delenv("SPACE_BACKENDS", raising=False)
    assert doctor.run() == 0
    said = capsys.readouterr().out
    assert re.findall(r"(?m)^Backend +(\w+)", said) == ["gvisor", "namespaces"]
    assert re.findall(r"(?m)^(\w+) limit ", said) == ["Memory", "CPU", "Processes", "Disk", "Time"] * 2
    assert not (tmp_path / "data").exists()


def test_on_macos_it_says_where_to_go(capsys, monkeypatch):
    monkeypatch.setattr(platform, "system", lambda: "Darwin")
    assert doctor.run() == 1
    said = capsys.readouterr().out
    assert said.count("this is macOS") == said.count("Run Space Portal on Linux") == 1


def test_without_namespaces_it_names_the_setting_and_the_portal_still_starts(kit, apt_sources, portal_run_by):
    need(shutil.which("unshare"), "This needs util-linux.")
    # The limits are those of a user namespace made for this test, so the machine's own stay as they are.
    script = 'for kind in user mnt; do echo 0 >/proc/sys/user/max_${kind}_namespaces; done; exec "$@"'
    confined = [
        "unshare",
        "--map-root-user",
        "sh",
        "-ec",
        script,
        "sh",
        "env",
        f"PYTHONPATH={CHECKOUT}",
        *SPACE,
    ]
    portal = portal_run_by(confined, env={"SPACE_CACHE_DIR": str(apt_sources.parent / "cache")})
    report = portal.command("doctor")
    assert report.returncode == 1
    assert "sysctl user.max_user_namespaces" in " ".join(report.stdout.split())

    portal.launch()
    address = eventually(lambda: re.search(r"(http://[\d.:]+)/\S+#", portal.log))[1]
    assert httpx.get(f"{address}/app/", follow_redirects=True, trust_env=False).status_code == 200
