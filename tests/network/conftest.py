import secrets
import time
from itertools import count
from unittest.mock import patch

import pytest
from django.utils import timezone

from network import refresh
from sandboxes import lifecycle, node_calls
from sandboxes.fleet import placement
from sandboxes.models import Node, Session, State
from space_runtime.egress import Policy
from tenants.actions.tenants import add_member, create_tenant
from tenants.models import User
from tenants.rights import Role
from tests.support.rest import Api

_ids = count()


class Row:
    """A session without a sandbox, and the calls that its gateway would make."""

    def __init__(self, member, *, hidden=False, **wishes):
        self.node = Node.objects.get_or_create(name="node", defaults={"greeted_at": timezone.now()})[0]
        self.session = Session(tenant=member.tenant, node=self.node, name="work")
        self.session.set_env({})
        with patch.object(placement, "choose", return_value=self.node):
            lifecycle.add(self.session, None if hidden else member, **wishes)
        lifecycle.change(self.session, state=State.RUNNING)
        self.path = f"/sessions/{self.session.pk}"

    def call(self, op, **args):
        try:
            return node_calls.answer_for(
                self.node.pk, f"gateway.{op}", {"session": str(self.session.pk), **args}
            )
        finally:
            refresh._leased_until.clear()  # This node keeps nothing, so no change has to wait for it.

    @property
    def policy(self):
        return Policy.from_message(self.call("policy"))

    @property
    def places(self):
        return sorted(str(rule.place) for rule in self.policy.rules)

    def report(self, *changes, dropped=0, traffic=0):
        usual = {"protocol": "https", "host": "api.example.com", "port": 443, "method": "GET", "path": "/"}
        usual |= {
            "at": time.time(),
            "outcome": "allowed",
            "status": 200,
            "sent": 10,
            "received": 100,
            "ms": 5,
        }
        entries = [{"id": next(_ids), **usual, **each} for each in changes]
        self.call("log", entries=entries, dropped=dropped, bytes=traffic)


@pytest.fixture
def new_api():
    return Api


@pytest.fixture
def new_row():
    return Row


@pytest.fixture
def owner(db):
    return Api(create_tenant("Ours"))


@pytest.fixture
def stranger(owner):
    return Api(create_tenant("Theirs"))


@pytest.fixture
def teammate(owner):
    user = User.objects.create(email=f"{secrets.token_hex(4)}@example.com")
    return Api(add_member(owner.member.tenant, user, Role.MEMBER))


@pytest.fixture
def row(owner):
    return Row(owner.member)


@pytest.fixture
def agent(owner, row):
    """The owner's key, limited to the one session."""
    return Api(owner.member, session_id=row.session.pk)


@pytest.fixture
def credential(owner):
    return owner.post(
        "/credentials", name="GitHub", secret="s3cret-value", hosts=["git.example.com"], env="TOKEN"
    )
