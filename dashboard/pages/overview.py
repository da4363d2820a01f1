from collections.abc import Callable

from django.http import HttpResponse, HttpResponseBase
from django.shortcuts import render
from django.template.defaultfilters import filesizeformat

from dashboard.activity import Step
from dashboard.health import NodeHealth, Reading, node_health
from dashboard.overview import MOST_LISTED, default_range, overview
from dashboard.pages import plots
from dashboard.pages.plots import Plot, number
from dashboard.pages.start import start
from dashboard.periods import RANGES, Period
from sandboxes.access import visible_sessions
from sandboxes.pages.sessions import creating
from tenants.access import PageRequest
from tenants.pages.replies import from_htmx, page


@page("GET")
def home(request: PageRequest) -> HttpResponseBase:
    """An overview of nothing would help nobody, so a tenant without sessions is shown how to start."""
    member = request.member
    if not (from_htmx(request) or "range" in request.GET or visible_sessions(member).exists()):
        return start(request)
    period = Period.last(request.GET.get("range") or default_range(member))
    return _overview(request, period.not_before(member.tenant.created_at))


def _overview(request: PageRequest, period: Period) -> HttpResponse:
    member = request.member
    found = overview(member, period)
    context = creating(member) | {
        "overview": found,
        "period": period,
        "ranges": list(RANGES),
        "tenant": member.tenant,
        "commands": sum(step.commands for step in found.activity),
        "failed": sum(step.failed for step in found.activity),
        "usage_plots": _usage_plots(found.activity, period, found.sessions["running"]),
        "newest": visible_sessions(member)[:MOST_LISTED],
        "nodes": [(node, _node_plots(node, period)) for node in node_health(member, period)],
    }
    template = "dashboard/overview_live.html" if from_htmx(request) else "dashboard/overview.html"
    return render(request, template, context)


def _duration(seconds: float) -> str:
    unit, size = ("hours", 3600) if seconds >= 7200 else ("minutes", 60) if seconds >= 120 else ("seconds", 1)
    return f"{number(round(seconds / size, 1))} {unit}"


def _cores(count: float) -> str:
    return "1 core" if number(count) == "1" else f"{number(count)} cores"


def _usage_plots(activity: list[Step], period: Period, running: int) -> list[Plot]:
    steps = period.steps
    commands, failed = [step.commands for step in activity], [step.failed for step in activity]
    snapshots = [step.snapshots for step in activity]
    cores = [step.cpu_seconds / period.seconds_in(at) for at, step in zip(steps, activity, strict=True)]
    spent = _duration(sum(step.cpu_seconds for step in activity))
    return [
        plots.level("Sessions running", f"{running:,} now", steps, [step.running for step in activity]),
        plots.counts("Commands", f"{sum(commands):,} run, {sum(failed):,} failed", steps, commands, failed),
        plots.level("CPU", f"{spent} used", steps, cores, _cores),
        plots.counts("Snapshots", f"{sum(snapshots):,} taken", steps, snapshots),
    ]


def _megabytes(value: float) -> str:
    return str(filesizeformat(value * 2**20))


def _node_plots(node: NodeHealth, period: Period) -> list[Plot]:
    readings = {int(reading.at.timestamp()): reading for reading in node.history}

    def plot(
        title: str, measure: Callable[[Reading], tuple[float, float]], words: plots.Words, unit: str = ""
    ) -> Plot:
        """`measure` gives what is used, and how much there is."""
        used = [measure(readings[at])[0] if at in readings else None for at in period.steps]
        top = max((measure(reading)[1] for reading in node.history), default=0)
        now = " of ".join(map(words, measure(node.health))) + unit if node.health else "No recent reading"
        return plots.level(title, now, period.steps, used, words, top=top)

    return [
        plot("Load", lambda each: (each.load, each.cpus), number, " CPUs"),
        plot(
            "Memory",
            lambda each: (each.memory_total_mb - each.memory_available_mb, each.memory_total_mb),
            _megabytes,
        ),
        plot("Disk", lambda each: (each.disk_total_mb - each.disk_free_mb, each.disk_total_mb), _megabytes),
    ]
