"""What a node that has joined may do with the store.

It may read the public vault. It may read and add to the vault of a session that it is serving, and
replace nothing there but a writer's lease. It can delete nothing.
"""

import asyncio
import math
import re
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from uuid import UUID

from sandboxes import storage, vaults
from sandboxes.models import AWAKE, Node
from sandboxes.threads import Share
from space_runtime.store import StoreError
from space_runtime.store.packs import PACK_BYTES, PACK_NAME
from space_runtime.wire import Message, Stream, WireError
from tenants.models import Tenant

URL_SECONDS = 60

_UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_PATH = re.compile(rf"vaults/(?P<vault>public|(?:tenant|session)-{_UUID})/(?P<part>.*)")
_PACK = f"packs/{PACK_NAME}"
_LEASE = r"leases/[0-9a-f]{32}"
_READABLE = f"header|ledger|damage|{_PACK}"
_MOST_PACK_BYTES = 4 * PACK_BYTES
_MOST_RECORD_BYTES = 4096
_CALLS_AT_ONCE = 8
_LEAST_COUNTED_BYTES = 2**16
_MEASURED_EVERY_BYTES = 256 * 2**20
_PAUSE_BYTES = 4 * 2**30
_REMEMBERED_SECONDS = 2

# Of their own: whoever has one of the usual ones may be waiting for this very call.
_threads = ThreadPoolExecutor(64, thread_name_prefix="store")


class StoreAccess:
    """For one link."""

    def __init__(self, node: Node) -> None:
        self._node_id = node.pk
        self._allowance = _Allowance(node.tenant_id) if node.tenant_id else None
        self._threads = Share(_threads, _CALLS_AT_ONCE)
        self._room = asyncio.Semaphore(_CALLS_AT_ONCE)
        self._served_until: dict[str, float] = {}

    async def serve(self, stream: Stream) -> Message | None:
        ops = {
            "store.get": self._get,
            "store.names": self._names,
            "store.put": self._put,
            "store.sign": self._sign,
            "store.room": self._free_bytes,
        }
        if stream.op not in ops:
            raise WireError("unknown_op", f"The portal does not know {stream.op}.")
        async with self._room:
            try:
                return await ops[stream.op](stream)
            except StoreError as error:
                raise WireError("store_error", str(error)) from None

    async def _get(self, stream: Stream) -> None:
        name = await self._allowed(stream.args.get("name"), _READABLE)
        offset = _count(stream.args.get("offset"))
        length = None if stream.args.get("length") is None else _count(stream.args["length"])
        data = await self._threads.run(partial(vaults.store().blobs.get, name, offset, length))
        await stream.send({"found": data is not None})
        await stream.send(data or b"")

    async def _names(self, stream: Stream) -> None:
        folder = await self._allowed(stream.args.get("folder"), "packs")
        names = await self._threads.run(partial(vaults.store().blobs.names, folder))
        await stream.send({"found": True})
        await stream.send(" ".join(names).encode())

    async def _put(self, stream: Stream) -> Message:
        name = await self._allowed(stream.args.get("name"), f"header|{_PACK}|{_LEASE}", to_write=True)
        parts, left = [], _MOST_PACK_BYTES if "/packs/" in name else _MOST_RECORD_BYTES
        async for part in stream:
            if not isinstance(part, bytes) or (left := left - len(part)) < 0:
                raise WireError("too_large", "That is more than the store takes in one piece.")
            parts.append(part)
        await self._spend(name, sum(map(len, parts)))
        await self._threads.run(partial(vaults.store().blobs.put, name, *parts, replace="/leases/" in name))
        return {}

    async def _sign(self, stream: Stream) -> Message:
        if (bucket := vaults.bucket()) is None:
            raise WireError("invalid", "The store is not a bucket.")
        if "add" in stream.args:
            name = await self._allowed(stream.args.get("name"), _PACK, to_write=True)
            await self._spend(name, size := _count(stream.args["add"]))
            sign = partial(bucket.url_to_add, name, size, URL_SECONDS)
        else:
            name = await self._allowed(stream.args.get("name"), _READABLE)
            sign = partial(bucket.url_to_read, name, URL_SECONDS)
        return {"url": await self._threads.run(sign), "seconds": URL_SECONDS}

    async def _free_bytes(self, stream: Stream) -> Message:
        return {"bytes": await self._threads.run(vaults.store().blobs.free_bytes)}

    async def _spend(self, name: str, size: int) -> None:
        if self._allowance:
            await self._threads.run(partial(self._allowance.spend, "/".join(name.split("/")[:2]), size))

    async def _allowed(self, name: object, parts: str, *, to_write: bool = False) -> str:
        found = _PATH.fullmatch(name) if isinstance(name, str) else None
        if found and re.fullmatch(parts, found["part"]):
            vault = found["vault"]
            if not to_write if vault == "public" else await self._serves(vault):
                return found.string
        raise WireError("forbidden", "This node may not use that part of the store.")

    async def _serves(self, vault: str) -> bool:
        if (now := time.monotonic()) < self._served_until.get(vault, 0):
            return True
        if not await self._threads.run(partial(_has_session_in, self._node_id, vault)):
            return False
        self._served_until = {name: until for name, until in self._served_until.items() if until > now}
        self._served_until[vault] = now + _REMEMBERED_SECONDS
        return True


class _Allowance:
    """A tenant's own node also says how much it has stored, so now and then that is measured."""

    def __init__(self, tenant_id: UUID) -> None:
        self._tenant_id = tenant_id
        self._unmeasured = math.inf

    def spend(self, folder: str, size: int) -> None:
        blobs = vaults.store().blobs
        if blobs.free_bytes() - size < storage.keep_free():
            raise StoreError("The server's disk is too full.")
        self._unmeasured += max(size, _LEAST_COUNTED_BYTES)
        if self._unmeasured >= _MEASURED_EVERY_BYTES:
            tenant = Tenant.objects.filter(pk=self._tenant_id)
            stored = blobs.total_bytes(f"{folder}/packs") + _LEAST_COUNTED_BYTES * len(
                blobs.names(f"{folder}/leases")
            )
            tenant.filter(stored_bytes__lt=stored).update(stored_bytes=stored)
            # Beyond its quota a tenant must still be able to pause.
            if (quota := tenant.get().quota_bytes) is not None and stored > 2 * quota + _PAUSE_BYTES:
                raise StoreError("The tenant is far over its storage quota.")
            self._unmeasured = 0


def _has_session_in(node_id: UUID, vault: str) -> bool:
    sessions = vaults.sessions_in(vault).filter(tenant__deleted_at=None)
    served = sessions.filter(AWAKE, node=node_id, node__revoked_at=None)
    return served.exists() or sessions.filter(strays__node=node_id, strays__node__revoked_at=None).exists()


def _count(value: object) -> int:
    if type(value) is not int or not 0 <= value <= _MOST_PACK_BYTES:
        raise WireError("invalid", "That is no offset or length in a pack.")
    return value
