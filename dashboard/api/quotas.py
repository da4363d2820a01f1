"""A tenant's own quotas, budget and metered usage."""

from typing import Any

from django.http import HttpResponseBase, StreamingHttpResponse
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework.response import Response
from rest_framework.views import APIView

from dashboard import allowances
from dashboard.api.quota_serializers import (
    BudgetSerializer,
    BudgetWishSerializer,
    DaysQuery,
    MeteredQuery,
    MeteredSerializer,
    QuotasSerializer,
)
from dashboard.metered import MAX_GROUPS, Report
from tenants import audit, budgets, spreadsheets
from tenants.api.authentication import ApiRequest
from tenants.api.serializers import filters, validated
from tenants.models import Prices
from tenants.rights import Right

_tagged = extend_schema(tags=["quotas"])


@_tagged
class QuotasView(APIView):
    @extend_schema(summary="Get the tenant's quotas, and how much is in use", responses=QuotasSerializer)
    def get(self, request: ApiRequest) -> Response:
        request.member.require(Right.SEE)
        return Response(QuotasSerializer(allowances.gauges(request.member.tenant)).data)


@_tagged
class BudgetView(APIView):
    @extend_schema(summary="Get the credit budget and the prices", responses=BudgetSerializer)
    def get(self, request: ApiRequest) -> Response:
        request.member.require(Right.SEE)
        found = {"budget": allowances.balance(request.member.tenant), "prices": Prices.current()}
        return Response(BudgetSerializer(found).data)

    @extend_schema(summary="Set the credit budget", request=BudgetWishSerializer, responses=BudgetSerializer)
    def put(self, request: ApiRequest) -> Response:
        request.member.require(Right.MANAGE)
        budgets.set_budget(request.member, **validated(BudgetWishSerializer, request.data))
        return self.get(request)

    @extend_schema(summary="Remove the credit budget", responses={204: None})
    def delete(self, request: ApiRequest) -> Response:
        budgets.remove_budget(request.member)
        return Response(status=204)


def metered_reply(report: Report, rows: list[dict[str, Any]]) -> Response:
    return Response(
        {"results": rows[:MAX_GROUPS], "truncated": len(rows) > MAX_GROUPS, "total": report.total()}
    )


@_tagged
class MeteredView(APIView):
    @extend_schema(
        summary="Get metered usage by day, key or label",
        parameters=[MeteredQuery],
        responses=MeteredSerializer,
    )
    def get(self, request: ApiRequest) -> Response:
        request.member.require(Right.SEE)
        asked = filters(MeteredQuery, request)
        by, label = asked.pop("by", "day"), asked.pop("label", "")
        report = Report.of(request.member.tenant_id, **asked)
        if by == "label":
            return metered_reply(report, report.by_label(label))
        return metered_reply(report, report.by_key() if by == "key" else report.by_day())


@_tagged
class MeteredExportView(APIView):
    @extend_schema(
        summary="Export metered usage as CSV",
        parameters=[DaysQuery],
        responses={(200, "text/csv"): OpenApiTypes.BINARY},
    )
    def get(self, request: ApiRequest) -> HttpResponseBase:
        request.member.require(Right.SEE)
        report = Report.of(request.member.tenant_id, **filters(DaysQuery, request))
        audit.record(request.member.tenant, "usage.exported", since=report.since, until=report.until)
        return StreamingHttpResponse(
            report.spreadsheet(),
            content_type=spreadsheets.CONTENT_TYPE,
            headers={
                "Content-Disposition": f'attachment; filename="usage-{report.since}-to-{report.until}.csv"'
            },
        )
