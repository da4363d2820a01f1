import uuid

import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="User",
            fields=[
                ("password", models.CharField(max_length=128, verbose_name="password")),
                ("last_login", models.DateTimeField(blank=True, null=True, verbose_name="last login")),
                (
                    "id",
                    models.UUIDField(default=uuid.uuid4, editable=False, primary_key=True, serialize=False),
                ),
                ("email", models.EmailField(blank=True, db_index=True, max_length=254, null=True)),
                ("is_active", models.BooleanField(default=True)),
                ("is_operator", models.BooleanField(default=False)),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                ("sign_outs", models.PositiveIntegerField(default=0)),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="Tenant",
            fields=[
                (
                    "id",
                    models.UUIDField(default=uuid.uuid4, editable=False, primary_key=True, serialize=False),
                ),
                ("name", models.CharField(max_length=100)),
                ("wrapped_data_key", models.BinaryField()),
                ("wrapped_credentials_key", models.BinaryField()),
                ("has_own_key", models.BooleanField(default=False)),
                ("key_wrapped_at", models.DateTimeField(null=True)),
                ("key_revoked_at", models.DateTimeField(null=True)),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                ("deleted_at", models.DateTimeField(null=True)),
                ("session_defaults", models.JSONField(default=dict)),
                ("retention_days", models.PositiveIntegerField(default=7)),
                ("record_terminals", models.BooleanField(default=True)),
                ("recording_since", models.DateTimeField(null=True)),
                ("storage_quota_mb", models.PositiveBigIntegerField(null=True)),
                ("stored_bytes", models.PositiveBigIntegerField(default=0)),
                ("storage_warning", models.TextField(null=True)),
                ("thinned_at", models.DateTimeField(null=True)),
            ],
        ),
        migrations.CreateModel(
            name="InstallationKey",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("wrapped", models.BinaryField()),
            ],
        ),
        migrations.CreateModel(
            name="Prices",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("sandbox_hour", models.FloatField(default=1)),
                ("cpu_hour", models.FloatField(default=0)),
                ("memory_gib_hour", models.FloatField(default=0)),
                ("storage_gib_day", models.FloatField(default=0.01)),
                ("egress_gib", models.FloatField(default=0.1)),
            ],
        ),
        migrations.CreateModel(
            name="SignInAttempt",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("kind", models.CharField(max_length=16)),
                ("subject_digest", models.CharField(db_index=True, max_length=64)),
                ("address", models.CharField(db_index=True, max_length=64)),
                ("at", models.DateTimeField(auto_now_add=True, db_index=True)),
            ],
        ),
        migrations.CreateModel(
            name="PasswordLink",
            fields=[
                (
                    "user",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        serialize=False,
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                ("digest", models.CharField(max_length=64, unique=True)),
                ("expires_at", models.DateTimeField()),
            ],
        ),
        migrations.CreateModel(
            name="ApiKey",
            fields=[
                (
                    "id",
                    models.UUIDField(default=uuid.uuid4, editable=False, primary_key=True, serialize=False),
                ),
                ("name", models.CharField(max_length=100)),
                ("prefix", models.CharField(max_length=16)),
                ("digest", models.CharField(max_length=64, unique=True)),
                ("scopes", models.JSONField(default=list)),
                ("session_id", models.UUIDField(db_index=True, null=True)),
                ("generation", models.PositiveSmallIntegerField(default=1)),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                ("expires_at", models.DateTimeField(null=True)),
                ("last_used_at", models.DateTimeField(null=True)),
                ("revoked_at", models.DateTimeField(null=True)),
                (
                    "parent",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="children",
                        to="tenants.apikey",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Budget",
            fields=[
                (
                    "tenant",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="budget",
                        serialize=False,
                        to="tenants.tenant",
                    ),
                ),
                ("credits", models.FloatField()),
                ("period", models.CharField(choices=[("month", "Month"), ("once", "Once")], max_length=8)),
                ("set_on", models.DateField()),
                (
                    "state",
                    models.CharField(
                        choices=[("ok", "Ok"), ("near", "Near"), ("spent", "Spent")],
                        default="ok",
                        max_length=8,
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="OwnKey",
            fields=[
                (
                    "tenant",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="own_key",
                        serialize=False,
                        to="tenants.tenant",
                    ),
                ),
                ("provider", models.CharField(max_length=16)),
                ("place", models.JSONField()),
                ("sealed_credentials", models.BinaryField()),
                ("ciphertext", models.TextField()),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("available", "Available"),
                            ("unreachable", "Unreachable"),
                            ("revoked", "Revoked"),
                        ],
                        default="available",
                        max_length=16,
                    ),
                ),
                ("problem", models.TextField(blank=True)),
            ],
        ),
        migrations.CreateModel(
            name="Quotas",
            fields=[
                (
                    "tenant",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="quotas",
                        serialize=False,
                        to="tenants.tenant",
                    ),
                ),
                ("sessions", models.PositiveBigIntegerField(null=True)),
                ("memory_mb", models.PositiveBigIntegerField(null=True)),
                ("cpus", models.FloatField(null=True)),
                ("requests_per_minute", models.PositiveBigIntegerField(null=True)),
            ],
            options={
                "verbose_name": "quotas",
            },
        ),
        migrations.CreateModel(
            name="SignInRules",
            fields=[
                (
                    "tenant",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="sign_in_rules",
                        serialize=False,
                        to="tenants.tenant",
                    ),
                ),
                ("require_mfa", models.BooleanField(default=False)),
                ("require_sso", models.BooleanField(default=False)),
            ],
        ),
        migrations.CreateModel(
            name="StorageMeter",
            fields=[
                (
                    "tenant",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="+",
                        serialize=False,
                        to="tenants.tenant",
                    ),
                ),
                ("counted_until", models.DateTimeField(null=True)),
                ("leaving_bytes", models.PositiveBigIntegerField(default=0)),
            ],
        ),
        migrations.CreateModel(
            name="Member",
            fields=[
                (
                    "id",
                    models.UUIDField(default=uuid.uuid4, editable=False, primary_key=True, serialize=False),
                ),
                (
                    "role",
                    models.CharField(
                        choices=[
                            ("owner", "Owner"),
                            ("admin", "Admin"),
                            ("member", "Member"),
                            ("viewer", "Viewer"),
                        ],
                        max_length=16,
                    ),
                ),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                (
                    "tenant",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="members",
                        to="tenants.tenant",
                    ),
                ),
                (
                    "user",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="memberships",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Invitation",
            fields=[
                (
                    "id",
                    models.UUIDField(default=uuid.uuid4, editable=False, primary_key=True, serialize=False),
                ),
                ("email", models.EmailField(max_length=254)),
                (
                    "role",
                    models.CharField(
                        choices=[
                            ("owner", "Owner"),
                            ("admin", "Admin"),
                            ("member", "Member"),
                            ("viewer", "Viewer"),
                        ],
                        max_length=16,
                    ),
                ),
                ("digest", models.CharField(max_length=64, unique=True)),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                ("expires_at", models.DateTimeField()),
                (
                    "key",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="invitations",
                        to="tenants.apikey",
                    ),
                ),
                (
                    "tenant",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="invitations",
                        to="tenants.tenant",
                    ),
                ),
                (
                    "invited_by",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="invitations",
                        to="tenants.member",
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="apikey",
            name="member",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="api_keys", to="tenants.member"
            ),
        ),
        migrations.CreateModel(
            name="SsoProvider",
            fields=[
                (
                    "id",
                    models.UUIDField(default=uuid.uuid4, editable=False, primary_key=True, serialize=False),
                ),
                ("issuer", models.TextField()),
                ("client_id", models.TextField()),
                ("sealed_secret", models.TextField()),
                ("endpoints", models.JSONField()),
                (
                    "tenant",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="sso_provider",
                        to="tenants.tenant",
                    ),
                ),
            ],
            options={
                "verbose_name": "sso provider",
            },
        ),
        migrations.CreateModel(
            name="SsoIdentity",
            fields=[
                (
                    "id",
                    models.UUIDField(default=uuid.uuid4, editable=False, primary_key=True, serialize=False),
                ),
                ("subject", models.CharField(max_length=255)),
                (
                    "member",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="sso_identity",
                        to="tenants.member",
                    ),
                ),
                (
                    "provider",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="identities",
                        to="tenants.ssoprovider",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="UsageRecord",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("day", models.DateField()),
                ("key_id", models.CharField(max_length=36)),
                ("key_name", models.CharField(max_length=100)),
                ("labels", models.JSONField()),
                ("labels_digest", models.CharField(max_length=64)),
                ("sandbox_seconds", models.FloatField(default=0)),
                ("cpu_seconds", models.FloatField(default=0)),
                ("memory_gib_seconds", models.FloatField(default=0)),
                ("storage_gib_days", models.FloatField(default=0)),
                ("egress_bytes", models.PositiveBigIntegerField(default=0)),
                ("credits", models.FloatField(default=0)),
                (
                    "tenant",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="tenants.tenant"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="AuditEntry",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("number", models.PositiveBigIntegerField()),
                ("at", models.DateTimeField()),
                ("actor_kind", models.CharField(max_length=16)),
                ("actor_id", models.CharField(max_length=64)),
                ("actor_name", models.CharField(max_length=254)),
                ("key_id", models.CharField(max_length=64)),
                ("address", models.CharField(max_length=64)),
                ("action", models.CharField(max_length=64)),
                ("target_kind", models.CharField(max_length=64)),
                ("target_id", models.CharField(max_length=64)),
                ("target_name", models.CharField(max_length=254)),
                ("details", models.TextField()),
                ("previous", models.CharField(max_length=64)),
                ("digest", models.CharField(max_length=64)),
                (
                    "tenant",
                    models.ForeignKey(
                        db_constraint=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="tenants.tenant",
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(fields=["tenant", "at"], name="tenants_aud_tenant__47fa13_idx"),
                    models.Index(
                        fields=["tenant", "action", "number"], name="tenants_aud_tenant__c2b534_idx"
                    ),
                    models.Index(
                        fields=["tenant", "target_id", "number"], name="tenants_aud_tenant__870a30_idx"
                    ),
                    models.Index(
                        fields=["tenant", "actor_id", "number"], name="tenants_aud_tenant__0b47f9_idx"
                    ),
                ],
                "constraints": [
                    models.UniqueConstraint(fields=("tenant", "number"), name="one_entry_per_number")
                ],
            },
        ),
        migrations.AddConstraint(
            model_name="member",
            constraint=models.UniqueConstraint(fields=("tenant", "user"), name="one_membership_per_tenant"),
        ),
        migrations.AddConstraint(
            model_name="invitation",
            constraint=models.UniqueConstraint(fields=("tenant", "email"), name="one_invitation_per_email"),
        ),
        migrations.AddConstraint(
            model_name="ssoidentity",
            constraint=models.UniqueConstraint(fields=("provider", "subject"), name="one_member_per_subject"),
        ),
        migrations.AddConstraint(
            model_name="usagerecord",
            constraint=models.UniqueConstraint(
                fields=("tenant", "day", "key_id", "labels_digest"), name="one_record_per_day_and_account"
            ),
        ),
    ]
