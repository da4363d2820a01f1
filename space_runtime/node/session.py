"""A session that this node holds, and the portal's orders for it. Callers hold `lock` for each order."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from space_runtime.layer import remove_tree
from space_runtime.node import views
from space_runtime.node.activity import Activity
from space_runtime.node.backends.base import Backend, BackendError, Sandbox
from space_runtime.node.booting import Booting
from space_runtime.node.fetching import Fetching
from space_runtime.node.guest_calls import GuestCalls, starts_a_program
from space_runtime.node.guest_link import GuestLink
from space_runtime.node.inside.machine import machine_type
from space_runtime.node.inside.reading import Inside
from space_runtime.node.inside.watch import InnerWatch
from space_runtime.node.limits import Limits
from space_runtime.node.machine import Machine
from space_runtime.node.network.outlet import Outlet
from space_runtime.node.notices import Notices
from space_runtime.node.pool import Spare
from space_runtime.node.printable import printable
from space_runtime.node.record import Record, State
from space_runtime.node.saving import Saving
from space_runtime.node.site import BACKENDS, Site
from space_runtime.node.supervision import Supervision
from space_runtime.node.watch import NO_USAGE, Watch
from space_runtime.node.workspace import HOST_RESERVE, Workspace
from space_runtime.store import Manifest, Vault
from space_runtime.wire import Message, Stream, WireError

log = logging.getLogger(__name__)


class Session:
    def __init__(
        self,
        name: str,
        site: Site,
        folder: Path,
        record: Record,
        lock: asyncio.Lock,
        changed: Callable[[], None],
    ) -> None:
        self.name = name
        self.record = record
        self._site = site
        self._workspace = Workspace(folder)
        self._lock = lock
        self._changed = changed
        self._notices = Notices(changed)
        self._machine: Machine | None = None
        self._supervision: Supervision | None = None
        self._views = views.Views()
        self._activity = Activity(self._is_touched, changed)
        self._inside = self._look_from_inside()
        self._loop = asyncio.get_running_loop()
        self._calls = GuestCalls(self._activity.journal)
        self.outlet = Outlet(name, site.outside, self._mark_active)

    @property
    def _watch(self) -> Watch | None:
        return self._supervision.watch if self._supervision else None

    def status(self) -> Message:
        record, watch = self.record, self._watch
        running = record.state == "running"
        return {
            "session": self.name,
            "epoch": record.epoch,
            "state": record.state,
            "reason": record.reason,
            "files_lost": record.state == "stopped" and self._inside is not None,
            "idle_seconds": self._idle_seconds() if running else 0,
            "in_a_call": self._calls.any_active,
            "running_seconds": max(time.time() - record.running_since, 0) if running else 0,
            "commands_finished": watch.commands_finished if watch else 0,
            "usage": watch.usage if watch else NO_USAGE,
            "unsaved": self._activity.status(),
            "notices": list(self._notices.recent),
        }

    async def carry_on(self, epoch: int) -> bool:
        """Thaws the sandbox of that epoch, if it has one. That needs no store."""
        if not (epoch == self.record.epoch and self._machine and self._machine.alive):
            return False
        if self.record.state == "frozen":
            self.record.processes_lost, self._machine.fenced = None, False
            await self._thaw(self._machine)
        return True

    async def start(self, epoch: int, spec: Message, vault: Vault, address: str | None) -> None:
        record = self.record
        if spec["backend"] not in self._site.backends:
            raise WireError("start_failed", f"This node can't run the {spec['backend']} backend.")
        has_files = epoch == record.epoch and record.owns_files
        manifest = (
            await asyncio.to_thread(vault.read_manifest, address) if address and not has_files else None
        )
        memory = manifest and manifest.memory
        loadable = memory if memory and memory.backend == spec["backend"] else None
        async with Fetching(vault, loadable, self._workspace.folder / "image") as fetching:
            await self._end_sandbox(WireError("interrupted", "The session was rewound."))
            if has_files:
                record.processes_lost = record.reason or "The sandbox ended unexpectedly."
                await self._set_state("starting")
            else:
                await self._lay_out_files(epoch, spec, vault, manifest)
            await self._boot(spec, vault, manifest, fetching)

    async def _boot(self, spec: Message, vault: Vault, manifest: Manifest | None, fetching: Fetching) -> None:
        inner = self._inside.layer if self._inside else None
        booting = Booting(
            self.name, self._site, self.record, self._workspace, spec.get("env") or {}, self._equip, inner
        )
        owned = self.record.owns_files
        try:
            self._machine = machine = await booting.run(vault, manifest, fetching, self.outlet.brief_guest)
            await self._begin_work(machine)
        except Exception as error:
            await self._end_sandbox(WireError("start_failed", "The sandbox did not start."))
            if owned:
                await self._set_state("stopped", f"The sandbox did not start. {printable(error)}")
            raise

    async def start_warm(self, epoch: int, spec: Message, spare: Spare) -> bool:
        """For a new session. Returns False, and leaves nothing of the spare, if that is of no use."""
        folder, machine, before = self._workspace.folder, spare.machine, self.record
        try:
            assert machine
            await asyncio.to_thread(spare.move_to, self._workspace)
            self.record, self._machine = replace(spare.record, epoch=epoch), machine
            self._activity.start_over()
            self._equip(machine)
            await machine.assign(self.name, folder / Path(machine.sandbox.folder).name, spec.get("env") or {})
            await self._begin_work(machine)
        except (OSError, WireError) as error:
            log.warning("Session %s could not use a spare sandbox: %s", self.name, printable(error))
            self.record, self._machine = before, None
            await spare.discard()
            return False
        return True

    async def _begin_work(self, machine: Machine) -> None:
        # Nobody may work in it until the next node would know that these files are the only copy.
        running = replace(self.record, state="running", owns_files=True, running_since=time.time())
        await asyncio.to_thread(running.save, self._workspace.folder)
        self.record = running
        self._supervise(machine).while_running()

    async def snapshot(self, vault: Vault, order: Message) -> Message:
        if self.record.state == "frozen":
            return await self.pause(vault, order)
        async with self._saving(vault, order) as saving:
            await saving.take_in(walk=order.get("freeze", True))
            if order.get("freeze", True):
                await self._look_inside()
                await saving.capture(memory=order.get("memory", True), stay_frozen=False)
            elif not saving.is_needless(order):
                self._activity.unsaved.let_through()
                await self._look_inside()
            return await saving.finish(self.record, self._views, order)

    async def pause(self, vault: Vault, order: Message) -> Message:
        if not self._inside:
            return await self._pause(vault, order)
        async with self._inside.pausing(self._machine):
            return await self._pause(vault, order)

    async def _pause(self, vault: Vault, order: Message) -> Message:
        machine, was_running = self._machine, self.record.state == "running"
        async with self._saving(vault, {"keep_free": 0}) as saving:
            await saving.take_in()
            await self._look_inside()
            if was_running and machine:
                if self._idle_seconds() < (order.get("if_idle_for") or 0):
                    raise WireError("busy", "The session is in use again.")
                self._stop_watching()
                self.record.state = "frozen"
                self.outlet.close()
                self._calls.interrupt(WireError("interrupted", "The session was paused or rewound."))
            try:
                await saving.capture(memory=order.get("memory", True), stay_frozen=True)
                saved = await saving.finish(self.record, self._views, order)
                await self._set_state(self.record.state, self.record.reason)
            except Exception:
                if machine and machine.alive:
                    await (self._thaw if was_running and not machine.fenced else self._keep_frozen)(machine)
                raise
        if machine and self._supervision:
            self._supervision.park()
        await self.outlet.flush()
        return saved

    async def files(self, vault: Vault, order: Message) -> str:
        async with self._saving(vault, order) as saving:
            tree = await saving.take_in()
            await saving.commit({})
            self._activity.note_unlisted(tree)
            return tree

    async def unchanged_tree(self, listed: str | None) -> str | None:
        """Needs no lock, and no store."""
        if self.record.state != "running" or self._inside or not (machine := self._machine):
            return None
        with suppress(OSError):
            tree = await asyncio.to_thread(self._workspace.layer.unchanged_tree, machine.files_being_written)
            return tree if tree == listed or self._activity.is_still_stored(tree) else None
        return None

    async def journal(self, vault: Vault, order: Message) -> Message:
        async with self._saving(vault, order) as saving:
            return await saving.commit(order)

    async def release(self) -> None:
        await self._end_sandbox(WireError("interrupted", "The session was paused or deleted."))
        await self.outlet.retire()
        self.record.owns_files = False
        # A full disk must not keep us from freeing space.
        with suppress(OSError):
            await self._set_state("stopped")
        await asyncio.to_thread(self._workspace.remove)
        await asyncio.to_thread(remove_tree, self._workspace.folder)

    async def serve_guest(self, outer: Stream) -> None:
        if outer.args["op"] in ("command.start", "code.run") and outer.args.get("wait", True):
            await self._activity.unsaved.wait()
        if starts_a_program(outer.args["op"]):
            await self.outlet.brief_guest()
        machine, watch = self._machine, self._watch
        if self.record.state != "running" or not machine or not watch or machine.link.broken:
            raise WireError("not_running", "The session is not running.")
        await self._calls.serve(outer, machine.link, watch)

    async def recover(self, *, same_namespaces: bool) -> None:
        """Take over from an earlier node."""
        record, sandbox = self.record, self.record.sandbox
        if sandbox:
            backend = self._backend_of(sandbox)
            self._machine = machine = machine_type(backend)(self.name, backend, sandbox, record.limits)
            if (same_namespaces or not backend.is_local) and record.state in ("running", "frozen"):
                try:
                    await backend.settle(sandbox)
                    if machine.alive:
                        return await self._adopt(machine)
                except (BackendError, OSError) as error:
                    log.warning("Session %s could not be taken over: %s", self.name, error)
        await self._end_sandbox(WireError("sandbox_died", "The sandbox is gone."))
        if record.owns_files:
            await asyncio.to_thread(self._workspace.attach)
            await self._set_state(
                "stopped", record.reason or "The machine or its node agent stopped abruptly."
            )

    async def stand_by(self) -> None:
        """The node is leaving, and nothing may run without it. The next node thaws the sandbox."""
        self._stop_watching()
        self.outlet.close()
        if self._machine and self.record.state == "running":
            await self._machine.halt()

    async def halt(self, why: str) -> None:
        """Freeze it without saving anything. A start with the same epoch thaws it."""
        if (machine := self._machine) and self.record.state == "running":
            self._calls.interrupt(WireError("interrupted", why))
            await self._keep_frozen(machine)

    async def fence(self) -> None:
        """Without its lock, which an order may hold for longer than the node's lease has left."""
        try:
            if self.record.state == "running":
                self._stop_watching()
                self.outlet.close()
            # Also one that is being paused, which would be thawed when that fails.
            if (machine := self._machine) and machine.alive and self.record.state != "starting":
                await machine.fence()
            async with self._lock:
                await self.halt("Its node was cut off from the portal.")
        except (BackendError, OSError) as error:
            log.error("Session %s could not be frozen, so its processes were ended: %s", self.name, error)
            await self.kill()

    async def kill(self) -> None:
        """Needs no lock. Its files stay."""
        if sandbox := self.record.sandbox:
            await self._backend_of(sandbox).kill(sandbox)

    def _backend_of(self, sandbox: Sandbox) -> Backend:
        """The node may no longer offer it, or offer another build."""
        if self._machine:
            return self._machine.backend
        return BACKENDS[self.record.backend](Path(sandbox.program), self._site.identity)

    async def _keep_frozen(self, machine: Machine) -> None:
        self._stop_watching()
        self.outlet.close()
        await machine.halt()
        if self._supervision:
            self._supervision.park()
        self.record.state = "frozen"
        # A full disk must not undo this. The next node freezes what it finds running anyway.
        with suppress(OSError):
            await self._set_state("frozen")

    async def _adopt(self, machine: Machine) -> None:
        self._equip(machine)
        # Whatever the last node knew of it is gone.
        self._activity.observe(ran=True, cpu_seconds=0, memory_mb=0)
        if not self._inside:
            await asyncio.to_thread(self._workspace.layer.track, self._workspace.root)
        supervision = self._supervise(machine)
        if self.record.state == "running" and not self._site.fence.closed:
            await machine.thaw()
            # If it is too busy to answer now, the watch keeps trying.
            with suppress(WireError):
                await machine.connect(timeout=5)
            supervision.while_running()
        else:
            await self._keep_frozen(machine)

    async def _lay_out_files(
        self, epoch: int, spec: Message, vault: Vault, manifest: Manifest | None
    ) -> None:
        old, workspace = self.record, self._workspace
        template = manifest.template if manifest else spec["template"]
        self.record = record = Record(epoch, spec["backend"], template, Limits.from_spec(spec["limits"]))
        self._views = views.Views()
        self._activity.start_over()
        await self._set_state("starting")
        was_inside, self._inside = self._inside, self._look_from_inside()
        if self._inside:
            await asyncio.to_thread(workspace.remove)
            return await asyncio.to_thread(self._inside.layer.note_saved, manifest.tree if manifest else None)
        if was_inside or not old.owns_files or old.limits.disk_mb != record.limits.disk_mb:
            await asyncio.to_thread(workspace.remove)
            self._workspace = workspace = Workspace(workspace.folder)
            await asyncio.to_thread(
                workspace.create, record.limits.disk_mb if self._site.disk_images else None
            )
        await asyncio.to_thread(workspace.fill, vault, manifest.tree if manifest else None)

    def _saving(self, vault: Vault, order: Message) -> Saving:
        if not self.record.owns_files:
            raise WireError("unknown_session", "This node has no files of that session.")
        keep_free = order.get("keep_free", HOST_RESERVE)
        return Saving(vault, self._workspace, self._machine, self._activity, keep_free, self._inside)

    def _look_from_inside(self) -> Inside | None:
        if (backend := BACKENDS.get(self.record.backend)) and not backend.sees_layer:
            return Inside(self.name, self._site, lambda: self.record, self._workspace)
        return None

    def _is_touched(self) -> bool:
        """In a thread."""
        if not self._inside:
            return self._workspace.layer.is_touched()
        if not (machine := self._machine) or machine.frozen:
            return False
        return asyncio.run_coroutine_threadsafe(
            self._inside.layer.is_touched(machine.link), self._loop
        ).result()

    async def _look_inside(self) -> None:
        if self._machine and self._watch and self.record.state == "running":
            self._views, _ = await asyncio.gather(views.look(self._machine.link), self._watch.ask_guest())

    def _idle_seconds(self) -> float:
        return self._watch.idle_seconds if self._watch and not self._calls.any_active else 0

    async def _thaw(self, machine: Machine) -> None:
        self._stop_watching()
        self.outlet.open()
        await machine.thaw()
        with suppress(WireError):
            await machine.connect()
        self.record.running_since = time.time()
        if self._supervision:
            self._supervision.while_running()
        await self._set_state("running")

    def _equip(self, machine: Machine) -> None:
        def connected(link: GuestLink) -> None:
            self._activity.listen(link)
            self.outlet.connected(link)

        machine.check_lease = self._site.fence.check
        machine.on_thaw = self._workspace.layer.note_thaw
        machine.on_connect, machine.handler = connected, self.outlet.serve
        self.outlet.open()

    def _mark_active(self) -> None:
        if self._watch:
            self._watch.mark_active()

    def _supervise(self, machine: Machine) -> Supervision:
        def condemn(reason: str) -> None:
            self.record.reason = reason

        kind = InnerWatch if self._inside else Watch
        watch = kind(machine, self._workspace, self._notices, self._activity, self._changed)
        self._supervision = Supervision(machine, watch, condemn, self._note_death)
        return self._supervision

    def _stop_watching(self) -> None:
        if self._supervision:
            self._supervision.rest()

    async def _note_death(self, machine: Machine, watch: Watch) -> None:
        if machine is not self._machine:
            return
        reason = self.record.reason = (
            self.record.reason or machine.backend.why_gone(machine.sandbox) or watch.cause_of_death()
        )
        async with self._lock:
            if machine is self._machine:
                await self._end_sandbox(WireError("sandbox_died", reason))
                await self._set_state("stopped", reason)

    async def _end_sandbox(self, why: WireError) -> None:
        self._stop_watching()
        self.outlet.close()
        machine, self._machine = self._machine, None
        if machine:
            await machine.destroy(why)
        self.record.sandbox = None
        self._activity.journal.sandbox_ended()
        await asyncio.to_thread(self._workspace.unmount_root)

    async def _set_state(self, state: State, reason: str | None = None) -> None:
        self.record.state, self.record.reason = state, reason
        self._workspace.folder.mkdir(parents=True, exist_ok=True)
        await asyncio.to_thread(self.record.save, self._workspace.folder)
        if state == "stopped" and self.record.owns_files:
            self._changed()
