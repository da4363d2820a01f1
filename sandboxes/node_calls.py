"""Lets the apps above this one answer a node's calls about one of its sessions."""

import json
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from uuid import UUID

from django.db import InterfaceError, OperationalError
from django.db.models import QuerySet

from sandboxes.models import Node, Session, State
from sandboxes.threads import Share
from space_runtime.wire import Message, Stream, WireError
from tenants.coordination import scope
from tenants.errors import SpaceError
from tenants.prepared import prepared

Answer = Callable[[Session, Message], Message]


@dataclass(frozen=True)
class _Op:
    answer: Answer
    threads: ThreadPoolExecutor
    count: int
    as_bytes: bool
    also_paused: bool


_ops: dict[str, _Op] = {}


def register(
    op: str, answer: Answer, *, threads: int, as_bytes: bool = False, also_paused: bool = False
) -> None:
    """`answer` must not wait for the session's turn: whoever has that may be waiting for this very call.

    For the same reason each op has threads of its own. A reply that may outgrow a frame goes `as_bytes`.
    """
    _ops[op] = _Op(answer, ThreadPoolExecutor(threads, thread_name_prefix=op), threads, as_bytes, also_paused)


class Calls:
    """For one link. A tenant's own node gets a small part of each op's threads."""

    def __init__(self, node: Node) -> None:
        self._node_id = node.pk
        self._shares = {
            name: Share(op.threads, max(op.count // 8, 1) if node.tenant_id else op.count)
            for name, op in _ops.items()
        }

    async def serve(self, stream: Stream) -> Message | None:
        if stream.op not in _ops:
            raise WireError("unknown_op", f"The portal does not know {stream.op}.")
        try:
            reply = await self._shares[stream.op].run(
                partial(answer_for, self._node_id, stream.op, stream.args)
            )
        except (OperationalError, InterfaceError):
            raise WireError("unavailable", "The portal can't reach its database.") from None
        if not _ops[stream.op].as_bytes:
            return reply
        await stream.send(json.dumps(reply).encode())
        return None


@prepared
def _placed(node_id: UUID, session_id: UUID) -> QuerySet[Session]:
    return Session.objects.select_related("tenant").filter(
        pk=session_id, node_id=node_id, node__revoked_at=None
    )


def answer_for(node_id: UUID, op: str, args: Message) -> Message:
    """Another node's session looks like a missing one, and so does one that merely ran there last."""
    try:
        session = _placed.first(node_id, UUID(str(args.get("session"))))
    except ValueError:
        session = None
    if session is None or (session.state == State.PAUSED and not session.held and not _ops[op].also_paused):
        raise WireError("unknown_session", "This node holds no such session.")
    try:
        with scope.within(session.tenant_id):
            return _ops[op].answer(session, args)
    except SpaceError as error:
        raise WireError(error.code, error.message) from None
