from drf_spectacular.utils import extend_schema
from rest_framework.response import Response
from rest_framework.views import APIView

from sandboxes.actions.defaults import defaults_of, set_defaults
from sandboxes.api.serializers import SessionDefaultsSerializer
from tenants.api.authentication import ApiRequest
from tenants.api.serializers import validated
from tenants.rights import Right


@extend_schema(tags=["tenant"])
class SessionDefaultsView(APIView):
    @extend_schema(summary="Get what new sessions get by default", responses=SessionDefaultsSerializer)
    def get(self, request: ApiRequest) -> Response:
        request.member.require(Right.SEE)
        return Response(vars(defaults_of(request.member.tenant)))

    @extend_schema(
        summary="Set what new sessions get by default",
        description="What is left out goes back to the server's default.",
        request=SessionDefaultsSerializer,
        responses=SessionDefaultsSerializer,
    )
    def put(self, request: ApiRequest) -> Response:
        request.member.require(Right.MANAGE)
        set_defaults(request.member, **validated(SessionDefaultsSerializer, request.data))
        return self.get(request)
