"""`python -m space_runtime.node`"""

import argparse
import asyncio
import fcntl
import json
import logging
import os
import resource
import signal
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import asdict
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from space_runtime.egress import BadHost
from space_runtime.host import identity
from space_runtime.node import probe, registries, survey
from space_runtime.node.agent import Agent
from space_runtime.node.gateway import Upstream
from space_runtime.node.keeper import Keeper
from space_runtime.node.link import PortalLink
from space_runtime.node.network.outside import Outside
from space_runtime.node.site import BACKENDS, Site
from space_runtime.setup.kit import Kit, Problem
from space_runtime.setup.machine import namespaces_fix
from space_runtime.store import Store, StoreError, open_store
from space_runtime.wire import Message, WireError

_PROBE_AGAIN_SECONDS = (30, 120, 600, 3600)
_SINGLE_ID_LOSS = (
    "This user has no subordinate ids, so all files have one owner, `user` is root inside, and apt may fail."
)


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m space_runtime.node", description="Runs sandboxes for a portal."
    )
    parser.add_argument("--store", required=True)
    parser.add_argument("--kit", required=True, type=Path)
    parser.add_argument("--data-dir", type=Path)
    parser.add_argument("--portal", help="the portal's ws:// address; the token is in SPACE_NODE_TOKEN")
    parser.add_argument("--parent", type=int, help="leave when this process is no longer the parent")
    parser.add_argument("--probe", action="store_true", help="print what this machine can run, and exit")
    options = parser.parse_args()
    if not options.probe and not (options.portal and options.data_dir):
        parser.error("--portal and --data-dir are needed, unless --probe is given")
    logging.basicConfig(level=logging.WARNING, format="%(asctime)s node %(levelname)s %(message)s")
    with ExitStack() as stack:
        if options.probe:
            options.data_dir = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="space-probe-")))
        options.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        node = Node(
            options.data_dir.resolve(), open_store(options.store), Kit.load(options.kit), options.portal or ""
        )
        # An earlier node may still be freezing its sandboxes.
        fcntl.flock(stack.enter_context((options.data_dir / "lock").open("a")), fcntl.LOCK_EX)
        stack.callback(node.leave)
        node.enter()
        asyncio.run(node.report() if options.probe else node.serve(options.parent))


class Node:
    def __init__(self, folder: Path, store: Store, kit: Kit, portal: str) -> None:
        self._folder = folder
        self._kit = kit
        self._problems = list(kit.problems)
        self._link = PortalLink(portal, os.environ.pop("SPACE_NODE_TOKEN", ""))
        outside = Outside(self._link, self._upstream())
        self._site = Site(identity.detect(), store, store.public_vault(), kit.cache, outside)
        self._keeper = Keeper(folder, self._site.identity)
        self._agent = Agent(
            self._site, folder / "sessions", lambda name: self._link.tell("changed", session=name)
        )
        self._link.on_drop = self._agent.forget_rights
        self._failed_probes: list[Problem] = []
        names = os.environ.get("SPACE_BACKENDS") or ",".join(BACKENDS)
        self._wanted = [name.strip() for name in names.split(",")]
        self._entered = self._same_namespaces = False

    def _upstream(self) -> Upstream:
        try:
            return Upstream.from_environment(os.environ)
        except BadHost as error:
            # Going on without it could send traffic around the operator's proxy.
            sys.exit(f"The gateway can't start. {error}")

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
            what = f"This user can't make the namespaces that sandboxes need ({error})."
            if not any(problem.fix == namespaces_fix() for problem in self._problems):
                self._problems.append(Problem(what, namespaces_fix()))

    def leave(self) -> None:
        if self._entered and not self._agent.holds_sandboxes:
            self._keeper.dismiss()

    async def report(self) -> None:
        await self._get_ready(remember_probes=False)
        print(json.dumps(self._hello()))

    async def serve(self, parent: int | None) -> None:
        loop, stop = asyncio.get_running_loop(), asyncio.Event()
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            loop.add_signal_handler(number, stop.set)
        await self._get_ready(remember_probes=True)

        def wanted() -> bool:
            return not stop.is_set() and parent in (None, os.getppid())

        linked = asyncio.create_task(self._link.serve_forever(self._agent.handle, self._hello, wanted))
        probing = asyncio.create_task(self._probe_again(stop))
        while wanted() and not linked.done():
            with suppress(TimeoutError):
                await asyncio.wait_for(stop.wait(), 0.5)
        stop.set()
        linked.cancel()
        try:
            with suppress(asyncio.CancelledError):
                await linked
        finally:
            await self._agent.stand_by()
            await probing

    async def _get_ready(self, *, remember_probes: bool) -> None:
        # One session's long snapshot must not make another's wait for a thread.
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(256))
        if not self._entered:
            return
        await self._agent.recover(same_namespaces=self._same_namespaces)
        for name in sorted(set(self._wanted) - BACKENDS.keys()):
            fix = f"Use {' or '.join(BACKENDS)}."
            self._problems.append(Problem(f"SPACE_BACKENDS names {name!r}, which is no backend.", fix))
        await self._probe(remember=remember_probes)

    async def _probe(self, *, remember: bool) -> None:
        try:
            self._failed_probes = await probe.equip(
                self._site, self._kit, self._folder / "probes", self._wanted, remember=remember
            )
        except (OSError, StoreError) as error:
            fix = "Check that the data and cache folders have room, and are on ext4, XFS or Btrfs."
            self._failed_probes = [Problem(f"The node could not prepare its sandboxes: {error}", fix)]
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

    async def _probe_again(self, stop: asyncio.Event) -> None:
        """A probe can fail for a passing reason, such as a full disk or a machine under load."""
        for seconds in _PROBE_AGAIN_SECONDS:
            with suppress(TimeoutError):
                await asyncio.wait_for(stop.wait(), seconds)
            if stop.is_set() or not self._failed_probes:
                return
            await self._probe(remember=False)
            self._link.tell("hello", **self._hello())

    def _hello(self) -> Message:
        everywhere = [_SINGLE_ID_LOSS] if self._site.identity.mode == "single" else []
        found = self._site.outside.registries
        return {
            "version": _version(),
            "template": self._kit.template,
            "registries": found.hosts,
            "problems": [
                asdict(problem) for problem in self._problems + self._failed_probes + found.problems
            ],
            "backends": [
                {
                    "name": backend.name,
                    "isolation": backend.isolation,
                    "memory_snapshots": backend.saves_memory,
                    "losses": [*backend.losses, *everywhere],
                    "enforcement": self._site.enforcement(),
                }
                for backend in self._site.backends.values()
            ],
        }


def _version() -> str:
    try:
        return version("space-portal")
    except PackageNotFoundError:
        return "unknown"


if __name__ == "__main__":
    main()
