import pytest
from django.utils import timezone

from sandboxes.models import Node, Session, State
from tenants.actions.tenants import create_tenant


@pytest.fixture
def member(client, db):
    """The owner of a tenant, signed in to `client`."""
    owner = create_tenant("Team")
    client.force_login(owner.user)
    return owner


@pytest.fixture
def node(db):
    return Node.objects.create(greeted_at=timezone.now(), name="away")


@pytest.fixture
def add_session(member, node):
    def add(name, **fields):
        usual = {"tenant": member.tenant, "node": node, "state": State.PAUSED, "backend": "gvisor"}
        return Session.objects.create(name=name, **(usual | fields))

    return add
