"""The operator's routes. They tell of a tenant's figures, and never of its sessions, keys or labels."""

from typing import Any, cast
from uuid import UUID

from drf_spectacular.utils import extend_schema
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from dashboard import allowances
from dashboard.api.quota_serializers import (
    DaysQuery,
    MeteredSerializer,
    NewTenantSerializer,
    OpenedTenantSerializer,
    OperatedTenantSerializer,
    PricesSerializer,
    QuotaChangesSerializer,
    TenantSearchQuery,
)
from dashboard.api.quotas import metered_reply
from dashboard.metered import Report
from tenants import audit
from tenants.actions import operating
from tenants.api.authentication import ApiRequest
from tenants.api.pagination import NewestFirst
from tenants.api.serializers import filters, query, validated
from tenants.models import Prices, Tenant

_tagged = extend_schema(tags=["operator"])


def described(tenant: Tenant) -> dict[str, Any]:
    gauges = allowances.gauges(tenant)
    basics = {"id": tenant.pk, "name": tenant.name, "created_at": tenant.created_at}
    own = {name: gauge.own for name, gauge in gauges.items()}
    return dict(OperatedTenantSerializer({**basics, "quotas": gauges, "own_quotas": own}).data)


def usage_for_operator(tenant: Tenant, **days: Any) -> Report:
    report = Report.of(tenant.pk, **days)
    audit.record_folded(tenant, "usage.viewed", tenant)
    return report


class OperatorView(APIView):
    def check_permissions(self, request: Request) -> None:
        super().check_permissions(request)
        operating.enter_as_operator(cast(ApiRequest, request).member)


@_tagged
class TenantsView(OperatorView):
    pagination_class = NewestFirst

    @extend_schema(
        summary="List all tenants",
        parameters=[TenantSearchQuery],
        responses=OperatedTenantSerializer(many=True),
    )
    def get(self, request: ApiRequest) -> Response:
        asked = validated(TenantSearchQuery, {"q": words} if (words := query(request).get("q")) else {})
        pages = NewestFirst()
        tenants = pages.paginate_queryset(operating.all_tenants(asked.get("q", "")), request) or []
        return pages.get_paginated_response([described(tenant) for tenant in tenants])

    @extend_schema(
        summary="Create a tenant, with a link for its owner",
        request=NewTenantSerializer,
        responses={201: OpenedTenantSerializer},
    )
    def post(self, request: ApiRequest) -> Response:
        wish = validated(NewTenantSerializer, request.data)
        tenant, link = operating.open_tenant(wish["name"])
        tenant = operating.set_quotas(tenant.pk, **wish.get("quotas", {}))
        return Response({**described(tenant), "owner_link": link}, status=201)


@_tagged
class OperatedTenantView(OperatorView):
    @extend_schema(summary="Get a tenant's quotas and their use", responses=OperatedTenantSerializer)
    def get(self, request: ApiRequest, id: UUID) -> Response:
        return Response(described(operating.find_tenant(id)))


@_tagged
class TenantQuotasView(OperatorView):
    @extend_schema(
        summary="Set a tenant's quotas", request=QuotaChangesSerializer, responses=OperatedTenantSerializer
    )
    def patch(self, request: ApiRequest, id: UUID) -> Response:
        return Response(
            described(operating.set_quotas(id, **validated(QuotaChangesSerializer, request.data)))
        )


@_tagged
class TenantUsageView(OperatorView):
    @extend_schema(summary="Get a tenant's usage by day", parameters=[DaysQuery], responses=MeteredSerializer)
    def get(self, request: ApiRequest, id: UUID) -> Response:
        report = usage_for_operator(operating.find_tenant(id), **filters(DaysQuery, request))
        return metered_reply(report, report.by_day())


@_tagged
class PricesView(OperatorView):
    @extend_schema(summary="Get the prices", responses=PricesSerializer)
    def get(self, request: ApiRequest) -> Response:
        return Response(PricesSerializer(Prices.current()).data)

    @extend_schema(
        summary="Change the prices from now on", request=PricesSerializer, responses=PricesSerializer
    )
    def patch(self, request: ApiRequest) -> Response:
        prices = operating.set_prices(**validated(PricesSerializer, request.data, partial=True))
        return Response(PricesSerializer(prices).data)
