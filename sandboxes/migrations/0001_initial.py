import uuid

import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models

import sandboxes.limits


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("tenants", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Session",
            fields=[
                (
                    "id",
                    models.UUIDField(default=uuid.uuid4, editable=False, primary_key=True, serialize=False),
                ),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                ("name", models.CharField(max_length=100)),
                ("labels", models.JSONField(default=dict)),
                ("backend", models.CharField(max_length=32)),
                ("template", models.CharField(default="base", max_length=100)),
                ("template_address", models.CharField(max_length=64)),
                ("sealed_env", models.BinaryField()),
                ("env_names", models.JSONField(default=list)),
                ("limits", models.JSONField(default=sandboxes.limits.default_limits)),
                ("idle_timeout", models.PositiveIntegerField(default=1800, null=True)),
                ("one_off", models.BooleanField(default=False)),
                ("throwaway", models.BooleanField(default=False)),
                ("wrapped_key", models.BinaryField(null=True)),
                ("epoch", models.PositiveBigIntegerField(default=0)),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("starting", "Starting"),
                            ("running", "Running"),
                            ("pausing", "Pausing"),
                            ("paused", "Paused"),
                            ("rewinding", "Rewinding"),
                        ],
                        max_length=16,
                    ),
                ),
                ("state_changed_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "pause_reason",
                    models.CharField(
                        choices=[
                            ("requested", "It was paused."),
                            ("idle", "It was paused because it was idle."),
                            ("time_limit", "It was paused at its time limit (run_seconds)."),
                            ("budget", "It was paused because the tenant's credit budget is spent."),
                            ("shutdown", "It was paused because the server stopped."),
                            ("stopped", "Its sandbox stopped."),
                            ("key", "It was paused because the tenant's encryption key went out of use."),
                            ("start_failed", "It could not be started."),
                        ],
                        max_length=16,
                        null=True,
                    ),
                ),
                ("held", models.BooleanField(default=False)),
                ("manifest", models.CharField(max_length=64, null=True)),
                ("tree", models.CharField(max_length=64, null=True)),
                ("has_memory", models.BooleanField(default=False)),
                ("first_tree", models.CharField(max_length=64, null=True)),
                ("head", models.UUIDField(null=True)),
                ("parent", models.UUIDField(null=True)),
                ("snapshot_interval", models.PositiveIntegerField(null=True)),
                ("record_terminals", models.BooleanField(default=True)),
                ("recording_since", models.DateTimeField(null=True)),
                ("rolled_at", models.DateTimeField(null=True)),
                ("memory_tried_at", models.DateTimeField(null=True)),
                ("memory_stall_ms", models.FloatField(default=0)),
                ("snapshot_problem", models.TextField(null=True)),
                ("journal_cursor", models.CharField(max_length=64, null=True)),
                ("journal_at", models.DateTimeField(null=True)),
                ("history_version", models.PositiveBigIntegerField(default=0)),
                (
                    "created_by",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="sessions",
                        to="tenants.member",
                    ),
                ),
                (
                    "parent_session",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="forks",
                        to="sandboxes.session",
                    ),
                ),
                (
                    "tenant",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="sessions",
                        to="tenants.tenant",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Node",
            fields=[
                (
                    "id",
                    models.UUIDField(default=uuid.uuid4, editable=False, primary_key=True, serialize=False),
                ),
                ("name", models.CharField(max_length=100, unique=True)),
                ("token_digest", models.CharField(max_length=64, unique=True)),
                ("version", models.CharField(blank=True, max_length=64)),
                ("template_address", models.CharField(max_length=64, null=True)),
                ("backends", models.JSONField(default=list)),
                ("problems", models.JSONField(default=list)),
                ("registries", models.JSONField(default=list)),
                ("greeted_at", models.DateTimeField(null=True)),
            ],
        ),
        migrations.CreateModel(
            name="Meter",
            fields=[
                (
                    "session",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="+",
                        serialize=False,
                        to="sandboxes.session",
                    ),
                ),
                ("key_id", models.CharField(default="", max_length=36)),
                ("key_name", models.CharField(default="", max_length=100)),
                ("labels", models.JSONField(null=True)),
                ("counted_until", models.DateTimeField(null=True)),
            ],
        ),
        migrations.AddField(
            model_name="session",
            name="node",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.PROTECT, related_name="sessions", to="sandboxes.node"
            ),
        ),
        migrations.CreateModel(
            name="DoomedVault",
            fields=[
                ("session_id", models.UUIDField(primary_key=True, serialize=False)),
                ("epoch", models.PositiveBigIntegerField()),
                (
                    "node",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="doomed_vaults",
                        to="sandboxes.node",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Event",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("created", "Created"),
                            ("paused", "Paused"),
                            ("idle_pause", "Idle Pause"),
                            ("resumed", "Resumed"),
                            ("rewound", "Rewound"),
                            ("forked", "Forked"),
                            ("limit", "Limit"),
                            ("processes_lost", "Processes Lost"),
                            ("files_lost", "Files Lost"),
                            ("failed", "Failed"),
                            ("storage", "Storage"),
                        ],
                        max_length=16,
                    ),
                ),
                ("message", models.TextField()),
                ("limit", models.CharField(max_length=16, null=True)),
                ("snapshot", models.UUIDField(null=True)),
                ("details", models.JSONField(default=dict)),
                ("notice", models.CharField(max_length=128, null=True, unique=True)),
                (
                    "session",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="events",
                        to="sandboxes.session",
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(fields=["session", "-created_at"], name="sandboxes_e_session_13fcea_idx")
                ],
            },
        ),
        migrations.AddIndex(
            model_name="session",
            index=models.Index(fields=["tenant", "-created_at"], name="sandboxes_s_tenant__20e1dd_idx"),
        ),
        migrations.AddIndex(
            model_name="session",
            index=models.Index(fields=["node", "state"], name="sandboxes_s_node_id_90114b_idx"),
        ),
        migrations.AddIndex(
            model_name="session",
            index=models.Index(
                condition=models.Q(("throwaway", True)), fields=["created_at"], name="throwaway_sessions"
            ),
        ),
    ]
