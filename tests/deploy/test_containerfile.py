"""No container engine is needed, so no image is built."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.services import CHECKOUT

TEXT = (CHECKOUT / "deploy/Containerfile").read_text().replace("\\\n", "")


@pytest.mark.slow  # Every package in requirements.txt
def test_the_build_stage_installs_a_working_command(tmp_path):
    left_out = {
        path
        for pattern in re.findall(r"(?m)^[^#\n].*", (CHECKOUT / ".dockerignore").read_text())
        for path in CHECKOUT.glob(pattern)
    }
    source, target = tmp_path / "src", tmp_path / "opt"
    shutil.copytree(CHECKOUT, source, ignore=lambda at, names: [n for n in names if Path(at, n) in left_out])
    assert not (source / "deploy").exists()
    for step in re.findall(r"(?m)^RUN (.*)", TEXT.split("\nFROM ")[1]):
        step = step.replace("/opt/space-portal", str(target)).replace("python3", sys.executable)
        subprocess.run(
            ["sh", "-c", step.replace(" install ", " install --no-compile ")], cwd=source, check=True
        )
    shutil.rmtree(source)

    env = {"HOME": str(tmp_path), "SPACE_DATA_DIR": str(tmp_path / "data")}
    done = subprocess.run([target / "bin/space", "serve"], env=env, cwd="/", capture_output=True, text=True)
    assert "A fleet needs DATABASE_URL" in done.stderr
    load = "import space_portal.asgi, django.template.loader as l; print(l.get_template('base.html').origin)"
    env["DJANGO_SETTINGS_MODULE"] = "space_portal.settings"
    found = subprocess.check_output([target / "bin/python", "-c", load], env=env, cwd="/", text=True)
    assert found.startswith(str(target))


def test_compose_and_helm_name_the_images_user():
    (user,) = re.findall(r"(?m)^USER (\d+):\1$", TEXT)
    assert user != "0"
    assert f"chown -R {user}:{user} " in (CHECKOUT / "deploy/compose/compose.yaml").read_text()
    assert (
        f"runAsUser: {user}\n" in (CHECKOUT / "deploy/helm/space-portal/templates/_helpers.tpl").read_text()
    )
