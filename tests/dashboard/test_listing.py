"""Filters, labels and bulk actions, on the page and in the API."""

import html
import re
from uuid import uuid4

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from sandboxes.models import Session, State
from tenants.actions.tenants import create_tenant
from tests.sandboxes.driving import Box, ok, refused, set_role


def names_on(page):
    return [
        html.unescape(name) for name in re.findall(r'class="title-link"[^>]*><bdi>(.*?)</bdi>', page.text)
    ]


def test_the_page_and_the_api_find_the_same(client, add_session):
    nightly = add_session("Nightly build", labels={"team": "core", "urgent": "true", "1": "a=b"})
    add_session("Überblick 100%", labels={"team": "core-web", "note": '"team": "core"'}, state=State.RUNNING)
    add_session("plain", labels={"flag": "", "ort": "Köln"}, backend="namespaces")
    add_session("Nightly build", labels={"team": "core"}, tenant=create_tenant("Others").tenant)
    first, second, third = "Nightly build", "Überblick 100%", "plain"
    for query, expected in [
        ({}, [third, second, first]),
        ({"q": "  BUILD night "}, [first]),
        ({"q": "über"}, [second]),
        ({"q": "%"}, [second]),
        ({"q": "{"}, []),
        ({"q": "Köln"}, [third]),
        ({"q": "team=core"}, [first]),
        ({"q": str(nightly.pk)}, [first]),
        ({"q": str(nightly.pk)[:8].upper()}, [first]),
        ({"state": "running"}, [second]),
        ({"backend": "namespaces"}, [third]),
        ({"label": "team"}, [second, first]),
        ({"label": "team=core"}, [first]),
        ({"label": "core"}, []),
        ({"label": ["urgent=true", "1=a=b"]}, [first]),
        ({"label": "flag="}, [third]),
        ({"label": "team", "state": "paused", "q": "core"}, [first]),
    ]:
        assert names_on(client.get("/app/sessions", query)) == expected, query
        assert [each["name"] for each in client.get("/api/v1/sessions", query).json()["results"]] == expected


@pytest.mark.parametrize("query", [{"state": "asleep"}, {"q": "x" * 201}, {"label": list("abcdefghijk")}])
def test_a_bad_filter_is_named(client, member, query):
    reply = client.get("/api/v1/sessions", query)
    assert (reply.status_code, [reply.json()["error"]["field"]]) == (400, list(query))


def test_paging_keeps_the_filters_and_more_rows_take_no_more_queries(client, add_session):
    def queries(address):
        with CaptureQueriesContext(connection) as made:
            assert client.get(address).status_code == 200
        return len(made)

    addresses = ("/app/sessions?label=odd=1", "/api/v1/sessions?label=odd=1", "/app/")
    root = add_session("root", labels={"odd": "1"})
    few = list(map(queries, addresses))
    for number in range(60):
        add_session(f"s{number}", labels={"odd": str(number % 2)}, parent=uuid4(), parent_session=root)
    assert list(map(queries, addresses)) == few

    first = client.get(addresses[0])
    second = client.get(html.unescape(re.search(r'href="([^"]*)">Older', first.text)[1]))
    assert names_on(first) + names_on(second) == [*(f"s{number}" for number in range(59, 0, -2)), "root"]


def test_editing_labels_loses_nothing_that_was_not_touched(client, add_session):
    session = add_session("one", labels={"a=b": "two\nlines", "gone": "x"})
    address = f"/app/sessions/{session.pk}/labels"
    for names, values in [(["a", "a"], ["1", "2"]), ([""], ["nameless"])]:
        assert client.post(address, {"name": names, "value": values}).status_code == 400
    client.post(address, {"name": ["a=b", " new ", ""], "value": ["twolines", "", ""]})
    assert Session.objects.get().labels == {"a=b": "two\nlines", "new": ""}


def test_each_session_of_a_bulk_action_has_its_own_outcome(portal):
    team = portal.new_tenant()
    box = Box.create(portal, team)

    def act(api, action, *sessions):
        return api.post("/sessions/bulk", json={"action": action, "sessions": sessions})

    refused(act(portal.client(), "delete", box.id), 401)
    (theirs,) = ok(act(portal.api, "delete", box.id))["results"]
    assert (theirs["name"], theirs["state"], theirs["error"]["code"]) == (None, None, "not_found")
    set_role(portal, team, "viewer")
    refused(act(team, "delete", box.id), 403)
    set_role(portal, team, "owner")
    for bad in (("burn", box.id), ("delete",), ("delete", box.id, "x"), ("delete", *[box.id] * 101)):
        refused(act(team, *bad), 400)

    for action, state in {"pause": "paused", "resume": "running", "delete": "deleted"}.items():
        missing, own = ok(act(team, action, str(uuid4()), box.id, box.id))["results"]
        assert missing["error"] == theirs["error"]
        assert (own["id"], own["state"], own["error"]) == (box.id, state, None)
        assert box.get("").json().get("state", "deleted") == state
