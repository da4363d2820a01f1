import pytest

from tests.sandboxes.driving import Box, every
from tests.support.portal import Portal


@pytest.fixture
def new_box(portal):
    """Makes sessions on the shared portal. They, and their forks, last for one test."""
    before = {each["id"] for each in every(portal.api, "/sessions")}
    yield lambda **fields: Box.create(portal, **fields)
    for each in every(portal.api, "/sessions"):
        if each["id"] not in before:
            portal.api.delete(f"/sessions/{each['id']}")


@pytest.fixture
def box(new_box):
    return new_box()


@pytest.fixture(scope="module")
def shared_box(portal):
    """For tests that leave nothing in each other's way."""
    made = Box.create(portal)
    yield made
    made.delete()


@pytest.fixture(scope="module")
def hasty_portal():
    """With settings that bring slow things within a test's reach."""
    made = Portal(env={"SPACE_PING_INTERVAL": "1", "SPACE_STORE_GRACE": "1", "SPACE_MAX_BACKGROUND": "2"})
    try:
        yield made.start()
    finally:
        made.close()
