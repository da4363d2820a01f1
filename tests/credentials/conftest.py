from tests.network.conftest import owner, row, stranger, teammate  # noqa: F401
