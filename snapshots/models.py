import uuid

from django.db import models
from django.db.models import Q
from django.utils import timezone

from sandboxes.models import ADDRESS_LENGTH, Session
from snapshots.command_text import HasCommand
from tenants.models import MAX_NAME_LENGTH, Tenant


class Trigger(models.TextChoices):
    MANUAL = "manual"
    PAUSE = "pause"
    REWIND = "rewind"  # The state that a rewind left, to undo it.
    FORK = "fork"  # The point of a fork, in the session that was forked and first in each fork.
    RESTORE = "restore"  # The files just before a path was restored, to undo that.
    RESCUE = "rescue"  # The unsaved files that a lost node still had when it came back.
    ROLLING = "rolling"
    COMMAND = "command"  # Files only, after a command or file call that changed some.


AUTOMATIC = (Trigger.ROLLING, Trigger.COMMAND)
# Someone asked for it by hand or gave it a name, so it never expires.
CHOSEN = Q(name__gt="") | Q(trigger=Trigger.MANUAL)


class Snapshot(models.Model):
    """A session's files, and perhaps its memory, at one instant. Listed only once it is durable."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    session = models.ForeignKey(Session, on_delete=models.CASCADE, related_name="snapshots")
    # Not a foreign key: a fork's first snapshot outlives its parent, and a long history is deleted at once.
    parent = models.UUIDField(null=True, db_index=True)
    name = models.CharField(max_length=MAX_NAME_LENGTH, blank=True)
    created_at = models.DateTimeField(default=timezone.now)  # When it was taken, not when it was durable.
    trigger = models.CharField(max_length=16, choices=Trigger.choices)
    manifest = models.CharField(max_length=ADDRESS_LENGTH)
    tree = models.CharField(max_length=ADDRESS_LENGTH)
    has_memory = models.BooleanField()
    memory_error = models.TextField(null=True)
    saved_on = models.CharField(max_length=32, blank=True)  # The only backend that can load its memory.
    stall_ms = models.FloatField(default=0)
    stored_bytes = models.PositiveBigIntegerField(default=0)
    # The ids of the commands that may have made its changes, the likeliest first.
    authors = models.JSONField(default=list)
    # {files, added, removed, partial}, and perhaps `only_caches`, against its parent; null until counted.
    changed = models.JSONField(null=True)

    class Meta:
        indexes = [
            models.Index(fields=["session", "-created_at"]),
            models.Index(fields=["session", "created_at"], condition=CHOSEN, name="chosen_snapshots"),
            models.Index(
                fields=["created_at"], condition=Q(changed__isnull=True), name="uncounted_snapshots"
            ),
        ]

    def __str__(self) -> str:
        return self.name or f"{self.get_trigger_display()} snapshot"

    @property
    def memory_loads(self) -> bool:
        return self.has_memory and self.saved_on == self.session.backend


class Source(models.TextChoices):
    API = "api"
    TERMINAL = "terminal"
    FILES = "files"
    PYTHON = "python"
    JAVASCRIPT = "javascript"
    SQL = "sql"
    BASH = "bash"


class CommandRecord(HasCommand):
    """A command or file call, as the node's journal told of it."""

    session = models.ForeignKey(Session, on_delete=models.CASCADE, related_name="command_records")
    command_id = models.UUIDField()
    source = models.CharField(max_length=16, choices=Source.choices)
    terminal = models.CharField(max_length=200, null=True)
    background = models.BooleanField(default=False)
    started_at = models.DateTimeField()
    ended_at = models.DateTimeField(null=True)
    exit_code = models.IntegerField(null=True)
    timed_out = models.BooleanField(default=False)
    # It never ended: its sandbox was rewound or lost.
    cut_short = models.BooleanField(default=False)
    # Still running, or ran for long. These are the few that can reach into a time range from far before it.
    lengthy = models.BooleanField(default=False)
    output = models.CharField(max_length=ADDRESS_LENGTH, null=True)  # The address of its last 64 KiB.
    output_bytes = models.PositiveBigIntegerField(default=0)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["session", "command_id"], name="one_record_per_command")
        ]
        indexes = [
            models.Index(fields=["session", "started_at"]),
            models.Index(
                fields=["session", "started_at"], condition=Q(exit_code__gt=0), name="failed_commands"
            ),
            models.Index(
                fields=["session", "started_at"], condition=Q(lengthy=True), name="lengthy_commands"
            ),
        ]

    def __str__(self) -> str:
        return f"Command {self.command_id}"

    @property
    def has_output(self) -> bool:
        return self.output is not None


class Recording(models.Model):
    """A stretch of what one terminal showed. The events themselves are in the store."""

    session = models.ForeignKey(Session, on_delete=models.CASCADE, related_name="recordings")
    terminal = models.CharField(max_length=200)
    started_at = models.DateTimeField()
    ended_at = models.DateTimeField()
    bytes = models.PositiveBigIntegerField()
    # All that its session had recorded up to its end, so that the bound needs no sum.
    total_bytes = models.PositiveBigIntegerField(default=0)
    address = models.CharField(max_length=ADDRESS_LENGTH)

    class Meta:
        indexes = [
            models.Index(fields=["session", "terminal", "ended_at"]),
            models.Index(fields=["session", "total_bytes"]),
        ]

    def __str__(self) -> str:
        return self.terminal


class Bucket(models.Model):
    """What a session did in a span of time. It is kept at several spans, so no timeline reads many rows."""

    session = models.ForeignKey(Session, on_delete=models.CASCADE, related_name="buckets", db_index=False)
    span = models.PositiveIntegerField()
    start = models.BigIntegerField()  # Unix seconds, a multiple of the span.
    snapshots = models.IntegerField(default=0)
    commands = models.IntegerField(default=0)
    failed = models.IntegerField(default=0)
    files = models.BigIntegerField(default=0)
    added = models.BigIntegerField(default=0)
    removed = models.BigIntegerField(default=0)
    samples = models.IntegerField(default=0)
    cpu_sum = models.FloatField(default=0)
    cpu_max = models.FloatField(default=0)
    memory_mb = models.IntegerField(default=0)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["session", "span", "start"], name="one_bucket_per_span")
        ]

    def __str__(self) -> str:
        return f"{self.span} seconds from {self.start}"


class Usage(models.Model):
    """A tenant's hour. It outlives the sessions that it counts."""

    tenant = models.ForeignKey(Tenant, on_delete=models.CASCADE, related_name="usage", db_index=False)
    hour = models.DateTimeField()
    running_seconds = models.FloatField(default=0)
    cpu_seconds = models.FloatField(default=0)
    commands = models.PositiveIntegerField(default=0)
    failed = models.PositiveIntegerField(default=0)
    snapshots = models.PositiveIntegerField(default=0)
    stored_bytes = models.PositiveBigIntegerField(null=True)  # As last measured in that hour.

    class Meta:
        constraints = [models.UniqueConstraint(fields=["tenant", "hour"], name="one_usage_per_hour")]

    def __str__(self) -> str:
        return str(self.hour)


class BisectionState(models.TextChoices):
    RUNNING = "running"
    FOUND = "found"
    FAILED = "failed"
    CANCELLED = "cancelled"


class Bisection(HasCommand):
    """A search for the first snapshot at which a command fails. The job lives here and in its steps."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    session = models.ForeignKey(Session, on_delete=models.CASCADE, related_name="bisections")
    created_at = models.DateTimeField(auto_now_add=True)
    cwd = models.TextField(blank=True)
    timeout = models.FloatField()
    with_env = models.BooleanField(default=False)
    credentials = models.JSONField(default=list)  # The names of those that its forks are lent.
    # Snapshots are named by id alone, since the record of a search outlives them.
    good = models.UUIDField()
    bad = models.UUIDField()

    state = models.CharField(max_length=16, choices=BisectionState.choices, db_index=True)
    message = models.TextField(blank=True)
    advanced_at = models.DateTimeField(default=timezone.now)
    ended_at = models.DateTimeField(null=True)
    # While it runs: the latest good snapshot, then each that may be the first bad one, oldest first.
    line = models.JSONField(default=list)
    suspects = models.PositiveIntegerField()
    last_good = models.UUIDField(null=True)
    culprit = models.UUIDField(null=True)

    def __str__(self) -> str:
        return f"Bisection {self.pk}"


class Verdict(models.TextChoices):
    GOOD = "good"
    BAD = "bad"
    SKIPPED = "skipped"


class BisectionStep(models.Model):
    """The test of one snapshot. It has no verdict while it runs."""

    bisection = models.ForeignKey(Bisection, on_delete=models.CASCADE, related_name="steps")
    snapshot = models.UUIDField()
    snapshot_at = models.DateTimeField(null=True)
    started_at = models.DateTimeField(auto_now_add=True)
    ended_at = models.DateTimeField(null=True)
    verdict = models.CharField(max_length=16, choices=Verdict.choices, null=True)
    exit_code = models.IntegerField(null=True)
    timed_out = models.BooleanField(default=False)
    # The end of its output, under the tenant's key like all else that a sandbox wrote.
    sealed_output = models.BinaryField(null=True)
    output_bytes = models.PositiveBigIntegerField(default=0)
    note = models.TextField(blank=True)

    fork = models.OneToOneField(Session, on_delete=models.SET_NULL, null=True, related_name="bisection_step")
    attempts = models.PositiveIntegerField(default=0)
    # Set once the command runs in `fork`.
    overdue_at = models.DateTimeField(null=True)

    class Meta:
        ordering = ["pk"]

    def __str__(self) -> str:
        return f"The test of {self.snapshot}"


class Collection(models.Model):
    """A tenant's vault may hold data that nothing needs. The job lives here, so no restart loses it."""

    tenant = models.OneToOneField(Tenant, on_delete=models.CASCADE, primary_key=True)
    wanted_at = models.DateTimeField()
    due_at = models.DateTimeField(db_index=True)

    def __str__(self) -> str:
        return str(self.tenant_id)
