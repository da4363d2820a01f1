import pytest

from tests.encryption.providers import kms_server, vault_server
from tests.sandboxes.driving import ok
from tests.support.portal import Portal


@pytest.fixture(scope="module")
def portal():
    """With a lease that is short, yet leaves a busy machine the time to save a session."""
    made = Portal(env={"SPACE_KEY_LEASE_SECONDS": "15"})
    try:
        yield made.start()
    finally:
        print(made.log)
        made.close()


@pytest.fixture(scope="module")
def vault(tmp_path_factory):
    with vault_server(tmp_path_factory.mktemp("vault")) as root:
        yield root


@pytest.fixture(scope="module")
def kms(tmp_path_factory):
    with kms_server(tmp_path_factory.mktemp("kms")) as client:
        yield client


@pytest.fixture
def team(portal):
    """A new tenant's client, with `use(key)` and `key()`."""
    api = portal.new_tenant("Ours")
    api.use = lambda key: ok(api.put("/encryption-key", json=key.choice))
    api.key = lambda: ok(api.get("/encryption-key"))
    yield api
    api.post("/tenant/delete", json={"confirm": "Ours"})
