import json
import re
import shutil
import subprocess

import pytest

from tests.support.services import CHECKOUT
from tests.support.waiting import need

UNITS = CHECKOUT / "deploy/systemd"
PROGRAM = "/opt/space-portal/bin/space"


def analyze(*words):
    need(shutil.which("systemd-analyze"), "systemd-analyze is not on PATH.")
    return subprocess.run(["systemd-analyze", *words], capture_output=True, text=True, timeout=60)


def values(unit, key):
    return re.findall(rf"(?m)^{key}=(.*)", (UNITS / unit).read_text())


def environment_of(unit):
    pairs = " ".join(values(unit, "Environment")).split()
    for path in values(unit, "EnvironmentFile"):
        if not path.startswith("-"):
            example = UNITS / f"{path.rpartition('/')[2]}.example"
            pairs += re.findall(r"(?m)^\w+=.*", example.read_text())
    return dict(pair.split("=", 1) for pair in pairs)


@pytest.mark.slow  # Debian's systemd
def test_systemd_has_no_complaint(tmp_path):
    for unit in UNITS.glob("space-*"):
        (tmp_path / unit.name).write_text(unit.read_text().replace(PROGRAM, "/bin/true"))
    done = analyze("verify", "--man=no", "--recursive-errors=no", *tmp_path.iterdir())
    assert (done.returncode, done.stdout + done.stderr) == (0, "")


@pytest.mark.slow  # Debian's systemd
@pytest.mark.parametrize("unit", ["space-serve.service", "space-worker.service"])
def test_portals_and_workers_are_confined(unit):
    done = analyze("security", "--offline=yes", "--threshold=20", "--json=short", UNITS / unit)
    assert done.returncode == 0, [row["name"] for row in json.loads(done.stdout) if not row["set"]]


@pytest.mark.parametrize("command", ["backup", "migrate", "node", "serve", "up", "worker"])
def test_the_product_accepts_each_unit(command, accepted):
    unit = f"space-{command}.service"
    program, *arguments = values(unit, "ExecStart")[0].split()
    assert (program, arguments[0]) == (PROGRAM, command)
    assert accepted(arguments, environment_of(unit)).run


@pytest.mark.parametrize("unit", ["space-node.service", "space-up.service"])
def test_sandboxes_outlive_a_restart(unit):
    assert values(unit, "KillMode") == ["process"]
    assert values(unit, "OOMPolicy") == ["continue"]
    assert values(unit, "Restart") == ["always"]
    assert values(unit, "StartLimitIntervalSec") == ["0"]


def test_the_backup_is_of_the_folder_that_is_served():
    backup, up = (environment_of(f"space-{each}.service") for each in ("backup", "up"))
    assert backup["SPACE_DATA_DIR"] == up["SPACE_DATA_DIR"]
