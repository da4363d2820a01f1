from typing import Any

from rest_framework import serializers

from dashboard.metered import GROUPINGS, MAX_GROUPS, USUAL_DAYS
from sandboxes.api import fields
from tenants import quotas
from tenants.api.serializers import StrictSerializer
from tenants.budgets import MAX_CREDITS
from tenants.models import MAX_NAME_LENGTH, BudgetPeriod, BudgetState

Plain = serializers.Serializer[Any]

MAX_PRICE = 10**9


class Number(fields.Number):
    def to_representation(self, value: float) -> Any:
        return int(value) if value == int(value) else value


class GaugeSerializer(Plain):
    limit = Number(allow_null=True, help_text="Null is no quota.")
    used = Number()


class QuotasSerializer(Plain):
    sessions = GaugeSerializer(help_text="Sessions that are not paused.")
    memory_mb = GaugeSerializer(help_text="The memory limits of those, and of held sessions.")
    cpus = GaugeSerializer(help_text="The CPU limits of sessions that are not paused.")
    storage_mb = GaugeSerializer()
    requests_per_minute = GaugeSerializer(help_text="Calls by API key in the last 60 seconds.")


def _whole(kind: quotas.Kind) -> serializers.IntegerField:
    return serializers.IntegerField(required=False, allow_null=True, min_value=0, max_value=kind.most)


class QuotaChangesSerializer(StrictSerializer):
    """Null takes the server's default, and 0 is no quota."""

    sessions = _whole(quotas.SESSIONS)
    memory_mb = _whole(quotas.MEMORY)
    cpus = Number(required=False, allow_null=True, min_value=0, max_value=quotas.CPUS.most)
    storage_mb = _whole(quotas.STORAGE)
    requests_per_minute = _whole(quotas.REQUESTS)

    def validate_cpus(self, value: float | None) -> float | None:
        if value and value < 0.1:
            raise serializers.ValidationError("Give at least 0.1, or 0 for no quota.")
        return value


class BudgetWishSerializer(StrictSerializer):
    credits = Number(min_value=0, max_value=MAX_CREDITS, help_text="0 stops all work.")
    period = serializers.ChoiceField(BudgetPeriod.values, required=False, help_text="By default `month`.")


class BalanceSerializer(Plain):
    credits = Number()
    period = serializers.ChoiceField(BudgetPeriod.values)
    spent = Number()
    state = serializers.CharField(help_text=f"One of {', '.join(BudgetState.values)}.")
    counts_from = serializers.DateField()
    renews_on = serializers.DateField(allow_null=True)


def _price(what: str) -> Number:
    return Number(min_value=0, max_value=MAX_PRICE, help_text=f"Credits for {what}.")


class PricesSerializer(StrictSerializer):
    sandbox_hour = _price("an hour of a running session")
    cpu_hour = _price("each CPU of its limit, for an hour")
    memory_gib_hour = _price("each GiB of its memory limit, for an hour")
    storage_gib_day = _price("a GiB stored for a day")
    egress_gib = _price("a GiB through the gateway")


class BudgetSerializer(Plain):
    budget = BalanceSerializer(allow_null=True)
    prices = PricesSerializer()


class DaysQuery(StrictSerializer):
    def get_fields(self) -> dict[str, Any]:
        first = serializers.DateField(
            source="since", required=False, help_text=f"The first day, in UTC. By default {USUAL_DAYS} count."
        )
        last = serializers.DateField(source="until", required=False, help_text="The last. By default today.")
        return {"from": first, "to": last, **super().get_fields()}


class MeteredQuery(DaysQuery):
    by = serializers.ChoiceField(GROUPINGS, required=False, help_text="By default `day`.")
    label = serializers.CharField(  # type: ignore[assignment]
        required=False, max_length=1000, help_text="Group by the values of this one label."
    )

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        if "label" in attrs and attrs.setdefault("by", "label") != "label":
            raise serializers.ValidationError({"label": ["It goes only with by=label."]})
        return attrs


class FiguresSerializer(Plain):
    sandbox_seconds = Number()
    cpu_seconds = Number(help_text="Running time, times the CPU limit.")
    memory_gib_seconds = Number(help_text="Running time, times the memory limit.")
    storage_gib_days = Number()
    egress_bytes = serializers.IntegerField()
    credits = Number()


class MeteredRowSerializer(FiguresSerializer):
    day = serializers.DateField(required=False)
    key = serializers.UUIDField(required=False, allow_null=True, help_text="Null for the browser.")
    key_name = serializers.CharField(required=False, allow_null=True)
    label = serializers.CharField(required=False, allow_null=True)  # type: ignore[assignment]
    value = serializers.CharField(required=False, allow_null=True, help_text="Null for sessions without it.")


class MeteredSerializer(Plain):
    results = MeteredRowSerializer(many=True, help_text="Days come oldest first, and the rest dearest first.")
    truncated = serializers.BooleanField(help_text=f"There are over {MAX_GROUPS:,} groups. The CSV has all.")
    total = FiguresSerializer()


class NewTenantSerializer(StrictSerializer):
    name = serializers.CharField(max_length=MAX_NAME_LENGTH)
    quotas = QuotaChangesSerializer(required=False)


class OperatedTenantSerializer(Plain):
    id = serializers.UUIDField()
    name = serializers.CharField()
    created_at = serializers.DateTimeField()
    quotas = QuotasSerializer()
    own_quotas = QuotaChangesSerializer(help_text="As they were set for this tenant.")


class OpenedTenantSerializer(OperatedTenantSerializer):
    owner_link = serializers.URLField(help_text="Its owner sets a password there. Shown only in this reply.")


class TenantSearchQuery(StrictSerializer):
    q = serializers.CharField(required=False, max_length=MAX_NAME_LENGTH, help_text="Part of its name.")
