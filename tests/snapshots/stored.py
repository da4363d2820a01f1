"""Sessions that have a history in a real store and no sandbox, for tests that run Django in this process."""

import base64
import json
import os
from datetime import timedelta
from uuid import uuid4

import pytest
from django.test import Client
from django.utils import timezone

from sandboxes import lifecycle, vaults
from sandboxes.models import Node, Session, State
from sandboxes.orders import Saved
from space_runtime.store import Manifest, MemoryImage
from space_runtime.store.entries import Entry, EntryType
from tenants.actions.api_keys import create_api_key
from tenants.actions.tenants import create_tenant

NOWHERE = "0" * 64


def ago(**amount):
    return timezone.now() - timedelta(**amount)


class Past:
    """One session, with the ways in which a node would add to its history."""

    def __init__(self, member, **fields):
        node, _ = Node.objects.get_or_create(
            name="away",
            backends=[{"name": "gvisor", "memory_snapshots": True, "losses": []}],
            defaults={"greeted_at": timezone.now()},
        )
        self.member, self.tenant = member, member.tenant
        usual = {"tenant": member.tenant, "node": node, "state": State.PAUSED, "backend": "gvisor"}
        self.session = Session.objects.create(name="past", **(usual | fields))
        self.session.created_at = self.session.state_changed_at = ago(days=30)
        self.session.save()
        self.client = Client(headers={"Authorization": f"Bearer {create_api_key(member, 'Test')[1]}"})
        self.vault = vaults.session_vault(self.session)

    def get(self, route="", status=200, **params):
        reply = self.client.get(f"/api/v1/sessions/{self.session.pk}{route}", params)
        assert reply.status_code == status, reply.content
        return reply.json() if reply.get("Content-Type") == "application/json" else reply

    def put(self, data):
        with self.vault.writer() as writer:
            address = writer.put_bytes(data)
            writer.commit()
        return address

    def save(self, at, trigger="rolling", *, name="", memory_bytes=0, authors=()):
        with self.vault.writer() as writer:
            tree = writer.put_tree(Entry(EntryType.FOLDER, data=writer.put_folder({})))
            files = {"pages": writer.put_bytes(os.urandom(memory_bytes))} if memory_bytes else None
            memory = files and MemoryImage(files, "gvisor", {}, NOWHERE, NOWHERE)
            manifest = writer.put_manifest(Manifest(tree, NOWHERE, memory))
            added = writer.commit()
        saved = Saved(manifest, tree, bool(memory), stored_bytes=added, authors=list(authors), ordered_at=at)
        lifecycle.record_saved(self.session, saved, trigger, name)
        return self.session.snapshots.get(pk=saved.id)

    def tell(self, **parts):
        empty = {"cursor": uuid4().hex, "commands": [], "running": None, "samples": [], "recordings": []}
        lifecycle.record_journal(self.session, empty | parts, 0)

    def command(self, text, start, end=None, exit_code=0, **fields):
        """An entry for `tell`."""
        entry = {"id": str(uuid4()), "command": text, "source": "api", "terminal": None, "background": False}
        entry |= {"started_at": start.timestamp(), "ended_at": end and end.timestamp(), "output": None}
        outcome = {"exit_code": exit_code, "timed_out": False, "output_bytes": 0} if end else {}
        return entry | outcome | fields

    def show(self, *frames, terminal="main"):
        """Each frame is (Unix time, kind, bytes), and perhaps its columns."""
        rows = [
            [at, kind, *(cols or [80]), 24, base64.b64encode(data).decode()]
            for at, kind, data, *cols in frames
        ]
        encoded = json.dumps(rows).encode()
        span = {"started_at": rows[0][0], "ended_at": rows[-1][0], "bytes": len(encoded)}
        self.tell(recordings=[{"terminal": terminal, "address": self.put(encoded), **span}])


@pytest.fixture
def past(db):
    return Past(create_tenant("Team"))
