"""The tenant's switches, rules of both kinds, and a session's log."""

from uuid import UUID

from drf_spectacular.utils import extend_schema
from rest_framework.response import Response
from rest_framework.views import APIView

from network.access import access_rule, log_of, rules_of
from network.actions import rules
from network.api import serializers as shapes
from network.models import Traffic
from network.policy import settings_of
from sandboxes.access import access_session
from sandboxes.api.responses import page
from sandboxes.models import Session
from tenants.api.authentication import ApiRequest
from tenants.api.pagination import NewestFirst, paginated
from tenants.api.serializers import filters, validated
from tenants.rights import Right

tagged = extend_schema(tags=["network"])
_RULES = shapes.RuleSerializer(many=True)


@tagged
class NetworkView(APIView):
    @extend_schema(summary="Get the tenant's network switches", responses=shapes.NetworkSerializer)
    def get(self, request: ApiRequest) -> Response:
        request.member.require(Right.SEE)
        return Response(shapes.NetworkSerializer(settings_of(request.member.tenant_id)).data)

    @extend_schema(
        summary="Change the tenant's network switches",
        request=shapes.NetworkChangesSerializer,
        responses=shapes.NetworkSerializer,
    )
    def patch(self, request: ApiRequest) -> Response:
        request.member.require(Right.MANAGE)
        changes = validated(shapes.NetworkChangesSerializer, request.data)
        return Response(shapes.NetworkSerializer(rules.change_settings(request.member, **changes)).data)


def _add(request: ApiRequest, session: Session | None) -> Response:
    rules.require_widening(request.member, session)
    added = rules.add_rules(request.member, session, **validated(shapes.NewRulesSerializer, request.data))
    return page(request, shapes.RuleSerializer(added, many=True).data, status=201)


@tagged
class TenantRulesView(APIView):
    pagination_class = NewestFirst

    @extend_schema(summary="List the rules for all sessions", responses=_RULES)
    def get(self, request: ApiRequest) -> Response:
        return paginated(request, rules_of(request.member, None), shapes.RuleSerializer)

    @extend_schema(
        summary="Allow hosts for all sessions", request=shapes.NewRulesSerializer, responses={201: _RULES}
    )
    def post(self, request: ApiRequest) -> Response:
        return _add(request, None)


@tagged
class SessionRulesView(APIView):
    pagination_class = NewestFirst

    @extend_schema(summary="List a session's own rules", responses=_RULES)
    def get(self, request: ApiRequest, id: UUID) -> Response:
        session = access_session(request.member, id, need=Right.SEE)
        return paginated(request, rules_of(request.member, session), shapes.RuleSerializer)

    @extend_schema(
        summary="Allow hosts for a session", request=shapes.NewRulesSerializer, responses={201: _RULES}
    )
    def post(self, request: ApiRequest, id: UUID) -> Response:
        return _add(request, access_session(request.member, id, need=Right.WORK))


@tagged
class RuleView(APIView):
    @extend_schema(summary="Get a rule of the tenant or of a session", responses=shapes.RuleSerializer)
    def get(self, request: ApiRequest, id: UUID) -> Response:
        return Response(shapes.RuleSerializer(access_rule(request.member, id)).data)

    @extend_schema(
        summary="Change a rule's note", request=shapes.RuleChangesSerializer, responses=shapes.RuleSerializer
    )
    def patch(self, request: ApiRequest, id: UUID) -> Response:
        rule = access_rule(request.member, id)
        rules.require_narrowing(request.member, rule)
        note = validated(shapes.RuleChangesSerializer, request.data).get("note", rule.note)
        rules.change_note(request.member, rule, note)
        return Response(shapes.RuleSerializer(rule).data)

    @extend_schema(summary="Remove a rule", responses={204: None})
    def delete(self, request: ApiRequest, id: UUID) -> Response:
        rules.remove_rule(request.member, access_rule(request.member, id))
        return Response(status=204)


@tagged
class TrafficView(APIView):
    @extend_schema(summary="Get a session's traffic in total", responses=shapes.TrafficSerializer)
    def get(self, request: ApiRequest, id: UUID) -> Response:
        session = access_session(request.member, id, need=Right.SEE)
        return Response(shapes.TrafficSerializer(Traffic.of(session)).data)


@tagged
class LogView(APIView):
    pagination_class = NewestFirst

    @extend_schema(
        summary="List a session's network log",
        parameters=[shapes.LogQuery],
        responses=shapes.LogEntrySerializer(many=True),
    )
    def get(self, request: ApiRequest, id: UUID) -> Response:
        session = access_session(request.member, id, need=Right.READ)
        return paginated(
            request, log_of(session, **filters(shapes.LogQuery, request)), shapes.LogEntrySerializer
        )
