"""`space store check`: verify every vault, and say whose work any damage touches."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import cast
from uuid import UUID

from django.conf import settings

from sandboxes import vaults
from sandboxes.models import Base, DoomedVault, Session, State, Template
from snapshots.models import CommandRecord, Recording, Snapshot
from space_runtime.store import Manifest, StoreError, Vault
from space_runtime.store.checking import MISSING, Check, Findings
from space_runtime.store.vaults import PUBLIC_KEY, PUBLIC_NAME
from tenants.errors import SpaceError
from tenants.keys import KeyUnavailable
from tenants.models import Tenant

SHOWN_SESSIONS = 50
SHOWN_ITEMS = 5
SHOWN_PATHS = 10

# Told a vault's name, how many of its packs have been read, and of how many.
Progress = Callable[[str, int, int], None]


@dataclass(frozen=True)
class Item:
    """Something that a user can ask for, and its address. A `manifest` and a `tree` have parts."""

    session: UUID | None
    label: str
    address: str
    kind: str = "bytes"
    # Of an item in the public vault: which part of the session's it is.
    role: str = ""


@dataclass(frozen=True)
class Harm:
    """What one session loses. `count` may be more than there are `lines`."""

    whose: str
    lines: list[str]
    count: int


@dataclass(frozen=True)
class Fault:
    what: list[str]
    harms: list[Harm]
    sessions: int


@dataclass
class Report:
    vaults: int = 0
    packs: int = 0
    objects: int = 0
    bytes: int = 0
    faults: list[Fault] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def check_store(progress: Progress) -> Report:
    run = _Run(progress)
    names = run.store.vault_names()
    known = {PUBLIC_NAME}
    for tenant in Tenant.objects.order_by("created_at"):
        sessions = {"session__tenant": tenant, "session__wrapped_key": None}
        known.add(name := f"tenant-{tenant.pk}")
        run.check(name, partial(vaults.tenant_vault, tenant), partial(_items, sessions))
    for session in Session.objects.exclude(wrapped_key=None).select_related("tenant"):
        known.add(name := f"session-{session.pk}")
        alive = Session.objects.filter(pk=session.pk).exists
        run.check(name, partial(run.open, session), partial(_items, {"session__pk": session.pk}), alive)
    public = partial(run.store.vault, PUBLIC_NAME, PUBLIC_KEY)
    run.check(PUBLIC_NAME, public, lambda: [*_public_items(), *run.borrowed])
    known.update(f"session-{pk}" for pk in DoomedVault.objects.values_list("pk", flat=True))
    for name in sorted(set(names).intersection(run.store.vault_names()) - known):
        run.report.notes.append(f"Vault {name} belongs to no tenant or session, so it was not checked.")
    return run.report


def _items(of: Mapping[str, object]) -> list[Item]:
    found = []
    snapshots = Snapshot.objects.filter(**of).order_by("-created_at")
    for session, pk, name, at, manifest in snapshots.values_list(
        "session", "pk", "name", "created_at", "manifest"
    ):
        named = f" “{name}”" if name else ""
        label = f"snapshot {pk}{named} of {at:%Y-%m-%d %H:%M:%S} UTC"
        found.append(Item(session, label, manifest, "manifest"))
    sessions = Session.objects.filter(**{key.removeprefix("session__"): value for key, value in of.items()})
    for pk, state, saved, first in sessions.values_list("pk", "state", "manifest", "first_tree"):
        if saved:
            label = "its paused state" if state == State.PAUSED else "its last saved state"
            found.append(Item(pk, label, saved, "manifest"))
        if first:
            found.append(Item(pk, "its files at creation", first, "tree"))
    if tenant := of.get("session__tenant"):
        for each in Template.objects.filter(tenant=cast(Tenant, tenant)).exclude(manifest=None):
            found.append(Item(None, f"the template {each} ({each.pk})", str(each.manifest), "manifest"))
    commands = CommandRecord.objects.filter(**of).values_list("session", "command_id", "output")
    found += [Item(pk, f"the output of command {name}", output) for pk, name, output in commands if output]
    recordings = Recording.objects.filter(**of).values_list("session", "terminal", "started_at", "address")
    for pk, terminal, at, address in recordings:
        found.append(Item(pk, f"the recording of terminal {terminal} at {at:%Y-%m-%d %H:%M:%S} UTC", address))
    return found


def _public_items() -> Iterator[Item]:
    for base in Base.objects.all():
        trees = {"template": base.template, "guest's interpreter": base.interpreter, "guest": base.guest}
        yield from (Item(None, f"the {name}", address, "tree") for name, address in trees.items())
    for pk, address in Session.objects.values_list("pk", "template_address"):
        yield Item(pk, "its template, and so all of its snapshots", address, "tree")


class _Run:
    def __init__(self, progress: Progress) -> None:
        self.report = Report()
        self.store = vaults.open_at(settings.SPACE_STORE)
        # What snapshots need from the public vault.
        self.borrowed: list[Item] = []
        self._progress = progress

    def open(self, session: Session) -> Vault:
        return self.store.vault(*vaults.identity(session))

    def check(
        self,
        name: str,
        open_vault: Callable[[], Vault],
        list_items: Callable[[], list[Item]],
        still_wanted: Callable[[], bool] = lambda: True,
    ) -> None:
        items: list[Item] = []

        def roots() -> Iterator[str]:
            items.extend(list_items())
            return (item.address for item in items)

        try:
            check = Check(vault := open_vault())
            findings = check.run(roots, partial(self._progress, name))
        except (StoreError, SpaceError) as error:
            if isinstance(error, KeyUnavailable) and error.code != KeyUnavailable.code:
                self.report.notes.append(f"Vault {name} was not checked. {error}")
            elif still_wanted():
                what = [f"Vault {name} can't be opened. {error}"]
                self.report.faults.append(_fault(what, list_items(), lambda item: item.label))
            return
        manifests = _manifests(vault, items)
        if not still_wanted():
            return
        self._count(name, findings)
        self._borrow(items, manifests)
        harmed = defaultdict(list)
        for item in items:
            for cause in check.causes(item.address):
                harmed[cause].append(item)
        for cause, what in _what_is_wrong(name, findings, MISSING in harmed).items():
            self.report.faults.append(_fault(what, harmed[cause], partial(_loss, check, manifests, cause)))

    def _count(self, name: str, findings: Findings) -> None:
        report = self.report
        report.vaults += bool(findings.packs)
        report.packs += findings.packs
        report.objects += findings.objects
        report.bytes += findings.bytes
        if findings.unmarked:
            report.notes.append(f"The damage in vault {name} could not be marked. {findings.unmarked}")

    def _borrow(self, items: list[Item], manifests: dict[str, Manifest]) -> None:
        for item in items:
            if (manifest := manifests.get(item.address)) and (memory := manifest.memory):
                for role, tree in (("interpreter", memory.interpreter), ("guest program", memory.guest)):
                    self.borrowed.append(Item(item.session, item.label, tree, role=role))


def _manifests(vault: Vault, items: list[Item]) -> dict[str, Manifest]:
    found = {}
    for address in {item.address for item in items if item.kind == "manifest"}:
        with suppress(StoreError):  # The check has found that too, or it was deleted and collected since.
            found[address] = vault.read_manifest(address)
    return found


def _what_is_wrong(vault: str, findings: Findings, something_missed: bool) -> dict[str, list[str]]:
    def pack(name: str) -> str:
        return f"Pack vaults/{vault}/packs/{name}"

    wrong = {name: [f"{pack(name)} is damaged: {why}."] for name, why in sorted(findings.damaged.items())}
    # What these held is unknown, so what is missed can't be laid to just one of them.
    lost = [f"{pack(name)} is unreadable: {why.rstrip('.')}." for name, why in findings.unreadable.items()]
    lost += [f"{pack(name)} is missing." for name in findings.missing]
    if something_missed and not lost:
        lost = [f"A pack of vault {vault} is missing. No check or collection saw it, so its name is unknown."]
    return wrong | ({MISSING: lost} if lost else {})


def _fault(what: list[str], items: list[Item], describe: Callable[[Item], str]) -> Fault:
    by_session = defaultdict(list)
    for item in items:
        by_session[item.session].append(item)
    harms = []
    for pk, harmed in islice(by_session.items(), SHOWN_SESSIONS):
        # Newest first, and the oldest too: together they tell the stretch of time.
        shown = harmed if len(harmed) <= SHOWN_ITEMS else [*harmed[: SHOWN_ITEMS - 2], *harmed[-2:]]
        harms.append(Harm(_whose(pk), [describe(item) for item in shown], len(harmed)))
    return Fault(what, harms, len(by_session))


def _whose(pk: UUID | None) -> str:
    if pk is None:
        return "New sessions"
    if session := Session.objects.filter(pk=pk).select_related("tenant").first():
        return f"Tenant “{session.tenant.name}” ({session.tenant_id}), session “{session}” ({pk})"
    return f"Session {pk}, which has just been deleted"


def _loss(check: Check, manifests: dict[str, Manifest], cause: str, item: Item) -> str:
    def harmed(*addresses: str | None) -> bool:
        return any(address and cause in check.causes(address) for address in addresses)

    def files(tree: str) -> str:
        paths = list(islice(check.harmed_paths(tree, cause), SHOWN_PATHS + 1))
        return "files " + ", ".join(paths[:SHOWN_PATHS]) + (" and more" if len(paths) > SHOWN_PATHS else "")

    if item.role:
        return f"{item.label}: the {item.role} that its memory needs"
    if item.kind != "manifest":
        return f"{item.label}: {files(item.address)}" if item.kind == "tree" else item.label
    if (manifest := manifests.get(item.address)) is None:
        return f"{item.label}: all of it"
    parts = {
        "its memory": harmed(*manifest.memory.files.values()) if manifest.memory else False,
        "its terminals' screens": harmed(manifest.terminals),
        "its list of processes": harmed(manifest.processes),
        files(manifest.tree): harmed(manifest.tree),
    }
    return f"{item.label}: {'; '.join(part for part, is_harmed in parts.items() if is_harmed)}"
