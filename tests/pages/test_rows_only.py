"""What needs no sandbox: paging, a node that is away, and a member who may only look."""

import html
import re

import pytest

from sandboxes.models import Node, Session, State
from sandboxes.pages import urls as sandbox_urls
from snapshots.pages import urls as snapshot_urls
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


def test_a_viewer_can_change_nothing_and_is_told_why(client, member, add_session):
    session = add_session("one")
    ids = dict.fromkeys(("id", "good", "bad"), session.pk)
    session.bisections.create(**ids, command="true", timeout=1, suspects=1, state="running")
    Member.objects.update(role=Role.VIEWER)
    assert "Your role, viewer, may only look." in client.get(f"/app/sessions/{session.pk}").text
    answers = {}
    for route in [*sandbox_urls.urlpatterns, *snapshot_urls.urlpatterns]:
        address = re.sub("<uuid:.*?>", str(session.pk), str(route.pattern)).replace("<int:event_id>", "1")
        answers[address] = client.post(f"/app/{address}").status_code
    assert {address: status for address, status in answers.items() if status not in (403, 405)} == {}
    assert 403 in answers.values()
