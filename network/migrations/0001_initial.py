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
            name="NetworkSettings",
            fields=[
                (
                    "tenant",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="network",
                        serialize=False,
                        to="tenants.tenant",
                    ),
                ),
                ("registries", models.BooleanField(default=False)),
                ("public_internet", models.BooleanField(default=False)),
                ("admins_only", models.BooleanField(default=False)),
                ("ca_certificate", models.TextField(default="")),
                ("sealed_ca_key", models.BinaryField(default=b"")),
            ],
        ),
        migrations.CreateModel(
            name="Traffic",
            fields=[
                (
                    "session",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="traffic",
                        serialize=False,
                        to="sandboxes.session",
                    ),
                ),
                ("bytes", models.PositiveBigIntegerField(default=0)),
                ("unlisted", models.PositiveBigIntegerField(default=0)),
            ],
        ),
        migrations.CreateModel(
            name="AccessRequest",
            fields=[
                (
                    "id",
                    models.UUIDField(default=uuid.uuid4, editable=False, primary_key=True, serialize=False),
                ),
                ("host", models.CharField(max_length=263, null=True)),
                ("credential", models.CharField(max_length=100, null=True)),
                ("reason", models.CharField(blank=True, max_length=500)),
                (
                    "state",
                    models.CharField(
                        choices=[("pending", "Pending"), ("approved", "Approved"), ("refused", "Refused")],
                        default="pending",
                        max_length=8,
                    ),
                ),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("decided_at", models.DateTimeField(null=True)),
                (
                    "decided_by",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="tenants.member",
                    ),
                ),
                (
                    "session",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="access_requests",
                        to="sandboxes.session",
                    ),
                ),
            ],
            options={
                "indexes": [models.Index(fields=["state", "session"], name="network_acc_state_2dbae0_idx")],
            },
        ),
        migrations.CreateModel(
            name="LogEntry",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("created_at", models.DateTimeField()),
                ("second", models.BigIntegerField()),
                ("last_at", models.DateTimeField()),
                ("count", models.PositiveBigIntegerField(default=1)),
                ("open_as", models.CharField(max_length=64, null=True)),
                ("protocol", models.CharField(max_length=16)),
                ("host", models.CharField(max_length=255)),
                ("port", models.PositiveIntegerField(null=True)),
                ("method", models.CharField(max_length=32, null=True)),
                ("path", models.CharField(max_length=500, null=True)),
                (
                    "outcome",
                    models.CharField(
                        choices=[("allowed", "Allowed"), ("refused", "Refused"), ("failed", "Failed")],
                        max_length=8,
                    ),
                ),
                ("reason", models.CharField(max_length=32, null=True)),
                ("message", models.TextField(null=True)),
                ("status", models.PositiveSmallIntegerField(null=True)),
                ("credential", models.UUIDField(null=True)),
                ("sent", models.PositiveBigIntegerField(default=0)),
                ("received", models.PositiveBigIntegerField(default=0)),
                ("ms", models.PositiveBigIntegerField(null=True)),
                (
                    "session",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="network_log",
                        to="sandboxes.session",
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(fields=["session", "created_at"], name="network_log_session_0b514a_idx"),
                    models.Index(fields=["session", "outcome", "id"], name="network_log_session_ef5bea_idx"),
                    models.Index(
                        condition=models.Q(("open_as", None), _negated=True),
                        fields=["session", "open_as"],
                        name="open_exchanges",
                    ),
                ],
            },
        ),
        migrations.CreateModel(
            name="NetworkRule",
            fields=[
                (
                    "id",
                    models.UUIDField(default=uuid.uuid4, editable=False, primary_key=True, serialize=False),
                ),
                ("host", models.CharField(max_length=255)),
                ("port", models.PositiveIntegerField(null=True)),
                ("methods", models.JSONField(default=list)),
                ("paths", models.JSONField(default=list)),
                (
                    "protocol",
                    models.CharField(
                        choices=[("auto", "Auto"), ("web", "Web"), ("tcp", "Tcp")],
                        default="auto",
                        max_length=8,
                    ),
                ),
                ("note", models.CharField(blank=True, max_length=200)),
                ("by_admin", models.BooleanField()),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "created_by",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="tenants.member",
                    ),
                ),
                (
                    "lent_from",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="loans",
                        to="network.networkrule",
                    ),
                ),
                (
                    "session",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="network_rules",
                        to="sandboxes.session",
                    ),
                ),
                (
                    "tenant",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="network_rules",
                        to="tenants.tenant",
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(fields=["tenant", "session"], name="network_net_tenant__911eda_idx")
                ],
            },
        ),
    ]
