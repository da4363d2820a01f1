"""Learning what this machine can run, by really starting, saving and restoring a sandbox."""

import asyncio
import json
import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from space_runtime.layer import remove_tree
from space_runtime.node import cgroups
from space_runtime.node.agent import Agent
from space_runtime.node.backends.base import Backend
from space_runtime.node.fence import Fence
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
_FIXES = {
    "gvisor": "Put a runsc from 2024 or later on PATH. Inside a container, run that container privileged.",
    "namespaces": "It needs bubblewrap 0.8, user namespaces and Linux 5.11 (5.19 when run as root).",
}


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
    candidates = {"gvisor": kit.runsc, "namespaces": kit.bwrap}
    names = [name for name in BACKENDS if name in wanted and candidates[name] and name not in site.backends]
    results = await asyncio.gather(
        *(_choose(site, kit.template, name, candidates[name], scratch, remember) for name in names)
    )
    working = site.backends | {result.name: result for result in results if isinstance(result, Backend)}
    site.backends = {name: working[name] for name in BACKENDS if name in working}
    await clear(site, scratch)
    return [result for result in results if isinstance(result, Problem)]


async def clear(site: Site, scratch: Path) -> None:
    """A node may have died in the middle of its probes."""
    leftovers = Agent(site, scratch / "sessions")
    await leftovers.recover(same_namespaces=False)
    await leftovers.release_all()
    await asyncio.to_thread(Workspace(scratch / "disk").remove)
    await asyncio.to_thread(remove_tree, scratch)


async def _choose(
    site: Site, template: str, name: str, programs: list[Path], scratch: Path, remember: bool
) -> Backend | Problem:
    candidates = [(str(path), _modified(path)) for path in programs]
    memo = private_folder(site.cache / "probes") / f"{name}-{fingerprint(candidates)}.json"
    conditions = _conditions(site, template, scratch)
    with suppress(OSError, ValueError, KeyError):
        last = json.loads(memo.read_text())
        # Some builds fail by hanging, so what worked last time goes first.
        programs = sorted(programs, key=lambda path: str(path) != last["chosen"])
        if remember and last["conditions"] == conditions:
            return BACKENDS[name](programs[0], site.identity)
    memo.unlink(missing_ok=True)
    failure = ""
    for program in programs:
        backend = BACKENDS[name](program, site.identity)
        if not (failure := await _try(replace(site, backends={name: backend}), template, name, scratch)):
            write_atomically(memo, json.dumps({"conditions": conditions, "chosen": str(program)}))
            return backend
    return Problem(f"The {name} backend can't run here. {failure}", _FIXES[name])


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


def _modified(path: Path) -> int:
    return path.stat().st_mtime_ns if path.exists() else 0
