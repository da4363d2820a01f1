import pytest

from tests.sandboxes.driving import Box, every
from tests.support.fleet import Fleet


@pytest.fixture(scope="package")
def _running_fleet():
    made = Fleet(tls=True, env={"SPACE_STORE_GRACE": "8", "SPACE_STOP_SECONDS": "60"})
    try:
        yield made.start()
    finally:
        made.close()


@pytest.fixture
def fleet(_running_fleet):
    """Whole again after each test, whatever that did to it."""
    logged = {part: len(part.log) for part in _running_fleet.parts}
    yield _running_fleet
    for part in _running_fleet.parts:
        lines = part.log[logged.get(part, 0) :].splitlines()
        print(part.name, *(line for line in lines if '"level": "info"' not in line), sep="\n")
    _running_fleet.heal()
    _running_fleet.forget_sessions()
    for node in every(_running_fleet.api, "/operator/nodes"):
        plain = {"labels": {}, "max_sessions": None, "max_memory_mb": None}
        _running_fleet.api.patch(f"/operator/nodes/{node['id']}", json=plain)
        _running_fleet.api.delete(f"/operator/nodes/{node['id']}/drain")


@pytest.fixture
def box(fleet):
    return Box.create(fleet).keeping_memory()
