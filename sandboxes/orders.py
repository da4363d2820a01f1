"""What the portal tells a node about a session (docs/protocol.md). These change nothing in the database."""

import asyncio
import json
import logging
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any
from uuid import UUID, uuid4

from django.db import connection
from django.utils import timezone

from sandboxes import links, storage, vaults
from sandboxes.models import Session
from space_runtime.store import StoreError
from space_runtime.wire import Channel, Message, WireError
from tenants.coordination import turns
from tenants.keys import KeyUnavailable

log = logging.getLogger(__name__)

_STATUS_SECONDS = 20
_STATUS_BYTES = 2**18
_JOURNAL_BYTES = 64 * 2**20


@dataclass(frozen=True)
class Started:
    processes_lost: str | None  # Why those of its manifest did not come back, if they didn't.
    warm: bool  # Its sandbox came from the node's pool.


@dataclass(frozen=True)
class Saved:
    """A durable state in the store, and the id of the snapshot that will list it."""

    manifest: str
    tree: str
    has_memory: bool
    memory_error: str | None = None
    # The backend that saved it, if that may be another than the session has now.
    saved_on: str = ""
    stall_ms: float = 0
    stored_bytes: int = 0
    authors: list[str] = field(default_factory=list)
    journal: Message | None = None
    ordered_at: datetime = field(default_factory=timezone.now)
    id: UUID = field(default_factory=uuid4)


@dataclass(frozen=True)
class Outcome:
    """Of an order that makes no snapshot unless there is something new to save."""

    saved: Saved | None
    journal: Message | None
    stored_bytes: int
    memory_error: str | None = None
    stall_ms: float = 0


def statuses(node_id: UUID, **hints: Any) -> dict[UUID, Message]:
    async def collect(channel: Channel) -> list[Message]:
        found: list[Message] = []
        most_bytes = _STATUS_BYTES * (1 if hints else 64)
        with channel.open("node.sessions", **hints) as stream:
            async for status in stream:
                if not isinstance(status, dict) or stream.received_bytes > most_bytes:
                    raise WireError("protocol", "The node's list of sessions is malformed.")
                found.append(status)
        return found

    return {UUID(status["session"]): status for status in links.ask(node_id, collect, _STATUS_SECONDS)}


def status(session: Session) -> Message | None:
    """None if its node holds nothing of it."""
    return statuses(session.node_id, session=str(session.pk)).get(session.pk)


def start(session: Session) -> Started:
    spec = {
        "backend": session.backend,
        "template": session.template_address,
        "env": session.env(),
        "limits": {name: value for name, value in session.limits.items() if name != "run_seconds"},
    }
    reply = _order(session, "session.start", spec=spec, manifest=session.manifest)
    return Started(reply.get("processes_lost"), bool(reply.get("warm")))


def snapshot(session: Session, *, memory: bool) -> Saved:
    return _saved(_with_journal(session, "session.snapshot", memory=memory))


def snapshot_if_changed(session: Session, *, memory: bool, freeze: bool) -> Outcome:
    reply = _with_journal(session, "session.snapshot", memory=memory, freeze=freeze, unless_tree=session.tree)
    rest = (reply[name] for name in ("journal", "stored_bytes", "memory_error", "stall_ms"))
    return Outcome(_saved(reply) if reply["manifest"] else None, *rest)


def journal(session: Session) -> Outcome:
    reply = _with_journal(session, "session.journal")
    return Outcome(None, reply["journal"], reply["stored_bytes"])


def pause(session: Session, *, if_idle_for: int | None = None, memory: bool = True) -> Saved:
    condition = {} if if_idle_for is None else {"if_idle_for": if_idle_for}
    return _saved(_with_journal(session, "session.pause", memory=memory, **condition))


def receipt(session: Session) -> Saved | None:
    """What its node saved by itself, when the lease of its tenant's key ran out. Needs no key."""
    reply = links.order(session.node_id, "session.receipt", session=str(session.pk), epoch=session.epoch)
    return _saved(reply["saved"] | {"ordered_at": timezone.now()}) if reply["saved"] else None


def save_files(session: Session) -> Saved:
    """Without its memory or its journal. It stays frozen."""
    return _saved(_order(session, "session.pause", memory=False) | {"ordered_at": timezone.now()})


def store_files(session: Session) -> str:
    return str(_order(session, "session.files")["tree"])


async def unchanged_tree(channel: Channel, session: Session) -> str | None:
    """Its files' stored tree, if the node can tell without storing anything. On the link's loop."""
    with suppress(WireError, TimeoutError):
        async with asyncio.timeout(_STATUS_SECONDS):
            tree = (await channel.call("session.tree", session=str(session.pk), listed=session.tree)).get(
                "tree"
            )
            return tree if isinstance(tree, str) else None
    return None


def release(node_id: UUID, session_id: UUID, epoch: int, seconds: float = links.ORDER_SECONDS) -> None:
    links.order(node_id, "session.release", seconds=seconds, session=str(session_id), epoch=epoch)


def _order(session: Session, op: str, **args: Any) -> Message:
    if connection.in_atomic_block:
        raise RuntimeError("Waiting for a node inside a transaction would block every other writer.")
    if op not in ("session.start", "session.pause"):
        args["keep_free"] = storage.keep_free(session.node_id)
    turns.require_unbroken()
    vault = vaults.for_node(session)
    return links.order(session.node_id, op, session=str(session.pk), epoch=session.epoch, vault=vault, **args)


def _with_journal(session: Session, op: str, **args: Any) -> Message:
    """In the reply, `journal` is the journal itself. A one-off session keeps none."""
    switched_on = [at.timestamp() for at in (session.recording_since, session.tenant.recording_since) if at]
    wanted = {"terminals": session.recording, "since": max(switched_on, default=0)}
    wish = None if session.one_off else {"recorded": session.journal_cursor, **wanted}
    ordered_at = timezone.now()
    reply = _order(session, op, journal=wish, **args)
    found = None
    try:
        if reply.get("journal"):
            (vault := vaults.session_vault(session)).expect(reply.get("last_pack"))
            found = json.loads(vault.read_bytes(reply["journal"], _JOURNAL_BYTES))
    except (StoreError, KeyUnavailable) as error:
        # The node keeps it until it is recorded, and a pause must not fail for its sake.
        log.error("The journal of session %s could not be read: %s", session.pk, error)
    return reply | {"journal": found, "ordered_at": ordered_at}


def _saved(reply: Message) -> Saved:
    names = ("manifest", "tree", "has_memory", "memory_error", "stall_ms", "stored_bytes")
    return Saved(**{name: reply[name] for name in (*names, "authors", "journal", "ordered_at")})
