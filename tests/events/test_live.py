"""Events from a real session, in the stream and at a receiver."""

import json
from itertools import islice

import pytest
from standardwebhooks import Webhook, WebhookVerificationError

from tests.sandboxes.driving import Box, every, ok
from tests.support import eventually
from tests.support.mocks import Mock


def streamed(response):
    return (json.loads(line[6:]) for line in response.iter_lines() if line.startswith("data: "))


def test_the_stream_tells_a_sessions_life_and_resumes_without_a_gap(portal):
    api = portal.new_tenant()
    with api.stream("GET", "/events/stream") as response:
        box = Box.create(portal, api, name="watched", snapshot_interval=0)
        first = next(streamed(response))
    assert (first["type"], first["data"]["session"]) == ("session.created", box.id)
    command = box.run("echo private; exit 3")
    box.pause()
    box.delete()
    missed = every(api, "/events", after=first["number"], limit=2)
    with api.stream("GET", "/events/stream", headers={"Last-Event-ID": str(first["number"])}) as response:
        assert list(islice(streamed(response), len(missed))) == missed
    assert [each["number"] for each in missed] == list(range(2, len(missed) + 2))
    by_type = {each["type"]: each["data"] for each in missed}
    assert set(by_type) == {"command.ended", "snapshot.created", "session.paused", "session.deleted"}
    assert (by_type["command.ended"]["command"], by_type["command.ended"]["exit_code"]) == (command["id"], 3)
    assert "private" not in str(missed)
    assert box.id not in portal.api.get("/events", params={"session": box.id}).text


def test_a_webhook_is_signed_retried_logged_and_redelivered(portal):
    api, statuses = portal.new_tenant(), iter([500])
    with Mock(lambda seen: (next(statuses, 204), {}, b"")) as receiver:
        made = ok(
            api.post("/webhooks", json={"url": f"{receiver.url}/in", "types": ["session.created"]}), 201
        )
        route = f"/webhooks/{made['id']}"
        box = Box.create(portal, api)
        box.delete()
        (delivery,) = eventually(
            lambda: [each for each in every(api, f"{route}/deliveries") if each["state"] == "delivered"]
        )
        assert [each["status"] for each in delivery["attempts"]] == [500, 204]
        newer = ok(api.post(f"{route}/rotate"))["secret"]
        ok(api.post(f"{route}/deliveries/{delivery['id']}/redeliver"), 201)
        eventually(lambda: len(receiver.seen) == 3)
    for seen in receiver.seen:
        assert Webhook(made["secret"]).verify(seen.body, dict(seen.headers))["data"]["session"] == box.id
    assert len({seen.headers["webhook-id"] for seen in receiver.seen}) == 1
    Webhook(newer).verify(seen.body, dict(seen.headers))
    with pytest.raises(WebhookVerificationError):
        Webhook(newer).verify(seen.body + b" ", dict(seen.headers))
    assert "whsec_" not in api.get(route).text + api.get("/audit").text + portal.log
