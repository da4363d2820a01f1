"""Reading the usage records: by day, key or label, and as a spreadsheet."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any
from uuid import UUID

from django.db.models import QuerySet, Sum
from django.utils import timezone

from tenants.errors import Invalid
from tenants.models import UsageRecord
from tenants.spreadsheets import csv_lines
from tenants.usage import AMOUNTS

FIGURES = (*AMOUNTS, "credits")
GROUPINGS = ("day", "key", "label")
USUAL_DAYS = 30
MAX_DAYS = 1000
MAX_GROUPS = 1000

Row = dict[str, Any]

_SUMS = {f"sum_{name}": Sum(name) for name in FIGURES}


@dataclass(frozen=True)
class Report:
    tenant_id: UUID
    since: date
    until: date

    @classmethod
    def of(cls, tenant_id: UUID, since: date | None = None, until: date | None = None) -> "Report":
        """Both days count. They are days in UTC."""
        until = until or max(timezone.now().date(), since or date.min)
        since = since or date.fromordinal(max(1, until.toordinal() - USUAL_DAYS + 1))
        if not 0 <= (until - since).days < MAX_DAYS:
            raise Invalid(f"from: Give a day up to `to`, for at most {MAX_DAYS:,} days.", field="from")
        return cls(tenant_id, since, until)

    @property
    def _records(self) -> QuerySet[UsageRecord]:
        return UsageRecord.objects.filter(tenant_id=self.tenant_id, day__range=(self.since, self.until))

    def _summed(self, *fields: str) -> Any:
        return self._records.values(*fields).annotate(**_SUMS).order_by()

    def total(self) -> Row:
        return _figures(self._records.aggregate(**_SUMS))

    def by_day(self) -> list[Row]:
        """Every day, oldest first."""
        found = {row["day"]: row for row in self._summed("day")}
        days = (self.since + timedelta(days=number) for number in range((self.until - self.since).days + 1))
        return [{"day": day, **_figures(found.get(day, {}))} for day in days]

    def by_key(self) -> list[Row]:
        return _dearest_first(
            [
                {"key": row["key_id"] or None, "key_name": row["key_name"] or None, **_figures(row)}
                for row in self._summed("key_id", "key_name")
            ]
        )

    def by_label(self, name: str = "") -> list[Row]:
        """With a name, its values add up to the total. Without, a session counts under each of its labels."""
        groups: defaultdict[tuple[str | None, str | None], Row] = defaultdict(lambda: dict.fromkeys(_SUMS, 0))
        for row in self._summed("labels").iterator():
            pairs = [(name, row["labels"].get(name))] if name else list(row["labels"].items())
            for pair in pairs or [(None, None)]:
                for figure in _SUMS:
                    groups[pair][figure] += row[figure]
        return _dearest_first(
            [{"label": label, "value": value, **_figures(sums)} for (label, value), sums in groups.items()]
        )

    def spreadsheet(self) -> Iterator[bytes]:
        """A line for each day, key and set of labels, so its columns add up to the totals."""
        return csv_lines(["day", "key", "key_name", "labels", *FIGURES], self._lines())

    def _lines(self) -> Iterator[list[object]]:
        # A day at a time, so that a slow reader holds no query open.
        for day in list(self._records.order_by("day").values_list("day", flat=True).distinct()):
            for record in list(self._records.filter(day=day).order_by("pk")):
                labels = ",".join(f"{name}={value}" for name, value in sorted(record.labels.items()))
                figures = [round(getattr(record, name), 9) for name in FIGURES]
                yield [day.isoformat(), record.key_id, record.key_name, labels, *figures]


def _figures(sums: Row) -> Row:
    return {name: round(sums.get(f"sum_{name}") or 0, 9) for name in FIGURES}


def _dearest_first(rows: list[Row]) -> list[Row]:
    return sorted(rows, key=lambda row: (row["credits"], row["sandbox_seconds"]), reverse=True)
