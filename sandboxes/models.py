"""The database holds what is wanted. Nodes report what is."""

import json
import uuid
from dataclasses import dataclass
from typing import Any

from django.conf import settings
from django.db import models
from django.utils import timezone

from sandboxes.limits import IDLE_SECONDS, LIMITS, MAX_STALL_SECONDS, MAX_STALL_SHARE, default_limits
from tenants import keys
from tenants.isolation import Level, meets
from tenants.models import MAX_NAME_LENGTH, Member, Tenant

BASE_TEMPLATE = "base"
LOCAL_NODE = "local"
ADDRESS_LENGTH = 64


def level_of(backend: dict[str, Any]) -> str:
    """Of a backend as its node describes it."""
    return str(backend.get("level", Level.CONTAINER))


class Node(models.Model):
    """A machine that runs sandboxes. A revoked one's row stays, since sessions name where they last ran."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    created_at = models.DateTimeField(default=timezone.now)
    name = models.CharField(max_length=MAX_NAME_LENGTH)
    # The child of `space up`. It shares the portal's store and fate, so it needs no lease.
    local = models.BooleanField(default=False)
    token_digest = models.CharField(max_length=64, unique=True, null=True)
    join_digest = models.CharField(max_length=64, unique=True, null=True)
    join_expires_at = models.DateTimeField(null=True)
    revoked_at = models.DateTimeField(null=True)

    # What the operator says of it.
    tenant = models.ForeignKey(Tenant, on_delete=models.CASCADE, null=True, related_name="nodes")
    labels = models.JSONField(default=dict)
    max_sessions = models.PositiveIntegerField(null=True)
    max_memory_mb = models.PositiveIntegerField(null=True)
    draining_since = models.DateTimeField(null=True)
    drain_forced = models.BooleanField(default=False)

    # What it said in its last hello and beat.
    version = models.CharField(max_length=64, blank=True)
    template_address = models.CharField(max_length=ADDRESS_LENGTH, null=True)
    backends = models.JSONField(default=list)
    problems = models.JSONField(default=list)
    registries = models.JSONField(default=list)
    greeted_at = models.DateTimeField(null=True)
    health = models.JSONField(default=dict)

    # Rises with each link. The address is where other portals reach the one that has the link.
    link_number = models.PositiveBigIntegerField(default=0)
    relay_address = models.CharField(max_length=300, null=True)
    # By the database's clock. Past its end nothing runs on the node; its start is that of an unbroken run.
    leased_since = models.DateTimeField(null=True)
    leased_until = models.DateTimeField(null=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["name"], condition=models.Q(revoked_at=None), name="one_node_a_name"
            )
        ]

    def __str__(self) -> str:
        return self.name

    def backend(self, name: str) -> dict[str, Any] | None:
        return next((backend for backend in self.backends if backend["name"] == name), None)


class Base(models.Model):
    """The one row that names the trees, in the public vault, which a new sandbox gets."""

    architecture = models.CharField(max_length=32)
    template = models.CharField(max_length=ADDRESS_LENGTH)
    interpreter = models.CharField(max_length=ADDRESS_LENGTH)
    guest = models.CharField(max_length=ADDRESS_LENGTH)

    def __str__(self) -> str:
        return self.template


class State(models.TextChoices):
    STARTING = "starting"  # Its node is to run `manifest` at `epoch`: a create, a resume or a rewind.
    RUNNING = "running"
    PAUSING = "pausing"
    PAUSED = "paused"
    REWINDING = "rewinding"  # The snapshot that will undo a rewind is being taken.


class PauseReason(models.TextChoices):
    REQUESTED = "requested", "It was paused."
    IDLE = "idle", "It was paused because it was idle."
    TIME_LIMIT = "time_limit", "It was paused at its time limit (run_seconds)."
    BUDGET = "budget", "It was paused because the tenant's credit budget is spent."
    SHUTDOWN = "shutdown", "It was paused because the server stopped."
    STOPPED = "stopped", "Its sandbox stopped."
    KEY = "key", "It was paused because the tenant's encryption key went out of use."
    START_FAILED = "start_failed", "It could not be started."
    MOVING = "moving", "It was paused to be moved to another node."
    SWITCHING = "switching", "It was paused to be moved to another backend."
    ISOLATION = "isolation", "It was paused because its backend is below the tenant's minimum isolation."
    NODE_LOST = "node_lost", "Its node was lost."


# Nobody asked for these pauses, and nothing stands in the way of waking.
ON_THE_WAY = (PauseReason.MOVING, PauseReason.SWITCHING, PauseReason.NODE_LOST)
ASLEEP = (PauseReason.IDLE, PauseReason.SHUTDOWN, PauseReason.STOPPED, *ON_THE_WAY)

# Something of it is on its node, or is about to be.
AWAKE = ~models.Q(state=State.PAUSED) | models.Q(held=True)


@dataclass(frozen=True)
class Rolling:
    """How a session is saved by itself. An interval of 0 turns off command snapshots too."""

    interval: float
    memory_interval: float
    problem: str | None


class Session(models.Model):
    """A lasting piece of work. Only `sandboxes.lifecycle` changes its state."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    tenant = models.ForeignKey(Tenant, on_delete=models.PROTECT, related_name="sessions")
    created_by = models.ForeignKey(Member, on_delete=models.SET_NULL, null=True, related_name="sessions")
    created_at = models.DateTimeField(auto_now_add=True)
    name = models.CharField(max_length=MAX_NAME_LENGTH)
    labels = models.JSONField(default=dict)

    backend = models.CharField(max_length=32)
    # That of its last sandbox. Only a move ever starts it at a lower one.
    level = models.CharField(max_length=16, choices=Level.choices, default=Level.CONTAINER)
    # Until a move has started it on `backend`: the `backend`, `level` and `node_id` to go back to.
    moving_from = models.JSONField(null=True)
    template = models.CharField(max_length=MAX_NAME_LENGTH, default=BASE_TEMPLATE)
    template_address = models.CharField(max_length=ADDRESS_LENGTH)
    template_digest = models.CharField(max_length=ADDRESS_LENGTH, null=True)
    sealed_env = models.BinaryField()
    env_names = models.JSONField(default=list)
    limits = models.JSONField(default=default_limits)
    idle_timeout = models.PositiveIntegerField(null=True, default=IDLE_SECONDS)
    one_off = models.BooleanField(default=False)
    # A bisection tests in it, or a template is built in it. Nobody sees it, and it goes when that ends.
    throwaway = models.BooleanField(default=False)
    # The tenant's rules and switches don't count for it.
    own_rules_only = models.BooleanField(default=False)
    wrapped_key = models.BinaryField(null=True)  # Of a one-off session's own vault.

    node = models.ForeignKey(Node, on_delete=models.PROTECT, related_name="sessions")
    node_labels = models.JSONField(default=dict)  # It runs only on nodes that have all of these.
    epoch = models.PositiveBigIntegerField(default=0)
    state = models.CharField(max_length=16, choices=State.choices)
    state_changed_at = models.DateTimeField(default=timezone.now)
    pause_reason = models.CharField(max_length=16, choices=PauseReason.choices, null=True)
    # Paused, but its processes could not be saved, so they wait frozen on its node.
    held = models.BooleanField(default=False)
    started_warm = models.BooleanField(default=False, db_default=False)

    # Its last saved state, which it resumes from; null while there is only the template.
    manifest = models.CharField(max_length=ADDRESS_LENGTH, null=True)
    tree = models.CharField(max_length=ADDRESS_LENGTH, null=True)
    has_memory = models.BooleanField(default=False)
    saved_on = models.CharField(max_length=32, blank=True)  # The only backend that can load that memory.
    # Its files at creation, which changes start from; null for the bare template.
    first_tree = models.CharField(max_length=ADDRESS_LENGTH, null=True)

    # Ids of snapshots, which this app knows no more about: the next one's parent, and a fork's origin.
    head = models.UUIDField(null=True)
    parent = models.UUIDField(null=True)
    parent_session = models.ForeignKey("self", on_delete=models.SET_NULL, null=True, related_name="forks")

    snapshot_interval = models.PositiveIntegerField(null=True)  # Null takes the server's.
    record_terminals = models.BooleanField(default=True)
    recording_since = models.DateTimeField(null=True)  # When that was last switched on.
    # When a rolling snapshot last ran or was made needless, when memory was last tried, and that stall.
    rolled_at = models.DateTimeField(null=True)
    memory_tried_at = models.DateTimeField(null=True)
    memory_stall_ms = models.FloatField(default=0)
    snapshot_problem = models.TextField(null=True)
    journal_cursor = models.CharField(max_length=64, null=True)
    journal_at = models.DateTimeField(null=True)
    # Rises with whatever changes its timeline.
    history_version = models.PositiveBigIntegerField(default=0)

    class Meta:
        indexes = [
            models.Index(fields=["tenant", "-created_at"]),
            # Of millions of sessions, few are awake or about to be.
            models.Index(fields=["node"], condition=AWAKE | models.Q(one_off=True), name="tended_sessions"),
            models.Index(fields=["tenant"], condition=AWAKE, name="awake_sessions"),
            *(models.Index(fields=[name]) for name in ("pause_reason", "journal_at", "parent")),
            models.Index(
                fields=["created_at"], condition=models.Q(throwaway=True), name="throwaway_sessions"
            ),
        ]

    def __str__(self) -> str:
        return self.name

    def env(self) -> dict[str, str]:
        return dict(json.loads(keys.unwrap(self.tenant, self.sealed_env)))

    def set_env(self, env: dict[str, str]) -> None:
        self.sealed_env = keys.wrap(self.tenant, json.dumps(env).encode())
        self.env_names = sorted(env)

    @property
    def rolling(self) -> Rolling:
        interval = (
            settings.SPACE_SNAPSHOT_INTERVAL if self.snapshot_interval is None else self.snapshot_interval
        )
        if self.one_off or not interval:
            return Rolling(0, 0, None)
        stall = self.memory_stall_ms / 1000
        stretched = round(stall / MAX_STALL_SHARE) if stall > MAX_STALL_SECONDS else 0
        return Rolling(interval, max(interval, stretched), self.snapshot_problem)

    @property
    def recording(self) -> bool:
        return self.record_terminals and self.tenant.record_terminals and not self.one_off

    @property
    def storage_warning(self) -> str | None:
        return self.tenant.storage_warning

    @property
    def saves_memory(self) -> bool:
        return bool(self._backend().get("memory_snapshots"))

    @property
    def diff_from_outside(self) -> bool:
        return bool(self._backend().get("diff_from_outside", True))

    @property
    def wakes_with_memory(self) -> bool:
        return self.has_memory and self.saved_on == self.backend

    @property
    def keeps_memory_now(self) -> bool:
        """Whether a snapshot of the present would bring its processes back."""
        return self.wakes_with_memory if self.state == State.PAUSED else self.saves_memory

    @property
    def must_move(self) -> bool:
        return not meets(self.level, self.tenant.minimum_isolation)

    @property
    def isolation(self) -> str:
        return str(self._backend().get("isolation", ""))

    @property
    def losses(self) -> list[str]:
        """What its backend lacks on its node."""
        if not (backend := self._backend()):
            return [f"Its node no longer offers the {self.backend} backend."]
        return list(backend["losses"])

    @property
    def enforcement(self) -> dict[str, str]:
        """For each limit: `enforced`, `watched` (it can be overshot briefly) or `unenforced`."""
        said = self._backend().get("enforcement", {})
        found = {name: said.get(bounds.resource, "unenforced") for name, bounds in LIMITS.items()}
        # The node times commands. A stretch of running is timed here, by the reconciler.
        return found | {"run_seconds": "watched"}

    def _backend(self) -> dict[str, Any]:
        return self.node.backend(self.backend) or {}


class TemplateState(models.TextChoices):
    QUEUED = "queued"
    BUILDING = "building"
    READY = "ready"
    FAILED = "failed"


class Template(models.Model):
    """Files that a session's layer starts with, above a base template. Once ready, it never changes.

    They are in the tenant's vault, where its snapshots share them, and so keep what they need of them.
    """

    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    tenant = models.ForeignKey(Tenant, on_delete=models.CASCADE, related_name="templates")
    name = models.CharField(max_length=MAX_NAME_LENGTH)
    created_at = models.DateTimeField(auto_now_add=True)
    state = models.CharField(max_length=16, choices=TemplateState.choices, db_index=True)
    message = models.TextField(blank=True)
    ended_at = models.DateTimeField(null=True)

    base_address = models.CharField(max_length=ADDRESS_LENGTH, blank=True)
    manifest = models.CharField(max_length=ADDRESS_LENGTH, null=True)
    tree = models.CharField(max_length=ADDRESS_LENGTH, null=True)
    digest = models.CharField(max_length=ADDRESS_LENGTH, null=True)
    has_memory = models.BooleanField(default=False)
    saved_on = models.CharField(max_length=32, blank=True)  # The only backend that can load that memory.

    # Until its build has ended: what that starts from, which the store must keep, and where it runs.
    material = models.CharField(max_length=ADDRESS_LENGTH, null=True)
    builder = models.OneToOneField(Session, on_delete=models.SET_NULL, null=True, related_name="building")

    class Meta:
        indexes = [models.Index(fields=["tenant", "name"])]

    def __str__(self) -> str:
        return self.name

    @property
    def pending(self) -> bool:
        return self.state in (TemplateState.QUEUED, TemplateState.BUILDING)


class EventKind(models.TextChoices):
    CREATED = "created"
    PAUSED = "paused"
    IDLE_PAUSE = "idle_pause"
    RESUMED = "resumed"
    REWOUND = "rewound"
    FORKED = "forked"
    MOVED = "moved"
    LIMIT = "limit"
    PROCESSES_LOST = "processes_lost"
    FILES_LOST = "files_lost"
    FILES_RESCUED = "files_rescued"
    FAILED = "failed"
    STORAGE = "storage"


# After these a session goes on from the event's snapshot, and leaves behind all since its `to_at`.
LEAPS = (EventKind.REWOUND, EventKind.FILES_LOST)


class Event(models.Model):
    """Something that happened to a session, which its owner may not have been there to see."""

    session = models.ForeignKey(Session, on_delete=models.CASCADE, related_name="events")
    created_at = models.DateTimeField(default=timezone.now)
    kind = models.CharField(max_length=16, choices=EventKind.choices)
    message = models.TextField()
    limit = models.CharField(max_length=16, null=True)
    snapshot = models.UUIDField(null=True)
    details = models.JSONField(default=dict)
    # A node repeats its notices in every status.
    notice = models.CharField(max_length=128, null=True, unique=True)

    class Meta:
        indexes = [models.Index(fields=["session", "-created_at"])]

    def __str__(self) -> str:
        return self.message


class DoomedVault(models.Model):
    """What is left of a one-off session until its node has let go and its vault is destroyed."""

    session_id = models.UUIDField(primary_key=True)
    node = models.ForeignKey(Node, on_delete=models.CASCADE, related_name="doomed_vaults")
    epoch = models.PositiveBigIntegerField()

    def __str__(self) -> str:
        return str(self.session_id)


class Stray(models.Model):
    """What a lost node may still have of a session that went on without it."""

    session = models.ForeignKey(Session, on_delete=models.CASCADE, related_name="strays")
    node = models.ForeignKey(Node, on_delete=models.CASCADE, related_name="strays")
    epoch = models.PositiveBigIntegerField()
    given_up_at = models.DateTimeField(default=timezone.now)
    # The session's at that time.
    head = models.UUIDField(null=True)
    tree = models.CharField(max_length=ADDRESS_LENGTH, null=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["session", "node"], name="one_stray_a_node")]

    def __str__(self) -> str:
        return f"{self.session_id} on {self.node_id}"


class Meter(models.Model):
    """Whom a session's use is put down to, and how far its running time has been charged."""

    session = models.OneToOneField(Session, on_delete=models.CASCADE, primary_key=True, related_name="+")
    # The key that made it. The name is copied, since the session may outlive the key.
    key_id = models.CharField(max_length=36, default="")
    key_name = models.CharField(max_length=MAX_NAME_LENGTH, default="")
    labels = models.JSONField(null=True)  # In place of the session's own.
    counted_until = models.DateTimeField(null=True)
