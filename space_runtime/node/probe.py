"""Learning what this machine can run, by really starting, saving and restoring a sandbox."""

import asyncio
import json
import os
from contextlib import suppress
from copy import copy
from dataclasses import replace
from pathlib import Path

from space_runtime.layer import remove_tree
from space_runtime.node import cgroups
from space_runtime.node.agent import Agent
from space_runtime.node.backends.base import Backend, BackendError, Plan
from space_runtime.node.fence import Fence
from space_runtime.node.limits import Limits
from space_runtime.node.link import PortalLink
from space_runtime.node.network.outside import Outside
from space_runtime.node.site import BACKENDS, Site
from space_runtime.node.workspace import Workspace, can_make_disk_images
from space_runtime.setup import guest_tree
from space_runtime.setup.cache import fingerprint, private_folder, write_atomically
from space_runtime.setup.kit import Kit, Problem
from space_runtime.store import open_store
from space_runtime.wire import WireError

_LIMITS = {"memory_mb": 256, "cpus": 2, "processes": 64, "disk_mb": 64}


async def equip(site: Site, kit: Kit, scratch: Path, wanted: list[str], *, remember: bool) -> list[Problem]:
    """Fill in the site with what works here, and return what doesn't."""
    await clear(site, scratch)
    if not (kit.template and kit.interpreter):
        return []
    site.cgroups = await cgroups.find_parent()
    if site.identity.mode == "root":
        site.disk_images = await asyncio.to_thread(can_make_disk_images, scratch / "disk")
    site.interpreter = kit.interpreter
    interpreter = await asyncio.to_thread(site.folder_of, kit.interpreter)
    site.guest = kit.guest or await asyncio.to_thread(guest_tree.publish, site.public, interpreter)
    missing = [name for name in BACKENDS if name in wanted and name not in site.backends]
    offers = filter(None, (BACKENDS[name].candidates(kit, site.identity) for name in missing))
    results = await asyncio.gather(*(_choose(site, kit.template, each, scratch, remember) for each in offers))
    working = site.backends | {result.name: result for result in results if isinstance(result, Backend)}
    site.backends = {name: working[name] for name in BACKENDS if name in working}
    await clear(site, scratch)
    return [result for result in results if isinstance(result, Problem)]


async def clear(site: Site, scratch: Path) -> None:
    """A node may have died in the middle of its probes, or with a warm pool."""
    leftovers = Agent(site, scratch / "sessions")
    await leftovers.recover(same_namespaces=False)
    await leftovers.release_all()
    await asyncio.to_thread(Workspace(scratch / "disk").remove)
    await asyncio.to_thread(remove_tree, scratch)


async def _choose(
    site: Site, template: str, candidates: list[Backend], scratch: Path, remember: bool
) -> Backend | Problem:
    name, variants = candidates[0].name, [backend.variant for backend in candidates]
    memo = private_folder(site.cache / "probes") / f"{name}-{fingerprint(variants)}.json"
    conditions, proven = _conditions(site, template, scratch), None
    with suppress(OSError, ValueError, KeyError):
        last = json.loads(memo.read_text())
        # Some builds fail by hanging, so what worked last time goes first.
        candidates = sorted(candidates, key=lambda backend: backend.variant != last["chosen"])
        if remember and last["conditions"] == conditions:
            proven = last["chosen"]
    failures = []
    for backend in candidates:
        if not (failure := await _prepare(site, template, backend, scratch)) and backend.variant != proven:
            memo.unlink(missing_ok=True)
            if not (
                failure := await _try(
                    replace(site, backends={name: _on_trial(backend)}), template, name, scratch
                )
            ):
                write_atomically(memo, json.dumps({"conditions": conditions, "chosen": backend.variant}))
        if not failure:
            return backend
        failures.append(failure)
        await backend.leave()
    return Problem(f"The {name} backend can't run here. {failures[-1]}", candidates[0].fix)


def _on_trial(backend: Backend) -> Backend:
    if backend.trial_seconds:
        backend = copy(backend)
        backend.hello_seconds = backend.trial_seconds or backend.hello_seconds
    return backend


async def _prepare(site: Site, template: str, backend: Backend, scratch: Path) -> str:
    """Return what went wrong, or nothing."""

    def plan() -> Plan:
        root = site.folder_of(template)
        return site.plan(root, site.interpreter, site.guest, Limits.from_spec(_LIMITS), scratch)

    try:
        await backend.prepare(await asyncio.to_thread(plan), site.name)
    except BackendError as error:
        return str(error)
    return ""


def _conditions(site: Site, template: str, scratch: Path) -> str:
    """A probe that passed holds until a reboot, or until one of these changes."""
    status = Path("/proc/self/status").read_text().splitlines()
    rights = [line for line in status if line.startswith(("CapEff", "Seccomp", "NoNewPrivs"))]
    boot = Path("/proc/sys/kernel/random/boot_id").read_text()
    trees = template, site.interpreter, site.guest
    return fingerprint(boot, rights, site.identity, site.enforcement(), trees, scratch.parent.stat().st_dev)


async def _try(site: Site, template: str, name: str, scratch: Path) -> str:
    """Return what went wrong, or nothing."""
    agent = Agent(apart(site, scratch / f"store-{name}"), scratch / "sessions")
    vault = {"name": f"probe-{os.urandom(4).hex()}", "key": os.urandom(32).hex()}
    order = {"session": name, "epoch": 1, "vault": vault}
    spec = {"backend": name, "template": template, "limits": _LIMITS}
    try:
        await agent.order("session.start", {**order, "spec": spec})
        saved = await agent.order("session.snapshot", order)
        if not site.backends[name].saves_memory or saved["memory_error"]:
            return saved["memory_error"] or ""
        again = {**order, "epoch": 2, "spec": spec, "manifest": saved["manifest"]}
        return (await agent.order("session.start", again))["processes_lost"] or ""
    except WireError as error:
        return error.message
    finally:
        await agent.release_all()


def apart(site: Site, store: Path) -> Site:
    """The portal knows nothing of a probe's sandbox."""
    outside = Outside(PortalLink(), site.outside.upstream)
    return replace(site, store=open_store(str(store)), outside=outside, fence=Fence())
