import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("sandboxes", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="NodeReading",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("at", models.BigIntegerField()),
                ("cpus", models.FloatField()),
                ("load", models.FloatField()),
                ("memory_total_mb", models.FloatField()),
                ("memory_available_mb", models.FloatField()),
                ("disk_total_mb", models.FloatField()),
                ("disk_free_mb", models.FloatField()),
                ("running", models.JSONField(default=dict)),
                (
                    "node",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="readings",
                        to="sandboxes.node",
                    ),
                ),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("node", "at"), name="one_reading_at_a_time")],
            },
        ),
    ]
