import secrets
import subprocess
import sys

from tests.support.portal import CHECKOUT, child_environment


def test_production_settings_pass_the_deployment_checks(tmp_path):
    (tmp_path / "secrets").mkdir()
    (tmp_path / "secrets/signing-key").write_text(secrets.token_hex(32))
    settings = {"SPACE_DATA_DIR": str(tmp_path), "SPACE_PUBLIC_URL": "https://space.example.com"}
    command = [sys.executable, "manage.py", "check", "--deploy", "--fail-level", "WARNING"]
    done = subprocess.run(
        command, env=child_environment(settings), cwd=CHECKOUT, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
