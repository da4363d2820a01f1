from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework.response import Response
from rest_framework.views import APIView

from dashboard.api.serializers import NodesSerializer, OverviewSerializer
from dashboard.health import node_health
from dashboard.overview import overview
from dashboard.periods import RANGES, Period
from tenants.api.authentication import ApiRequest

_DEFAULT_RANGE = "day"
_RANGE = OpenApiParameter(
    "range", enum=list(RANGES), default=_DEFAULT_RANGE, description="An hour by minutes, or else by hours."
)
_tagged = extend_schema(tags=["overview"], parameters=[_RANGE])


def _period(request: ApiRequest) -> Period:
    return Period.last(request.query_params.get("range") or _DEFAULT_RANGE)


@_tagged
class OverviewView(APIView):
    @extend_schema(summary="Get the tenant at a glance", responses=OverviewSerializer)
    def get(self, request: ApiRequest) -> Response:
        return Response(OverviewSerializer(overview(request.member, _period(request))).data)


@_tagged
class NodesView(APIView):
    @extend_schema(summary="List nodes and their health", responses=NodesSerializer)
    def get(self, request: ApiRequest) -> Response:
        nodes = node_health(request.member, _period(request))
        return Response(NodesSerializer({"results": nodes, "next": None}).data)
