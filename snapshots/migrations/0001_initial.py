import uuid

import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("sandboxes", "0001_initial"),
        ("tenants", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Collection",
            fields=[
                (
                    "tenant",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        serialize=False,
                        to="tenants.tenant",
                    ),
                ),
                ("wanted_at", models.DateTimeField()),
                ("due_at", models.DateTimeField(db_index=True)),
            ],
        ),
        migrations.CreateModel(
            name="Bisection",
            fields=[
                ("sealed_command", models.BinaryField()),
                (
                    "id",
                    models.UUIDField(default=uuid.uuid4, editable=False, primary_key=True, serialize=False),
                ),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                ("cwd", models.TextField(blank=True)),
                ("timeout", models.FloatField()),
                ("with_env", models.BooleanField(default=False)),
                ("credentials", models.JSONField(default=list)),
                ("good", models.UUIDField()),
                ("bad", models.UUIDField()),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("running", "Running"),
                            ("found", "Found"),
                            ("failed", "Failed"),
                            ("cancelled", "Cancelled"),
                        ],
                        db_index=True,
                        max_length=16,
                    ),
                ),
                ("message", models.TextField(blank=True)),
                ("advanced_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("ended_at", models.DateTimeField(null=True)),
                ("line", models.JSONField(default=list)),
                ("suspects", models.PositiveIntegerField()),
                ("last_good", models.UUIDField(null=True)),
                ("culprit", models.UUIDField(null=True)),
                (
                    "session",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="bisections",
                        to="sandboxes.session",
                    ),
                ),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="BisectionStep",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("snapshot", models.UUIDField()),
                ("snapshot_at", models.DateTimeField(null=True)),
                ("started_at", models.DateTimeField(auto_now_add=True)),
                ("ended_at", models.DateTimeField(null=True)),
                (
                    "verdict",
                    models.CharField(
                        choices=[("good", "Good"), ("bad", "Bad"), ("skipped", "Skipped")],
                        max_length=16,
                        null=True,
                    ),
                ),
                ("exit_code", models.IntegerField(null=True)),
                ("timed_out", models.BooleanField(default=False)),
                ("sealed_output", models.BinaryField(null=True)),
                ("output_bytes", models.PositiveBigIntegerField(default=0)),
                ("note", models.TextField(blank=True)),
                ("attempts", models.PositiveIntegerField(default=0)),
                ("overdue_at", models.DateTimeField(null=True)),
                (
                    "bisection",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="steps",
                        to="snapshots.bisection",
                    ),
                ),
                (
                    "fork",
                    models.OneToOneField(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="bisection_step",
                        to="sandboxes.session",
                    ),
                ),
            ],
            options={
                "ordering": ["pk"],
            },
        ),
        migrations.CreateModel(
            name="Bucket",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("span", models.PositiveIntegerField()),
                ("start", models.BigIntegerField()),
                ("snapshots", models.IntegerField(default=0)),
                ("commands", models.IntegerField(default=0)),
                ("failed", models.IntegerField(default=0)),
                ("files", models.BigIntegerField(default=0)),
                ("added", models.BigIntegerField(default=0)),
                ("removed", models.BigIntegerField(default=0)),
                ("samples", models.IntegerField(default=0)),
                ("cpu_sum", models.FloatField(default=0)),
                ("cpu_max", models.FloatField(default=0)),
                ("memory_mb", models.IntegerField(default=0)),
                (
                    "session",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="buckets",
                        to="sandboxes.session",
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(fields=("session", "span", "start"), name="one_bucket_per_span")
                ],
            },
        ),
        migrations.CreateModel(
            name="CommandRecord",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("sealed_command", models.BinaryField()),
                ("command_id", models.UUIDField()),
                (
                    "source",
                    models.CharField(
                        choices=[("api", "Api"), ("terminal", "Terminal"), ("files", "Files")], max_length=16
                    ),
                ),
                ("terminal", models.CharField(max_length=200, null=True)),
                ("background", models.BooleanField(default=False)),
                ("started_at", models.DateTimeField()),
                ("ended_at", models.DateTimeField(null=True)),
                ("exit_code", models.IntegerField(null=True)),
                ("timed_out", models.BooleanField(default=False)),
                ("cut_short", models.BooleanField(default=False)),
                ("lengthy", models.BooleanField(default=False)),
                ("output", models.CharField(max_length=64, null=True)),
                ("output_bytes", models.PositiveBigIntegerField(default=0)),
                (
                    "session",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="command_records",
                        to="sandboxes.session",
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(fields=["session", "started_at"], name="snapshots_c_session_579455_idx"),
                    models.Index(
                        condition=models.Q(("exit_code__gt", 0)),
                        fields=["session", "started_at"],
                        name="failed_commands",
                    ),
                    models.Index(
                        condition=models.Q(("lengthy", True)),
                        fields=["session", "started_at"],
                        name="lengthy_commands",
                    ),
                ],
                "constraints": [
                    models.UniqueConstraint(fields=("session", "command_id"), name="one_record_per_command")
                ],
            },
        ),
        migrations.CreateModel(
            name="Recording",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("terminal", models.CharField(max_length=200)),
                ("started_at", models.DateTimeField()),
                ("ended_at", models.DateTimeField()),
                ("bytes", models.PositiveBigIntegerField()),
                ("total_bytes", models.PositiveBigIntegerField(default=0)),
                ("address", models.CharField(max_length=64)),
                (
                    "session",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="recordings",
                        to="sandboxes.session",
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(
                        fields=["session", "terminal", "ended_at"], name="snapshots_r_session_c3d0c9_idx"
                    ),
                    models.Index(fields=["session", "total_bytes"], name="snapshots_r_session_da791d_idx"),
                ],
            },
        ),
        migrations.CreateModel(
            name="Snapshot",
            fields=[
                (
                    "id",
                    models.UUIDField(default=uuid.uuid4, editable=False, primary_key=True, serialize=False),
                ),
                ("parent", models.UUIDField(db_index=True, null=True)),
                ("name", models.CharField(blank=True, max_length=100)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "trigger",
                    models.CharField(
                        choices=[
                            ("manual", "Manual"),
                            ("pause", "Pause"),
                            ("rewind", "Rewind"),
                            ("fork", "Fork"),
                            ("restore", "Restore"),
                            ("rolling", "Rolling"),
                            ("command", "Command"),
                        ],
                        max_length=16,
                    ),
                ),
                ("manifest", models.CharField(max_length=64)),
                ("tree", models.CharField(max_length=64)),
                ("has_memory", models.BooleanField()),
                ("memory_error", models.TextField(null=True)),
                ("stall_ms", models.FloatField(default=0)),
                ("stored_bytes", models.PositiveBigIntegerField(default=0)),
                ("authors", models.JSONField(default=list)),
                ("changed", models.JSONField(null=True)),
                (
                    "session",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="snapshots",
                        to="sandboxes.session",
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(fields=["session", "-created_at"], name="snapshots_s_session_a7e4a4_idx"),
                    models.Index(
                        condition=models.Q(("name__gt", ""), ("trigger", "manual"), _connector="OR"),
                        fields=["session", "created_at"],
                        name="chosen_snapshots",
                    ),
                    models.Index(
                        condition=models.Q(("changed__isnull", True)),
                        fields=["created_at"],
                        name="uncounted_snapshots",
                    ),
                ],
            },
        ),
        migrations.CreateModel(
            name="Usage",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("hour", models.DateTimeField()),
                ("running_seconds", models.FloatField(default=0)),
                ("cpu_seconds", models.FloatField(default=0)),
                ("commands", models.PositiveIntegerField(default=0)),
                ("failed", models.PositiveIntegerField(default=0)),
                ("snapshots", models.PositiveIntegerField(default=0)),
                ("stored_bytes", models.PositiveBigIntegerField(null=True)),
                (
                    "tenant",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="usage",
                        to="tenants.tenant",
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(fields=("tenant", "hour"), name="one_usage_per_hour")
                ],
            },
        ),
    ]
