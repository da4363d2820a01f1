from tests.tenants.conftest import owner, stranger  # noqa: F401
