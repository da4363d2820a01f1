import pytest

from tests.sandboxes.driving import every, ok
from tests.support.people import Person


@pytest.fixture(scope="module")
def operator(portal):
    return Person(portal, portal.new_tenant().tenant_id, "owner", operator=True).api


@pytest.fixture
def team(portal, operator):
    """A new tenant's client, with `limit(**quotas)`."""
    api = portal.new_tenant()
    api.limit = lambda **quotas: ok(operator.patch(f"/operator/tenants/{api.tenant_id}/quotas", json=quotas))
    yield api
    api.limit(requests_per_minute=0)
    for each in every(api, "/sessions"):
        api.delete(f"/sessions/{each['id']}")
