"""What a tenant may use, what it has used, and what that costs."""

from django.db import models

from tenants.models.tenants import MAX_NAME_LENGTH, Tenant
from tenants.prepared import prepared


class Quotas(models.Model):
    """The operator's to set. Null takes the server's default, and 0 is no quota."""

    tenant = models.OneToOneField(Tenant, on_delete=models.CASCADE, primary_key=True, related_name="quotas")
    sessions = models.PositiveBigIntegerField(null=True)
    memory_mb = models.PositiveBigIntegerField(null=True)
    cpus = models.FloatField(null=True)
    requests_per_minute = models.PositiveBigIntegerField(null=True)

    class Meta:
        verbose_name = "quotas"


class Prices(models.Model):
    """In credits, for the whole installation. There is one row at most."""

    sandbox_hour = models.FloatField(default=1)
    cpu_hour = models.FloatField(default=0)
    memory_gib_hour = models.FloatField(default=0)
    storage_gib_day = models.FloatField(default=0.01)
    egress_gib = models.FloatField(default=0.1)

    @classmethod
    def current(cls) -> "Prices":
        return _prices.first() or cls(pk=1)


@prepared
def _prices() -> models.QuerySet[Prices]:
    return Prices.objects.filter(pk=1)


class BudgetPeriod(models.TextChoices):
    MONTH = "month"  # It starts afresh with each calendar month, in UTC.
    ONCE = "once"  # It counts from the day that it was first set.


class BudgetState(models.TextChoices):
    OK = "ok"
    NEAR = "near"
    SPENT = "spent"


class Budget(models.Model):
    tenant = models.OneToOneField(Tenant, on_delete=models.CASCADE, primary_key=True, related_name="budget")
    credits = models.FloatField()
    period = models.CharField(max_length=8, choices=BudgetPeriod.choices)
    set_on = models.DateField()
    # As of the last review. A refusal goes by the records themselves.
    state = models.CharField(max_length=8, choices=BudgetState.choices, default=BudgetState.OK)

    def __str__(self) -> str:
        return "Credit budget"


class UsageRecord(models.Model):
    """One day of the sessions that share a key and their labels. It outlives both sessions and key."""

    tenant = models.ForeignKey(Tenant, on_delete=models.CASCADE, related_name="+")
    day = models.DateField()
    key_id = models.CharField(max_length=36)  # Empty for sessions that were made in the browser.
    key_name = models.CharField(max_length=MAX_NAME_LENGTH)
    labels = models.JSONField()
    labels_digest = models.CharField(max_length=64)

    sandbox_seconds = models.FloatField(default=0)
    cpu_seconds = models.FloatField(default=0)
    memory_gib_seconds = models.FloatField(default=0)
    storage_gib_days = models.FloatField(default=0)
    egress_bytes = models.PositiveBigIntegerField(default=0)
    credits = models.FloatField(default=0)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["tenant", "day", "key_id", "labels_digest"], name="one_record_per_day_and_account"
            )
        ]


class StorageMeter(models.Model):
    tenant = models.OneToOneField(Tenant, on_delete=models.CASCADE, primary_key=True, related_name="+")
    counted_until = models.DateTimeField(null=True)
    # Deleted, and only waiting out the store's grace period. It is neither charged nor held against a quota.
    leaving_bytes = models.PositiveBigIntegerField(default=0)
