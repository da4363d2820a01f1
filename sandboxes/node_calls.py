"""Lets the apps above this one answer a node's calls about one of its sessions."""

import asyncio
import json
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from uuid import UUID

from sandboxes.models import Session
from sandboxes.threads import tidily
from space_runtime.wire import Message, Stream, WireError
from tenants.coordination import scope
from tenants.errors import SpaceError

Answer = Callable[[Session, Message], Message]


@dataclass(frozen=True)
class _Op:
    answer: Answer
    threads: ThreadPoolExecutor
    as_bytes: bool


_ops: dict[str, _Op] = {}


def register(op: str, answer: Answer, *, threads: int, as_bytes: bool = False) -> None:
    """`answer` must not wait for the session's turn: whoever has that may be waiting for this very call.

    For the same reason each op has threads of its own. A reply that may outgrow a frame goes `as_bytes`.
    """
    _ops[op] = _Op(answer, ThreadPoolExecutor(threads, thread_name_prefix=op), as_bytes)


async def serve(node_id: UUID, stream: Stream) -> Message | None:
    op = _ops.get(stream.op)
    if op is None:
        raise WireError("unknown_op", f"The portal does not know {stream.op}.")
    work = partial(answer_for, node_id, stream.op, stream.args)
    reply = await asyncio.wrap_future(op.threads.submit(tidily, work))
    if not op.as_bytes:
        return reply
    await stream.send(json.dumps(reply).encode())
    return None


def answer_for(node_id: UUID, op: str, args: Message) -> Message:
    """Another node's session looks like a missing one."""
    try:
        sessions = Session.objects.select_related("tenant")
        session = sessions.get(pk=UUID(str(args.get("session"))), node_id=node_id)
    except (ValueError, Session.DoesNotExist):
        raise WireError("unknown_session", "This node holds no such session.") from None
    try:
        with scope.within(session.tenant_id):
            return _ops[op].answer(session, args)
    except SpaceError as error:
        raise WireError(error.code, error.message) from None
