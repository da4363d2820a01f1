"""Members and invitations."""

from typing import Any
from uuid import UUID

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.response import Response
from rest_framework.views import APIView

from tenants.access import access_invitation, access_member, visible_invitations, visible_members
from tenants.actions.invitations import invite, revoke_invitation
from tenants.actions.members import change_role, remove_member
from tenants.api.authentication import ApiRequest
from tenants.api.pagination import NewestFirst, paginated
from tenants.api.serializers import StrictSerializer, validated
from tenants.models import Member
from tenants.rights import Right, Role


class RoleSerializer(StrictSerializer):
    role = serializers.ChoiceField(Role.choices)


class MemberSerializer(RoleSerializer):
    id = serializers.UUIDField()
    email = serializers.CharField(source="user.email", allow_null=True, help_text="Null until it is chosen.")
    two_step = serializers.SerializerMethodField()
    sso_connected = serializers.SerializerMethodField()
    created_at = serializers.DateTimeField()

    def get_two_step(self, member: Member) -> bool:
        return member.user.has_two_step

    def get_sso_connected(self, member: Member) -> bool:
        return hasattr(member, "sso_identity")


class NewInvitationSerializer(StrictSerializer):
    email = serializers.EmailField(max_length=254)
    role = serializers.ChoiceField(Role.choices, default=Role.MEMBER.value)
    send_mail = serializers.BooleanField(default=True, help_text="Where mail is set up.")


class InvitationSerializer(RoleSerializer):
    id = serializers.UUIDField()
    email = serializers.CharField()
    invited_by = serializers.UUIDField(source="invited_by_id", help_text="A member.")
    created_at = serializers.DateTimeField()
    expires_at = serializers.DateTimeField()


class InvitedSerializer(InvitationSerializer):
    link = serializers.CharField(help_text="Shown only in this reply. Whoever has it can join.")
    mail = serializers.ChoiceField(["sent", "failed", "not_sent"])


@extend_schema(tags=["people"])
class MembersView(APIView):
    pagination_class = NewestFirst

    @extend_schema(summary="List members", responses=MemberSerializer(many=True))
    def get(self, request: ApiRequest) -> Response:
        return paginated(request, visible_members(request.member), MemberSerializer)


@extend_schema(tags=["people"])
class MemberView(APIView):
    @extend_schema(summary="Get a member", responses=MemberSerializer)
    def get(self, request: ApiRequest, id: UUID) -> Response:
        return Response(MemberSerializer(access_member(request.member, id)).data)

    @extend_schema(summary="Change a member's role", request=RoleSerializer, responses=MemberSerializer)
    def patch(self, request: ApiRequest, id: UUID) -> Response:
        member = access_member(request.member, id)
        request.member.require(Right.MANAGE)
        if changes := validated(RoleSerializer, request.data, partial=True):
            change_role(request.member, member, **changes)
        return Response(MemberSerializer(member).data)

    @extend_schema(summary="Remove a member, or leave", responses={204: None})
    def delete(self, request: ApiRequest, id: UUID) -> Response:
        remove_member(request.member, access_member(request.member, id))
        return Response(status=204)


@extend_schema(tags=["people"])
class InvitationsView(APIView):
    pagination_class = NewestFirst

    @extend_schema(summary="List open invitations", responses=InvitationSerializer(many=True))
    def get(self, request: ApiRequest) -> Response:
        return paginated(request, visible_invitations(request.member), InvitationSerializer)

    @extend_schema(
        summary="Invite someone", request=NewInvitationSerializer, responses={201: InvitedSerializer}
    )
    def post(self, request: ApiRequest) -> Response:
        request.member.require(Right.MANAGE)
        made = invite(request._request, request.member, **validated(NewInvitationSerializer, request.data))
        reply: dict[str, Any] = {**InvitationSerializer(made.invitation).data}
        return Response(reply | {"link": made.link, "mail": made.mail}, status=201)


@extend_schema(tags=["people"])
class InvitationView(APIView):
    @extend_schema(summary="Revoke an invitation", responses={204: None})
    def delete(self, request: ApiRequest, id: UUID) -> Response:
        revoke_invitation(request.member, access_invitation(request.member, id))
        return Response(status=204)
