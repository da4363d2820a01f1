import pytest
from e2b import Sandbox

from tests.e2b_api.driving import options_for


@pytest.fixture(scope="module", autouse=True)
def _only_our_portal(portal):
    """Whatever a test forgets to say, an SDK goes to loopback and never to E2B."""
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("E2B_DEBUG", raising=False)
        for name, value in options_for(portal).items():
            patch.setenv(name, value)
        yield


@pytest.fixture(scope="module")
def sandbox(_only_our_portal):
    with Sandbox.create(timeout=3000, envs={"WHERE": "here"}) as made:
        yield made


@pytest.fixture
def team(portal, monkeypatch):
    """The REST client of a new tenant, as which the SDK acts too."""
    api = portal.new_tenant()
    monkeypatch.setenv("E2B_API_KEY", api.api_key)
    return api
