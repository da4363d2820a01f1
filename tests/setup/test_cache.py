import os

import pytest

from space_portal.data_folder import DataFolder
from space_portal.environment import SettingError
from space_runtime.setup import launcher, prepare
from tests.support import need


def test_what_another_user_put_in_place_is_never_run(tmp_path):
    need(os.geteuid() == 0, "only root can give a folder away")
    planted = tmp_path / "helpers"
    (planted / "runsc/usr/bin").mkdir(parents=True)
    (planted / "runsc/usr/bin/runsc").touch()
    os.chown(planted, 54321, 54321)
    kit = prepare(tmp_path, None, print)
    assert kit.runsc == []
    assert "belongs to another user" in kit.problems[0].what
    with pytest.raises(PermissionError, match="belongs to another user"):
        launcher.environment(launcher.CHECKOUT, tmp_path, test_tools=False)
    with pytest.raises(SettingError, match="belongs to another user"):
        DataFolder(planted).create()
