"""Takes the portal's orders, and runs those for one session one at a time."""

import asyncio
import logging
import re
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from weakref import WeakValueDictionary

from space_runtime.layer import remove_tree
from space_runtime.node import health
from space_runtime.node.backends.base import BackendError
from space_runtime.node.leases import Leases, Receipts
from space_runtime.node.limits import Limits
from space_runtime.node.network.outlet import Outlet
from space_runtime.node.pool import Pool
from space_runtime.node.printable import printable
from space_runtime.node.record import Record
from space_runtime.node.session import Session
from space_runtime.node.site import Site
from space_runtime.store import StoreError, Vault
from space_runtime.wire import Message, Stream, WireError

log = logging.getLogger(__name__)

_SESSION_NAME = re.compile(r"[0-9A-Za-z][0-9A-Za-z_-]{0,63}")


class Agent:
    def __init__(
        self,
        site: Site,
        folder: Path,
        changed: Callable[[str], None] = lambda _: None,
        pool: Pool | None = None,
    ) -> None:
        self._pool = pool or Pool(site, folder, size=0)
        self._site = site
        self._folder = folder
        self._changed = changed
        self._sessions: dict[str, Session] = {}
        self._unrecovered = {path.name for path in folder.glob("*")}
        self._complained_of: set[str] = set()
        # None until this node is in its namespaces, which it may never get to.
        self._same_namespaces: bool | None = None
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._under_way: set[asyncio.Task[Message]] = set()
        self._fencing: set[asyncio.Task[None]] = set()
        self._leaving = False
        self._leases = Leases(self._put_away, self._kill)
        self._receipts = Receipts(folder.parent / "receipts")
        self._orders: dict[str, Callable[[Message], Awaitable[Message]]] = {
            "session.start": self._start,
            "session.snapshot": self._snapshot,
            "session.pause": self._pause,
            "session.files": self._files,
            "session.journal": self._journal,
            "session.release": self._release,
            "session.receipt": self._receipt,
        }

    @property
    def holds_sandboxes(self) -> bool:
        return bool(self._unrecovered) or any(session.record.sandbox for session in self._sessions.values())

    def sandbox_ids(self) -> set[str] | None:
        if self._unrecovered:
            return None
        return {sandbox.id for session in self._sessions.values() if (sandbox := session.record.sandbox)}

    def health(self) -> Message:
        sandboxes = sum(session.record.sandbox is not None for session in self._sessions.values())
        return health.measure(self._folder.parent, sandboxes)

    async def handle(self, stream: Stream) -> Message | None:
        if self._leaving:
            raise WireError("node_away", "The node is stopping.")
        if (name := stream.args.get("session")) in self._unrecovered:
            async with self._lock(name):
                await self._require_recovered(name)
        if stream.op == "node.sessions":
            for session in [*self._sessions.values()]:
                if name in (None, session.name):
                    await stream.send(session.status())
        elif stream.op == "node.health":
            return self.health()
        elif stream.op == "gateway.refresh":
            named = (self._sessions[name] for name in stream.args["sessions"] if name in self._sessions)
            await self._refresh([session.outlet for session in named])
            return {}
        elif stream.op == "node.leases":
            for name, vault in stream.args["vaults"].items():
                if name in self._sessions:
                    self._leases.note(name, vault)
            return {}
        elif stream.op == "session.tree":
            known = self._sessions.get(stream.args["session"])
            return {"tree": known and await known.unchanged_tree(stream.args["listed"])}
        elif stream.op == "session.guest":
            if not (held := self._sessions.get(stream.args["session"])):
                raise WireError("not_running", "The session is not running.")
            await held.serve_guest(stream)
        else:
            return await self.order(stream.op, stream.args)
        return None

    async def order(self, op: str, args: Message) -> Message:
        """An order runs to its end even when whoever gave it is gone."""
        if op not in self._orders:
            raise WireError("unknown_op", f"This node does not know {op}.")
        if not _SESSION_NAME.fullmatch(args["session"]):
            raise WireError("invalid", "That is not a session id.")
        if "vault" in args:
            self._leases.note(args["session"], args["vault"])
        self._under_way.add(task := asyncio.create_task(self._carry_out(op, args)))
        task.add_done_callback(self._forget)
        return await asyncio.shield(task)

    def forget_rights(self) -> None:
        """Without a link, news of a revocation can't arrive."""
        for session in self._sessions.values():
            session.outlet.forget()

    def fence_all(self) -> None:
        """Each stays frozen until the portal says that it is still ours."""
        log.warning("The node's lease has run out, so its sandboxes are frozen.")
        for session in self._sessions.values():
            self._fencing.add(task := asyncio.create_task(session.fence()))
            task.add_done_callback(self._fencing.discard)

    async def _refresh(self, outlets: list[Outlet]) -> None:
        for outlet in outlets:
            outlet.forget()
        # A portal that stops waiting must not leave connections open that are no longer allowed.
        await asyncio.shield(asyncio.gather(*(outlet.refresh() for outlet in outlets)))

    async def recover(self, *, same_namespaces: bool) -> None:
        """Take over what an earlier node left, and clear away what it had not finished making or removing."""

        async def recover_one(name: str) -> None:
            async with self._lock(name):
                with suppress(WireError):
                    await self._require_recovered(name)

        self._same_namespaces = same_namespaces
        await asyncio.gather(*map(recover_one, [*self._unrecovered]))

    async def _require_recovered(self, name: str) -> None:
        """With its lock. If we denied holding it, the portal would give up the files in its folder."""
        if name in self._unrecovered and self._same_namespaces is not None:
            try:
                if record := Record.load(self._folder / name):
                    session = self._hold(name, record)
                    await session.recover(same_namespaces=self._same_namespaces)
                    if not record.owns_files:
                        await self._let_go(session)
                else:
                    await asyncio.to_thread(remove_tree, self._folder / name)
                self._unrecovered.remove(name)
                self._complained_of.discard(name)
            except Exception as error:
                self._sessions.pop(name, None)
                if name not in self._complained_of:
                    self._complained_of.add(name)
                    log.error("Session %s could not be recovered, and is left as it is: %r", name, error)
        if name in self._unrecovered:
            raise WireError(
                "node_away", "The node can't open this session's files just now. Its log says why."
            )

    async def release_all(self) -> None:
        for name, session in [*self._sessions.items()]:
            await self.order("session.release", {"session": name, "epoch": session.record.epoch})

    async def stand_by(self) -> None:
        self._leaving = True
        if self._under_way:
            await asyncio.wait(self._under_way)
        await self._leases.put_all_away()  # Nobody would be left to do it when their leases end.
        await asyncio.gather(
            *(session.stand_by() for session in self._sessions.values()), return_exceptions=True
        )

    async def _carry_out(self, op: str, args: Message) -> Message:
        async with self._lock(args["session"]):
            held = self._sessions.get(args["session"])
            if held and args["epoch"] < held.record.epoch:
                raise WireError("stale_epoch", "The session has been started anew since that order.")
            try:
                return await self._orders[op](args)
            except StoreError as error:
                raise WireError(
                    "node_away" if self._site.fence.closed else "store_error", str(error)
                ) from None
            except (BackendError, OSError) as error:
                log.warning("%s of %s failed: %s", op, args["session"], printable(error))
                raise _failure(op, error) from None

    async def _start(self, args: Message) -> Message:
        spec = args["spec"]
        if self._site.fence.closed:
            raise WireError("node_away", "The node's lease has run out.")
        if self._receipts.read(args["session"], args["epoch"]):
            raise WireError("unknown_session", "It was put away when its key's lease ran out.")
        self._receipts.discard(args["session"])
        if lease := self._leases.get(args["session"]):
            lease.held, lease.receipt = False, None
        is_new = args["session"] not in self._sessions and not args.get("manifest")
        session = self._sessions.get(args["session"]) or self._hold(
            args["session"],
            Record(args["epoch"], spec["backend"], spec["template"], Limits.from_spec(spec["limits"])),
        )
        warm = False
        try:
            with self._pool.giving_way():
                if not await session.carry_on(args["epoch"]):
                    vault = await self._vault(args)
                    if is_new and (spare := self._pool.take(spec)):
                        warm = await session.start_warm(args["epoch"], spec, spare)
                    if not warm:
                        await session.start(args["epoch"], spec, vault, args.get("manifest"))
        finally:
            if not session.record.owns_files:
                await self._let_go(session)
        return {"processes_lost": session.record.processes_lost, "warm": warm}

    async def _snapshot(self, args: Message) -> Message:
        return await self._held(args).snapshot(await self._vault(args), args)

    async def _pause(self, args: Message) -> Message:
        session = self._held(args)
        saved = await session.pause(await self._vault(args), args)
        if lease := self._leases.get(args["session"]):
            lease.held, lease.receipt = not saved["has_memory"] and session.record.state == "frozen", None
        return saved

    async def _files(self, args: Message) -> Message:
        return {"tree": await self._held(args).files(await self._vault(args), args)}

    async def _journal(self, args: Message) -> Message:
        return await self._held(args).journal(await self._vault(args), args)

    async def _release(self, args: Message) -> Message:
        if session := self._sessions.get(args["session"]):
            await self._let_go(session)
        self._receipts.discard(args["session"])
        return {}

    async def _receipt(self, args: Message) -> Message:
        return {"saved": self._receipts.read(args["session"], args["epoch"])}

    async def _put_away(self, name: str) -> None:
        """What can't be saved, files or processes, waits frozen unless the key was revoked."""
        async with self._lock(name):
            session, lease = self._sessions.get(name), self._leases.get(name)
            if not session or not lease:
                return self._leases.drop(name)
            await session.halt("The lease of the tenant's key has run out.")
            if not (lease.forfeit or lease.held):
                if not lease.vault:
                    return None
                lease.receipt = await self._pause(
                    {"session": name, "vault": lease.vault, "epoch": session.record.epoch}
                )
            if lease.held and not (lease.revoked or lease.leaving):
                return None
            if lease.receipt:
                await asyncio.to_thread(self._receipts.write, name, session.record.epoch, lease.receipt)
            await self._let_go(session)

    async def _kill(self, name: str) -> None:
        if session := self._sessions.get(name):
            await session.kill()

    async def _vault(self, args: Message) -> Vault:
        def guard() -> None:
            self._leases.check(args["session"])
            self._site.fence.check()

        name, key = args["vault"]["name"], bytes.fromhex(args["vault"]["key"])
        return await asyncio.to_thread(self._site.store.vault, name, key, guard)

    def _held(self, args: Message) -> Session:
        session = self._sessions.get(args["session"])
        # What is held under an older epoch is not what the portal means, and must not be saved as it.
        if not session or session.record.epoch != args["epoch"]:
            raise WireError("unknown_session", "This node does not hold that session.")
        return session

    def _hold(self, name: str, record: Record) -> Session:
        changed = partial(self._changed, name)
        self._sessions[name] = Session(
            name, self._site, self._folder / name, record, self._lock(name), changed
        )
        return self._sessions[name]

    async def _let_go(self, session: Session) -> None:
        await session.release()
        del self._sessions[session.name]
        self._leases.drop(session.name)

    def _lock(self, name: str) -> asyncio.Lock:
        return self._locks.setdefault(name, asyncio.Lock())

    def _forget(self, task: asyncio.Task[Message]) -> None:
        self._under_way.discard(task)
        if not task.cancelled():
            task.exception()


def _failure(op: str, error: Exception) -> WireError:
    # An OSError's own text would show tenants the node's paths.
    cause = printable(getattr(error, "strerror", None) or error)
    if op == "session.start":
        return WireError("start_failed", f"The sandbox did not start. {cause}")
    return WireError("store_error" if isinstance(error, OSError) else "unresponsive", cause)
