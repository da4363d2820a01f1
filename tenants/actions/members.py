"""Roles, removal and leaving. A tenant always keeps an owner."""

from django.db import transaction

from tenants import audit
from tenants.errors import Conflict, Forbidden, NotFound
from tenants.models import Member, Tenant, User
from tenants.rights import RIGHTS_OF, Right, Role


def right_over(role: str) -> Right:
    """What it takes to give this role, or to change someone who has it."""
    return Right.OWN if role == Role.OWNER else Right.MANAGE


def require_may_give(actor: Member, role: str) -> None:
    """A key must not hand out, through an account, a right that it lacks itself."""
    actor.require(right_over(role))
    for right in sorted(RIGHTS_OF[role]):
        actor.require(right)


def take_turn(actor: Member) -> None:
    """One change of people at a time, by the role that the actor has now. Call it in a transaction."""
    Tenant.lock(actor.tenant_id)
    role = Member.objects.filter(pk=actor.pk).values_list("role", flat=True).first()
    if role is None:
        raise Forbidden("You are no longer a member of this tenant.")
    actor.role = role


def is_last_owner(member: Member) -> bool:
    others = Member.objects.filter(tenant_id=member.tenant_id, role=Role.OWNER, user__is_active=True)
    return member.role == Role.OWNER and not others.exclude(pk=member.pk).exists()


@transaction.atomic
def change_role(actor: Member, member: Member, role: str) -> Member:
    take_turn(actor)
    _refresh(member)
    actor.require(right_over(member.role))
    require_may_give(actor, role)
    if role != member.role:
        _keep_an_owner(member)
        audit.record(actor.tenant_id, "member.role_changed", member, before=member.role, after=role)
        member.role = role
        member.save(update_fields=["role"])
        _end_invitations(member, keeping=RIGHTS_OF[role])
    return member


@transaction.atomic
def remove_member(actor: Member, member: Member) -> None:
    """Or leave, if it is the actor. Their keys and invitations end; their sessions stay with the tenant."""
    take_turn(actor)
    _refresh(member)
    leaving = member == actor
    if not leaving or actor.key:  # A key for reading must not be able to end its holder's membership.
        actor.require(right_over(member.role))
    _keep_an_owner(member)
    _end_invitations(member, keeping=frozenset())
    keys = member.api_keys.filter(revoked_at=None).count()
    action = "member.left" if leaving else "member.removed"
    audit.record(actor.tenant_id, action, member, role=member.role, keys_ended=keys)
    Member.objects.filter(pk=member.pk).delete()
    forget_users_without_tenant()


def forget_users_without_tenant() -> None:
    """An operator's account stays, since the installation may have no other."""
    User.objects.filter(memberships=None, is_operator=False).delete()


def _refresh(member: Member) -> None:
    try:
        member.refresh_from_db(fields=["role"])
    except Member.DoesNotExist:
        raise NotFound("No such member.") from None


def _keep_an_owner(member: Member) -> None:
    if is_last_owner(member):
        raise Conflict("A tenant needs an owner. Make someone else an owner first.", code="last_owner")


def _end_invitations(member: Member, keeping: frozenset[Right]) -> None:
    for invitation in member.invitations.all():
        if right_over(invitation.role) not in keeping:
            audit.record(member.tenant_id, "invitation.revoked", invitation, reason="inviter_lost_the_right")
            invitation.delete()
