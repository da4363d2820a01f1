"""The answers to a node's `gateway` calls (docs/protocol.md)."""

from network import no_grants as for_gateway
from network import policy, refresh
from network.actions import log
from sandboxes import node_calls
from sandboxes.models import Session
from space_runtime.wire import Message


def register() -> None:
    node_calls.register("gateway.policy", _policy, threads=8, as_bytes=True)
    # An OAuth provider may be slow to renew a token.
    node_calls.register("gateway.secret", _secret, threads=32)
    # However many sessions flood their logs, the database's other writers queue behind only one.
    node_calls.register("gateway.log", _log, threads=1)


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
