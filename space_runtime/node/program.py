"""A node from its start to its end: what it can run, and its link to the portal."""

import asyncio
import json
import logging
import os
import platform
import resource
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import asdict, replace
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from space_runtime.egress import BadHost
from space_runtime.host import heap, identity
from space_runtime.node import pool, probe, registries, survey
from space_runtime.node.agent import Agent
from space_runtime.node.fence import Fence
from space_runtime.node.gateway import Upstream
from space_runtime.node.heartbeat import Heartbeat
from space_runtime.node.keeper import Keeper
from space_runtime.node.link import PortalLink
from space_runtime.node.network.outside import Outside
from space_runtime.node.remote_store import RemoteBlobs
from space_runtime.node.site import BACKENDS, Site
from space_runtime.setup.cache import write_atomically
from space_runtime.setup.kit import Kit, Problem
from space_runtime.setup.machine import namespaces_fix
from space_runtime.store import Store, StoreError, open_store
from space_runtime.wire import Message, WireError

log = logging.getLogger(__name__)

_PROBE_AGAIN_SECONDS = (10, 30, 120, 600, 3600)
_SINGLE_ID_LOSS = (
    "This user has no subordinate ids, so all files have one owner, `user` is root inside, and apt may fail."
)


class Node:
    def __init__(self, folder: Path, store_folder: str | None, kit: Kit, portal: str) -> None:
        self._folder = folder
        self._kit = kit
        self._problems = list(kit.problems)
        self._link = PortalLink(portal, os.environ.pop("SPACE_NODE_TOKEN", ""))
        outside = Outside(self._link, self._upstream())
        self._remote = RemoteBlobs(self._link)
        self._joined = self._preparing = store_folder is None
        store = Store(self._remote) if store_folder is None else open_store(store_folder)
        fence = Fence(leased=self._joined)
        self._site = Site(identity.detect(), store, store.public_vault(), kit.cache, outside, fence=fence)
        self._site.name = _name_of(folder)
        self._keeper = Keeper(folder, self._site.identity)
        self._pool = pool.Pool(self._site, folder / "pool" / "sessions", self._pool_size())
        self._agent = Agent(
            self._site, folder / "sessions", lambda name: self._link.tell("changed", session=name), self._pool
        )
        self._link.on_drop = self._agent.forget_rights
        fence.on_close = self._agent.fence_all
        self._heartbeat = Heartbeat(fence, self._hello, self._agent.health, self._note_terms)
        self._base: Message | None = None
        self._base_changed = asyncio.Event()
        self._failed_probes: list[Problem] = []
        usual = (name for name, backend in BACKENDS.items() if backend.is_on_by_default(os.environ))
        names = os.environ.get("SPACE_BACKENDS") or ",".join(usual)
        self._tending: dict[str, asyncio.Task[None]] = {}
        self._wanted = [name.strip() for name in names.split(",")]
        self._entered = self._same_namespaces = False

    def _upstream(self) -> Upstream:
        try:
            return Upstream.from_environment(os.environ)
        except BadHost as error:
            # Going on without it could send traffic around the operator's proxy.
            sys.exit(f"The gateway can't start. {error}")

    def _pool_size(self) -> int:
        size = os.environ.get(pool.SETTING) or str(pool.DEFAULT_SIZE)
        if size.isdecimal() and len(size) < 10 and int(size) <= pool.MAX_SIZE:
            return int(size)
        what = f"{pool.SETTING} is {size!r}, so no sandboxes are kept warm."
        self._problems.append(Problem(what, f"Set it to a number from 0 to {pool.MAX_SIZE}."))
        return 0

    def enter(self) -> None:
        if sys.platform != "linux":
            return
        os.umask(0o022)
        most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 1 << 20), most_files))
        try:
            self._same_namespaces = self._keeper.enter()
            self._entered = True
        except OSError as error:
            needed = any(BACKENDS[name].is_local for name in self._wanted if name in BACKENDS)
            if not needed and self._site.identity.mode == "root":
                self._entered = True  # Root of an unprivileged container, whose sandboxes run elsewhere.
                return
            what = f"This user can't make the namespaces that sandboxes need ({error})."
            if not any(problem.fix == namespaces_fix() for problem in self._problems):
                self._problems.append(Problem(what, namespaces_fix()))

    def leave(self) -> None:
        if self._entered and not self._agent.holds_sandboxes:
            self._keeper.dismiss()

    async def report(self) -> None:
        await self._get_ready(remember_probes=False)
        print(json.dumps(self._hello()))
        await self._leave_backends()

    async def clear(self) -> None:
        await self._get_ready(remember_probes=True)
        await self._agent.release_all()
        await self._leave_backends()

    async def serve(self, parent: int | None, pulse: int | None) -> None:
        loop, stop = asyncio.get_running_loop(), asyncio.Event()
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            loop.add_signal_handler(number, stop.set)
        await self._get_ready(remember_probes=True)
        # Sandboxes that it has need a lease now, and not when the base has been fetched.
        if not self._joined or self._agent.holds_sandboxes:
            self._heartbeat.ready.set()

        def wanted() -> bool:
            return not stop.is_set() and parent in (None, os.getppid())

        linked = asyncio.create_task(
            self._link.serve_forever(self._agent.handle, self._heartbeat.converse, wanted)
        )
        watching = asyncio.create_task(self._site.fence.watch())
        probing = asyncio.create_task(self._keep_equipped(stop))
        pooling = asyncio.create_task(self._pool.run())
        trimming = asyncio.create_task(_keep_giving_memory_back())
        while wanted() and not linked.done() and not probing.done():
            self._show_life(pulse)
            with suppress(TimeoutError):
                await asyncio.wait_for(stop.wait(), 0.5)
        stop.set()
        self._base_changed.set()
        self._pool.close()
        try:
            await self._agent.stand_by()  # A save that is under way may need the link.
        finally:
            watching.cancel()
            trimming.cancel()
            linked.cancel()
            with suppress(asyncio.CancelledError):
                await linked
            await probing
            await pooling
            await self._leave_backends()

    async def _leave_backends(self) -> None:
        for task in self._tending.values():
            task.cancel()
        await asyncio.gather(*(backend.leave() for backend in self._site.backends.values()))

    def _show_life(self, pulse: int | None) -> None:
        """Only this process freezes sandboxes, so its parent replaces it if it is silent for that long."""
        if pulse is not None and (lease := self._site.fence.lease_seconds):
            with suppress(OSError):
                os.write(pulse, b"%f\n" % (lease / 2))

    async def _get_ready(self, *, remember_probes: bool) -> None:
        # One session's long snapshot must not make another's wait for a thread.
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(256))
        if not self._entered:
            return
        await self._agent.recover(same_namespaces=self._same_namespaces)
        try:
            await probe.clear(self._site, self._folder / "pool")
        except OSError as error:
            log.warning("An earlier node's warm pool could not be removed: %s", error)
        for name in sorted(set(self._wanted) - BACKENDS.keys()):
            fix = f"Use {' or '.join(BACKENDS)}."
            self._problems.append(Problem(f"SPACE_BACKENDS names {name!r}, which is no backend.", fix))
        if not self._joined:
            await self._probe(remember=remember_probes)

    async def _probe(self, *, remember: bool) -> None:
        try:
            self._failed_probes = await probe.equip(
                self._site, self._kit, self._folder / "probes", self._wanted, remember=remember
            )
        except (OSError, StoreError) as error:
            fix = "Check that the data and cache folders have room, and are on ext4, XFS or Btrfs."
            self._failed_probes = [Problem(f"The node could not prepare its sandboxes: {error}", fix)]
        for name in self._site.backends.keys() - self._tending.keys():
            self._tending[name] = asyncio.create_task(self._site.backends[name].tend(self._agent.sandbox_ids))
        if self._kit.template and self._site.backends and not registries.is_switched_off(os.environ):
            await self._learn_registries(self._kit.template)

    async def _learn_registries(self, template: str) -> None:
        try:
            defaults = await survey.tool_defaults(self._site, template, self._folder / "probes")
        except (WireError, OSError) as error:
            what = f"The base template's pip, npm and apt did not tell their default registries. {error}"
            self._failed_probes.append(Problem(what, f"Name the registries in {registries.SETTING}."))
            defaults = registries.Defaults()
        self._site.outside.offer(await asyncio.to_thread(registries.learn, os.environ, defaults))

    def _note_terms(self, terms: Message) -> None:
        self._remote.direct = terms["direct"] and os.environ.get("SPACE_STORE_DIRECT") != "0"
        if terms["base"] != self._base:
            self._base = terms["base"]
            self._base_changed.set()

    async def _keep_equipped(self, stop: asyncio.Event) -> None:
        """A probe can fail for a passing reason, such as a full disk or a machine under load."""
        pauses = iter(_PROBE_AGAIN_SECONDS)
        while True:
            with suppress(TimeoutError):
                pause = next(pauses, _PROBE_AGAIN_SECONDS[-1] if self._joined else None)
                await asyncio.wait_for(self._base_changed.wait(), pause if self._failed_probes else None)
            if stop.is_set():
                return
            if new_base := self._base_changed.is_set():
                self._base_changed.clear()
                pauses = iter(_PROBE_AGAIN_SECONDS)
            if self._entered and (not self._joined or await self._fetch_base()):
                await self._probe(remember=new_base)
            if new_base:
                self._pool.forget()
            self._preparing = False
            if self._heartbeat.ready.is_set():
                self._link.tell("hello", **self._hello())
            self._heartbeat.ready.set()

    async def _fetch_base(self) -> bool:
        """The trees that new sandboxes get, so that no session has to wait for them."""
        if not (base := self._base) or base.get("architecture") != platform.machine():
            what = f"The portal has no base template for {platform.machine()} machines."
            self._failed_probes = [Problem(what, "Run `space migrate`. A fleet has one architecture.")]
            return False
        trees = {name: base[name] for name in ("template", "interpreter", "guest")}
        try:
            for address in trees.values():
                await asyncio.to_thread(self._site.folder_of, address)
        except (OSError, StoreError) as error:
            fix = "Make room in the cache folder. If the bucket is out of reach, set SPACE_STORE_DIRECT=0."
            self._failed_probes = [Problem(f"The base template could not be fetched. {error}", fix)]
            return False
        self._kit = replace(self._kit, **trees)
        return True

    def _hello(self) -> Message:
        everywhere = [_SINGLE_ID_LOSS] if self._site.identity.mode == "single" else []
        found = self._site.outside.registries
        return {
            "version": _version(),
            "preparing": self._preparing,
            "architecture": platform.machine(),
            "template": self._kit.template,
            "interpreter": self._site.interpreter,
            "guest": self._site.guest,
            "registries": found.hosts,
            "problems": [
                asdict(problem) for problem in self._problems + self._failed_probes + found.problems
            ],
            "backends": [
                {
                    "name": backend.name,
                    "isolation": backend.isolation,
                    "level": backend.level,
                    "diff_from_outside": backend.sees_layer,
                    "memory_snapshots": backend.saves_memory,
                    "losses": [*backend.losses, *everywhere],
                    "enforcement": backend.enforcement(self._site.enforcement()),
                }
                for backend in self._site.backends.values()
            ],
        }


def _name_of(folder: Path) -> str:
    if not (note := folder / "name").exists():
        write_atomically(note, os.urandom(8).hex())
    return note.read_text()


async def _keep_giving_memory_back() -> None:
    while True:
        await asyncio.sleep(heap.GIVE_BACK_SECONDS)
        await asyncio.to_thread(heap.give_back)


def _version() -> str:
    try:
        return version("space-portal")
    except PackageNotFoundError:
        return "unknown"
