from django.http import HttpResponse
from django.shortcuts import render
from django.template.defaultfilters import filesizeformat
from django.urls import reverse

from dashboard.pages import plots
from sandboxes.access import visible_sessions
from sandboxes.actions.defaults import set_defaults
from sandboxes.api.serializers import SessionDefaultsSerializer
from sandboxes.fleet import offers
from sandboxes.pages.forms import limit_fields
from sandboxes.pages.sessions import limit_inputs
from snapshots.actions.usage import usage
from tenants.access import PageRequest
from tenants.actions.deletion import delete_tenant
from tenants.actions.tenants import update_tenant
from tenants.api.serializers import validated
from tenants.api.tenant import TenantChangesSerializer
from tenants.isolation import MEANINGS, Level, below, meets
from tenants.models import MAX_RETENTION_DAYS, Member
from tenants.pages.replies import done, from_htmx, go_to, page
from tenants.rights import Right

_DAY = 86400


@page("GET", "POST")
def settings(request: PageRequest) -> HttpResponse:
    member = request.member
    if request.method == "POST":
        return _save(request)
    context = {
        "tenant": member.tenant,
        "longest_retention": MAX_RETENTION_DAYS,
        "cannot_manage": "" if member.may(Right.MANAGE) else "Only an owner or an admin can change these.",
        "cannot_delete": "" if member.may(Right.OWN) else "Only an owner can delete the tenant.",
        "must_move": _count_below(member, member.tenant.minimum_isolation),
        "plot": _storage_plot(member),
        **limit_inputs(member),
    }
    template = "dashboard/storage.html" if from_htmx(request) else "dashboard/settings.html"
    return render(request, template, context)


def _save(request: PageRequest) -> HttpResponse:
    request.member.require(Right.MANAGE)
    form, tenant = request.POST, request.member.tenant
    given = {name: form.get(name, "") for name in ("name", "retention_days")}
    changes = validated(TenantChangesSerializer, given | {"record_terminals": "record_terminals" in form})
    if changes["retention_days"] < tenant.retention_days and "confirmed" not in form:
        return render(request, "dashboard/retention.html", {"tenant": tenant, "changes": changes})
    update_tenant(request.member, **changes)
    return done("Settings saved.")


@page("GET", "POST")
def session_defaults(request: PageRequest) -> HttpResponse:
    request.member.require(Right.MANAGE)
    if request.method == "GET":
        return render(request, "dashboard/session_defaults.html", limit_inputs(request.member))
    set_defaults(request.member, **validated(SessionDefaultsSerializer, limit_fields(request.POST)))
    return go_to(reverse("dashboard:settings"), "Defaults saved.")


@page("GET", "POST")
def isolation(request: PageRequest) -> HttpResponse:
    member = request.member
    member.require(Right.MANAGE)
    if request.method == "POST":
        given = {"minimum_isolation": request.POST.get("minimum_isolation", "")}
        update_tenant(member, **validated(TenantChangesSerializer, given))
        return go_to(reverse("dashboard:settings"), "Minimum isolation saved.")
    offered = offers.offered_to(member.tenant)
    levels = [
        {
            "value": level.value,
            "label": level.label,
            "meaning": MEANINGS[level],
            "backends": sorted({each.name for each in offered if meets(each.level, level)}),
            "below": _count_below(member, level),
        }
        for level in Level
    ]
    return render(request, "dashboard/isolation.html", {"tenant": member.tenant, "levels": levels})


def _count_below(member: Member, minimum: str) -> int:
    return visible_sessions(member).filter(level__in=below(minimum)).count()


@page("GET", "POST")
def delete(request: PageRequest) -> HttpResponse:
    request.member.require(Right.OWN)
    if request.method == "GET":
        return render(
            request, "dashboard/delete_tenant.html", {"sessions": visible_sessions(request.member).count()}
        )
    delete_tenant(request.member, request.POST.get("confirm", ""))
    return go_to(reverse("dashboard:overview"), "The tenant was deleted.")


def _storage_plot(member: Member) -> plots.Plot:
    days = usage(member, by="day")
    first = int(days[0]["at"].timestamp())
    steps = range(first, first + len(days) * _DAY, _DAY)
    stored = [day["stored_bytes"] for day in days]
    most = max(each or 0 for each in stored)
    headline = f"At most {filesizeformat(most)}"
    return plots.level(f"The last {len(days)} days", headline, steps, stored, filesizeformat, top=most)
