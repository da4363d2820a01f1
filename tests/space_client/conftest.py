import pytest

from space_client import Client
from tests.sandboxes.fixtures import new_box  # noqa: F401


@pytest.fixture(scope="module")
def client(portal):
    with Client(portal.url, portal.api_key) as made:
        yield made


@pytest.fixture(scope="module")
def session(client):
    with client.create_session("shared by the tests", snapshot_interval=0) as made:
        yield made
