import pytest

from tests.runtime.layer.trees import new_vault


@pytest.fixture
def vault(tmp_path):
    return new_vault(tmp_path)


@pytest.fixture
def reopen(tmp_path):
    """The vault as another process sees it: with an index of its own."""
    return lambda: new_vault(tmp_path)


@pytest.fixture
def blobs(tmp_path):
    """Every file in the store, with its content."""
    return lambda: {path: path.read_bytes() for path in (tmp_path / "store").rglob("*") if path.is_file()}


@pytest.fixture
def put(vault):
    def put_and_commit(data):
        with vault.writer() as writer:
            address = writer.put_bytes(data)
            writer.commit()
        return address

    return put_and_commit
