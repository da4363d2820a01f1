"""What needs no sandbox: paging, a node that is away, and a member who may only look."""

import html
import re

import pytest

from sandboxes.models import Node, Session, State
from tenants.models import Member, Tenant, User
from tenants.rights import Role

pytestmark = pytest.mark.django_db


@pytest.fixture
def member(client):
    tenant = Tenant.objects.create(name="Team")
    member = Member.objects.create(tenant=tenant, user=User.objects.create(), role=Role.OWNER)
    client.force_login(member.user)
    return member


@pytest.fixture
def add_session(member):
    node = Node.objects.create(name="away")
    return lambda name: Session.objects.create(tenant=member.tenant, node=node, name=name, state=State.PAUSED)


def test_the_list_pages_through_every_session_newest_first(client, add_session):
    names = [add_session(f"s{number}").name for number in range(60)]
    seen, address = [], "/app/sessions"
    while address:
        text = client.get(address).text
        seen += re.findall(r"<bdi>(s\d+)</bdi>", text)
        older = re.search(r'href="([^"]*)">Older', text)
        address = older and html.unescape(older[1])
    assert seen == names[::-1]


def test_pages_say_that_the_node_is_away(client, add_session):
    assert 'aria-disabled="true" title="No node is connected."' in client.get("/app/").text
    assert "Its node is not connected" in client.get(f"/app/sessions/{add_session('one').pk}").text


def test_a_viewer_is_told_why_the_buttons_are_disabled(client, member, add_session):
    Member.objects.update(role=Role.VIEWER)
    assert "Your role, viewer, may only look." in client.get(f"/app/sessions/{add_session('one').pk}").text
