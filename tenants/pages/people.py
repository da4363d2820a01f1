from uuid import UUID

from django.http import HttpResponse
from django.shortcuts import render

from tenants.access import PageRequest, access_invitation, access_member, visible_invitations, visible_members
from tenants.actions import invitations, members
from tenants.api.people import NewInvitationSerializer, RoleSerializer
from tenants.api.serializers import validated
from tenants.identity import mail
from tenants.models import Member
from tenants.pages.doors import HOME
from tenants.pages.replies import done, from_htmx, go_to, newest_first, page
from tenants.rights import Right, Role

_ROLES = {
    Role.VIEWER: "Sees sessions, files and terminals, and changes nothing.",
    Role.MEMBER: "Also creates sessions and works in them.",
    Role.ADMIN: "Also manages people, keys, credentials and settings.",
    Role.OWNER: "Also manages owners, sign-in rules and the encryption key.",
}
_LAST_OWNER = "A tenant needs an owner. Make someone else an owner first."


def _why_not(actor: Member, role: str) -> str:
    if actor.may(members.right_over(role)):
        return ""
    return "Only an owner can change an owner." if role == Role.OWNER else "Only an admin or an owner can."


def _roles(actor: Member) -> list[tuple[str, str]]:
    return [(role, text) for role, text in _ROLES.items() if not _why_not(actor, role)]


@page("GET")
def people(request: PageRequest) -> HttpResponse:
    me = request.member
    listed = newest_first(request, visible_members(me))
    rows = []
    for member in listed.items:
        last = _LAST_OWNER if member.role == Role.OWNER and members.is_last_owner(member) else ""
        fixed = _why_not(me, member.role) or last
        rows.append((member, fixed, last if member == me else fixed))
    invited = visible_invitations(me) if me.may(Right.MANAGE) else ()
    context = {
        "listed": listed,
        "rows": rows,
        "invited": [(invitation, _why_not(me, invitation.role)) for invitation in invited],
        "cannot_invite": _why_not(me, Role.VIEWER),
    }
    return render(request, f"tenants/{'people_rows' if from_htmx(request) else 'people'}.html", context)


@page("GET", "POST")
def invite(request: PageRequest) -> HttpResponse:
    request.member.require(Right.MANAGE)
    if request.method == "GET":
        context = {"roles": _roles(request.member), "chosen": Role.MEMBER, "has_mail": mail.is_set_up()}
        return render(request, "tenants/invite.html", context)
    typed = {name: request.POST.get(name, "") for name in ("email", "role")}
    fields = validated(NewInvitationSerializer, {**typed, "send_mail": "send_mail" in request.POST})
    invited = invitations.invite(request, request.member, **fields)
    response = render(request, "tenants/invited.html", {"invited": invited})
    response["HX-Trigger"] = "tick"
    return response


@page("POST")
def revoke_invitation(request: PageRequest, id: UUID) -> HttpResponse:
    invitations.revoke_invitation(request.member, access_invitation(request.member, id))
    return done("Invitation revoked.")


@page("GET", "POST")
def change_role(request: PageRequest, id: UUID) -> HttpResponse:
    member = access_member(request.member, id)
    request.member.require(members.right_over(member.role))
    if request.method == "GET":
        context = {"member": member, "roles": _roles(request.member), "chosen": member.role}
        return render(request, "tenants/member_role.html", context)
    members.change_role(
        request.member, member, **validated(RoleSerializer, {"role": request.POST.get("role")})
    )
    return go_to("/app/people", "Role changed.") if member == request.member else done("Role changed.")


@page("GET", "POST")
def remove(request: PageRequest, id: UUID) -> HttpResponse:
    member = access_member(request.member, id)
    leaving = member == request.member
    if not leaving:
        request.member.require(members.right_over(member.role))
    if request.method == "GET":
        return render(request, "tenants/member_remove.html", {"member": member, "leaving": leaving})
    members.remove_member(request.member, member)
    return go_to(HOME) if leaving else done("Member removed.")
