import os
import re
import secrets
from unittest.mock import patch

import pytest

from space_portal import cli, environment, fleet_checks, services
from tests.support.services import CHECKOUT


@pytest.fixture(scope="session")
def _known_variables():
    sources = [path for each in ("space_portal", "space_runtime") for path in (CHECKOUT / each).rglob("*.py")]
    return {name for path in sources for name in re.findall(r"""["'](SPACE_\w+)["']""", path.read_text())}


@pytest.fixture
def accepted(tmp_path, _known_variables):
    """`accepted(arguments, env)` gives the options that `space` parses, or raises what it would refuse."""

    def check(arguments, env, key_mode=0o400):
        assert {name for name in env if name.startswith("SPACE_")} <= _known_variables
        with patch.dict(os.environ, env, clear=True):
            options = cli._parser().parse_args(arguments)
            if arguments[0] in ("migrate", "serve", "worker"):
                assert env["SPACE_SECRETS_DIR"]
                (keys := tmp_path / secrets.token_hex(4)).mkdir()
                keys.chmod(0o755)
                for name in ("root-key", "signing-key"):
                    (keys / name).write_text(secrets.token_hex(32))
                    (keys / name).chmod(key_mode)
                os.environ["SPACE_SECRETS_DIR"] = str(keys)
                fleet_checks.check_environment()
                environment.preview_url(env["SPACE_PUBLIC_URL"], 8000)
                assert services.trusted_proxies()
            else:
                assert not [name for name in env if re.match("AWS_|DATABASE_|REDIS_|SPACE_S(TORE|ECR)", name)]
        return options

    return check
