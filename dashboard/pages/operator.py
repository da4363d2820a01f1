from uuid import UUID

from django.http import HttpResponse
from django.shortcuts import render

from dashboard import allowances
from dashboard.api.operator import usage_for_operator
from dashboard.api.quota_serializers import PricesSerializer, QuotaChangesSerializer, TenantSearchQuery
from dashboard.pages.usage import PRICE_WORDS, figures, first_day, price_list
from tenants.access import PageRequest
from tenants.actions import operating
from tenants.actions.passwords import LINK_LIFETIME
from tenants.api.serializers import validated
from tenants.pages.replies import done, from_htmx, newest_first, page
from tenants.quotas import KINDS


@page("GET")
def tenant_list(request: PageRequest) -> HttpResponse:
    operating.enter_as_operator(request.member)
    words = request.GET.get("q", "").strip()
    validated(TenantSearchQuery, {"q": words} if words else {})
    tenants = newest_first(request, operating.all_tenants(words))
    context = {
        "tenants": tenants,
        "rows": [(tenant, allowances.gauges(tenant)) for tenant in tenants.items],
        "words": words,
        "prices": price_list(),
    }
    return render(request, "operator/list_live.html" if from_htmx(request) else "operator/list.html", context)


@page("GET", "POST")
def create(request: PageRequest) -> HttpResponse:
    operating.enter_as_operator(request.member)
    if request.method == "GET":
        return render(request, "operator/create.html")
    tenant, link = operating.open_tenant(request.POST.get("name", ""))
    context = {"tenant": tenant, "link": link, "hours": int(LINK_LIFETIME.total_seconds() / 3600)}
    response = render(request, "operator/created.html", context)
    response["HX-Trigger"] = "slow-tick"
    return response


@page("GET")
def tenant(request: PageRequest, id: UUID) -> HttpResponse:
    operating.enter_as_operator(request.member)
    found = operating.find_tenant(id)
    context = figures(found, usage_for_operator(found, since=first_day(request))) | {"tenant": found}
    return render(
        request, "operator/tenant_live.html" if from_htmx(request) else "operator/tenant.html", context
    )


@page("GET", "POST")
def quotas(request: PageRequest, id: UUID) -> HttpResponse:
    operating.enter_as_operator(request.member)
    found = operating.find_tenant(id)
    if request.method == "GET":
        return render(
            request, "operator/quotas.html", {"tenant": found, "gauges": allowances.gauges(found).values()}
        )
    given = {
        kind.name: request.POST[kind.name].strip() or None for kind in KINDS if kind.name in request.POST
    }
    operating.set_quotas(found.pk, **validated(QuotaChangesSerializer, given))
    return done("Quotas saved.")


@page("GET", "POST")
def prices(request: PageRequest) -> HttpResponse:
    operating.enter_as_operator(request.member)
    if request.method == "GET":
        return render(request, "operator/prices.html", {"prices": price_list()})
    operating.set_prices(
        **validated(PricesSerializer, {name: request.POST.get(name) for name in PRICE_WORDS})
    )
    return done("Prices saved.")
