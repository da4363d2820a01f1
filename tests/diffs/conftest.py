import pytest

from tests.runtime.layer.trees import new_vault


@pytest.fixture
def vault(tmp_path):
    return new_vault(tmp_path)
