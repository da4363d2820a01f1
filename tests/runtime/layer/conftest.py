import sys

import pytest

from space_runtime.layer import Layer, handles, layers, remove_tree
from tests.runtime.layer.trees import new_vault
from tests.support import need


@pytest.fixture(autouse=True)
def _no_walks_to_fall_back_on(monkeypatch):
    """They would hide a fault in following events."""
    need(sys.platform == "linux", "Layers need Linux.")
    monkeypatch.setattr(layers, "SMALL_LAYER_NAMES", 0)
    monkeypatch.setattr(layers, "WALK_REST_FACTOR", float("inf"))


@pytest.fixture
def vault(tmp_path):
    return new_vault(tmp_path)


@pytest.fixture
def upper(tmp_path):
    (tmp_path / "upper").mkdir()
    yield tmp_path / "upper"
    remove_tree(tmp_path / "upper")


@pytest.fixture
def layer(upper):
    tracked = Layer(upper)
    tracked.track(upper)
    yield tracked
    tracked.close()


@pytest.fixture
def reads(monkeypatch):
    """The names of the files whose content is opened."""
    names, real = [], handles.open_regular
    monkeypatch.setattr(
        handles, "open_regular", lambda folder, name: names.append(name) or real(folder, name)
    )
    return names
