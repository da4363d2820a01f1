import subprocess
import sys
import tempfile

import pytest

from space_runtime.host import identity
from tests.runtime.layer import overlay_scenarios
from tests.support import need

_REMOVE = """
import sys
from space_runtime import layer
from space_runtime.host import identity, namespaces
namespaces.enter_new(identity.detect())
layer.remove_tree(sys.argv[1])
"""


@pytest.mark.parametrize("user", ["this user", "one id"])
@pytest.mark.parametrize("name", overlay_scenarios.SCENARIOS)
def test_through_a_real_overlay(name, user, pytestconfig):
    # Not under tmp_path, which the unprivileged user can't reach.
    folder = tempfile.mkdtemp(prefix="space-overlay-")
    command = [sys.executable, "-m", overlay_scenarios.__name__, name, user, folder]
    try:
        result = subprocess.run(command, cwd=pytestconfig.rootpath, capture_output=True, text=True)
    finally:
        if identity.detect().mode == "subordinate":
            subprocess.run([sys.executable, "-c", _REMOVE, folder], cwd=pytestconfig.rootpath)
        overlay_scenarios.remove_tree(folder)
    need(result.returncode != overlay_scenarios.CANNOT_MOUNT, "This machine can't mount that overlay.")
    assert result.returncode == 0, result.stderr
