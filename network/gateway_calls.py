"""The answers to a node's `gateway` calls (docs/protocol.md)."""

from uuid import UUID

from django.conf import settings

from credentials import for_gateway
from credentials.limits import MAX_TOKEN_WAITERS
from network import policy, refresh
from network.actions import log, requests
from network.models import AccessRequest
from sandboxes import node_calls
from sandboxes.models import Session
from space_runtime.wire import Message
from tenants import audit
from tenants.errors import Invalid, NotFound


def register() -> None:
    node_calls.register("gateway.policy", _policy, threads=8, as_bytes=True)
    # An OAuth provider may be slow to renew a token, for which one tenant gets a part of these.
    node_calls.register("gateway.secret", _secret, threads=4 * MAX_TOKEN_WAITERS)
    # However many sessions flood their logs, SQLite's other writers queue behind only one.
    node_calls.register(
        "gateway.log", _log, threads=4 if settings.SPACE_ON_POSTGRESQL else 1, also_paused=True
    )
    node_calls.register("gateway.ask", _ask, threads=2)


def _policy(session: Session, args: Message) -> Message:
    refresh.note_lease(session.node_id)
    return policy.policy_for(session).as_message()


def _secret(session: Session, args: Message) -> Message:
    refresh.note_lease(session.node_id)
    secret = for_gateway.secret(session, str(args.get("credential")))
    return {"values": secret.values, "valid_for": policy.bounded(secret.valid_for)}


def _log(session: Session, args: Message) -> Message:
    log.take_in(
        session, args.get("entries", []), dropped=args.get("dropped", 0), traffic=args.get("bytes", 0)
    )
    return {}


def _ask(session: Session, args: Message) -> Message:
    texts = {name: args.get(name) or "" for name in ("id", "host", "credential", "reason")}
    if not all(isinstance(text, str) for text in texts.values()):
        raise Invalid("A request's fields are text.")
    if known_as := texts.pop("id"):
        request = _look_again(session, known_as)
    else:
        with audit.acting_as(audit.Actor("sandbox", str(session.pk), session.name)):
            request, _ = requests.ask(session, **texts)
    return {"id": str(request.pk), "state": str(request.state), "url": policy.page_of(session.pk, "/access")}


def _look_again(session: Session, request_id: str) -> AccessRequest:
    try:
        return session.access_requests.get(pk=UUID(request_id))
    except (ValueError, AccessRequest.DoesNotExist):
        raise NotFound("This session has no such request.") from None
