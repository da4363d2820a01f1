from django.db import models

from sandboxes.models import Node


class NodeReading(models.Model):
    """What a node reported of its machine. There is none for a time at which it was away."""

    node = models.ForeignKey(Node, on_delete=models.CASCADE, related_name="readings", db_index=False)
    at = models.BigIntegerField()  # Unix seconds, a multiple of `health.READING_SECONDS`.
    cpus = models.FloatField()
    load = models.FloatField()
    memory_total_mb = models.FloatField()
    memory_available_mb = models.FloatField()
    disk_total_mb = models.FloatField()
    disk_free_mb = models.FloatField()
    # How many sessions ran on it, by tenant id. A tenant is shown only its own figure.
    running = models.JSONField(default=dict)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["node", "at"], name="one_reading_at_a_time")]

    def __str__(self) -> str:
        return f"{self.node_id} at {self.at}"
