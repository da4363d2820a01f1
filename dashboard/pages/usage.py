from collections.abc import Callable
from datetime import UTC, date, datetime, time, timedelta
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.template.defaultfilters import filesizeformat
from django.utils import timezone

from dashboard import allowances
from dashboard.api.quota_serializers import BudgetWishSerializer
from dashboard.metered import USUAL_DAYS, Report, Row
from dashboard.pages import plots
from tenants import budgets
from tenants.access import PageRequest
from tenants.api.serializers import validated
from tenants.errors import Invalid
from tenants.models import Prices, Tenant
from tenants.pages.replies import done, from_htmx, page
from tenants.rights import Right
from tenants.usage import GIB

RANGES = (7, USUAL_DAYS, 90, 365)
SHOWN_GROUPS = 20
_DAY = 86400

PRICE_WORDS = {
    "sandbox_hour": "Hour of a sandbox",
    "cpu_hour": "Hour of a CPU",
    "memory_gib_hour": "Hour of a GiB of memory",
    "storage_gib_day": "Day of a GiB stored",
    "egress_gib": "GiB of egress",
}


def credits(value: float) -> str:
    if 0 < value < 0.001:
        return "< 0.001"
    return exactly(round(value, 3 if value < 100 else 0), ",")


def exactly(value: float, grouping: str = "") -> str:
    """Without an exponent or trailing zeros."""
    return f"{value:{grouping}.9f}".rstrip("0").rstrip(".")


def _duration(seconds: float) -> str:
    size, unit = (3600, "h") if seconds >= 3600 else (60, "min") if seconds >= 60 else (1, "s")
    return f"{plots.number(seconds / size)} {unit}"


def _size(count: float) -> str:
    return str(filesizeformat(count))


def _stored(gib_days: float) -> str:
    return f"{_size(gib_days * GIB)}-days" if gib_days * GIB >= 1024 else "< 1 KB-day" if gib_days else "0"


_COLUMNS: dict[str, tuple[str, Callable[[float], str]]] = {
    "sandbox_seconds": ("Sandbox time", _duration),
    "storage_gib_days": ("Storage", _stored),
    "egress_bytes": ("Egress", _size),
    "credits": ("Credits", credits),
}


def first_day(request: HttpRequest) -> date:
    days = request.GET.get("days") or str(USUAL_DAYS)
    if days not in map(str, RANGES):
        raise Invalid(f"days: Choose from {', '.join(map(str, RANGES))}.", field="days")
    return timezone.now().date() - timedelta(days=int(days) - 1)


def figures(tenant: Tenant, report: Report) -> dict[str, Any]:
    """What the tenant's page and the operator's share."""
    days, total = report.by_day(), report.total()
    start = int(datetime.combine(report.since, time(), UTC).timestamp())
    steps = range(start, start + len(days) * _DAY, _DAY)
    drawn = [
        plots.amounts(title, words(total[name]), steps, [day[name] for day in days], words)
        for name, (title, words) in _COLUMNS.items()
    ]
    gauges = allowances.gauges(tenant).values()
    return {"gauges": gauges, "plots": drawn, "report": report, "days": len(days), "ranges": RANGES}


def price_list() -> list[tuple[str, str, str]]:
    prices = Prices.current()
    return [(name, words, exactly(getattr(prices, name))) for name, words in PRICE_WORDS.items()]


def _table(rows: list[Row]) -> dict[str, Any]:
    shown = [
        row | {name: words(row[name]) for name, (_, words) in _COLUMNS.items()} for row in rows[:SHOWN_GROUPS]
    ]
    return {"rows": shown, "more": len(rows) - len(shown)}


@page("GET")
def usage(request: PageRequest) -> HttpResponse:
    member = request.member
    member.require(Right.SEE)
    report, balance = Report.of(member.tenant_id, first_day(request)), allowances.balance(member.tenant)
    context = figures(member.tenant, report) | {
        "balance": balance,
        "spent": balance and credits(balance.spent),
        "allowed": balance and exactly(balance.credits, ","),
        "prices": [each for each in price_list() if float(each[2])],
        "by_key": _table(report.by_key()),
        "by_label": _table(report.by_label()),
        "cannot_manage": "" if member.may(Right.MANAGE) else "Only an owner or an admin can set the budget.",
    }
    return render(request, "usage/live.html" if from_htmx(request) else "usage/usage.html", context)


@page("GET", "POST")
def budget(request: PageRequest) -> HttpResponse:
    request.member.require(Right.MANAGE)
    if request.method == "GET":
        balance = allowances.balance(request.member.tenant)
        context = {"balance": balance, "amount": exactly(balance.credits) if balance else ""}
        return render(request, "usage/budget.html", context)
    if not (amount := request.POST.get("credits", "").strip()):
        budgets.remove_budget(request.member)
        return done("There is no budget now.")
    wish = validated(BudgetWishSerializer, {"credits": amount, "period": request.POST.get("period", "month")})
    budgets.set_budget(request.member, **wish)
    return done("Budget saved.")
