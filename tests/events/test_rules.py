"""Expiry, the schedule of retries, and repeated calls, with no portal running."""

from datetime import timedelta
from uuid import UUID

import pytest
from django.utils import timezone

from events.actions import delivering, feed
from events.models import Delivery, EventType, FeedEvent
from tests.credentials.test_outbound import trusting  # noqa: F401
from tests.support.mocks import Mock
from tests.support.rest import Api


def test_a_cursor_whose_events_have_expired_is_told_so(owner):
    api = Api(owner)
    feed.publish(owner.tenant_id, EventType.SESSION_PAUSED, [{}] * 3)
    FeedEvent.objects.filter(number__lte=2).update(created_at=timezone.now() - timedelta(days=8))
    feed.expire_old()
    assert api.get("/events?after=1", 410)["error"]["code"] == "events_expired"
    assert [each["number"] for each in api.list("/events?after=2&types=Session.*")] == [3]
    assert api.get("/events?types=command") == {"results": [], "next": None, "cursor": 3}
    assert api.get("/events?types=sesion", 400)["error"]["field"] == "types"


@pytest.mark.usefixtures("trusting")
@pytest.mark.parametrize(("status", "attempts"), [(503, 10), (302, 10), (410, 1)])
def test_a_receiver_that_keeps_failing_is_switched_off(owner, status, attempts):
    api = Api(owner)
    with Mock(lambda seen: (status, {"Location": "/elsewhere"}, b"")) as receiver:
        route = f"/webhooks/{(hook := api.post('/webhooks', url=receiver.url)['id'])}"
        api.post(f"{route}/test")
        while Delivery.objects.exclude(due_at=None).update(due_at=timezone.now()):
            delivering._serve(UUID(hook))
    assert [seen.target for seen in receiver.seen] == ["/"] * attempts
    assert api.list(f"{route}/deliveries")[0]["state"] == "failed"
    assert api.get(route)["enabled"] is False
    assert api.patch(route, enabled=True)["problem"] is None


def test_a_repeated_call_gets_the_first_reply_and_only_its_own(owner, stranger):
    def post(api, url="https://a.mock.test"):
        headers = {"Idempotency-Key": "k"}
        return api._client.post("/api/v1/webhooks", {"url": url}, "application/json", headers=headers)

    ours = Api(owner)
    assert post(ours, "not a url").status_code == 400
    first, again = post(ours), post(ours)
    assert (again.status_code, again.json(), again["Idempotent-Replayed"]) == (201, first.json(), "true")
    assert post(ours, "https://b.mock.test").json()["error"]["code"] == "idempotency_mismatch"
    assert len(ours.list("/webhooks")) == 1
    for other in (Api(owner), Api(stranger)):
        assert post(other).json()["id"] != first.json()["id"]
