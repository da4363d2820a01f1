import pytest

from tests.ports.driving import SERVER, Client, serve
from tests.sandboxes.driving import Box


@pytest.fixture(scope="module")
def team(portal):
    return portal.new_tenant()


@pytest.fixture(scope="module")
def site(portal, team):
    """A session with `server.py` on port 8000."""
    box = Box.create(portal, team, name="My Site", env={"NOTE": 'a "b" \\ $c #d'})
    serve(box, SERVER)
    yield box
    box.delete()


@pytest.fixture
def client(portal, team, tmp_path):
    made = Client(portal, team, tmp_path)
    yield made
    made.close()
