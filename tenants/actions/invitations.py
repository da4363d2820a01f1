"""The only way into a tenant. A link lets its holder join, and gives no power over any existing account."""

import secrets
from dataclasses import dataclass, field
from datetime import timedelta
from uuid import UUID

from django.conf import settings
from django.db import transaction
from django.http import HttpRequest
from django.utils import timezone

from tenants import audit
from tenants.access import TENANT_SESSION_KEY
from tenants.actions.accounts import clean_email
from tenants.actions.members import require_may_give, right_over, take_turn
from tenants.actions.passwords import hash_new_password
from tenants.actions.sign_in import INVITATION_SESSION_KEY, start_sign_in
from tenants.errors import Conflict, Forbidden, Invalid
from tenants.identity import attempts, mail
from tenants.identity.proofs import Proofs
from tenants.models import Invitation, Member, SignInRules, User
from tenants.tokens import digest

INVITATION_LIFETIME = timedelta(days=7)
MAX_OPEN_INVITATIONS = 500


@dataclass(frozen=True)
class Invited:
    invitation: Invitation
    link: str = field(repr=False)
    mail: str  # `sent`, `failed` or `not_sent`.


def invite(request: HttpRequest, actor: Member, email: str, role: str, send_mail: bool = True) -> Invited:
    """Replaces an earlier invitation to that address. The link can never be shown again."""
    require_may_give(actor, role)
    email, token = clean_email(email), secrets.token_hex(32)
    send_mail = send_mail and mail.is_set_up()
    with transaction.atomic():
        take_turn(actor)
        require_may_give(actor, role)
        _require_newcomer(actor.tenant_id, email)
        invitations = Invitation.objects.filter(tenant_id=actor.tenant_id)
        invitations.filter(expires_at__lte=timezone.now()).delete()
        for earlier in invitations.filter(email=email):
            revoke_invitation(actor, earlier)
        if invitations.count() >= MAX_OPEN_INVITATIONS:
            message = f"A tenant has at most {MAX_OPEN_INVITATIONS} open invitations. Revoke one first."
            raise Conflict(message, code="invitation_limit")
        if send_mail:
            attempts.INVITATION_MAILS.count(request, str(actor.tenant_id))
        invitation = actor.invitations.create(
            tenant=actor.tenant,
            key=actor.key,
            email=email,
            role=role,
            digest=digest(token),
            expires_at=timezone.now() + INVITATION_LIFETIME,
        )
        audit.record(actor.tenant_id, "invitation.created", invitation, role=role, by_mail=send_mail)
    link = f"{settings.SPACE_PUBLIC_URL}/app/join#{token}"  # A fragment reaches no server's log.
    if not send_mail:
        return Invited(invitation, link, "not_sent")
    body = (
        f"{actor.user.email or 'Its owner'} invites you to “{actor.tenant}” on Space Portal, as {role}.\n\n"
        f"{link}\n\nThe link works once, within {INVITATION_LIFETIME.days} days. "
        "If you didn't expect it, ignore this message.\n"
    )
    sent = mail.send(email, f"Join {actor.tenant} on Space Portal", body)
    return Invited(invitation, link, "sent" if sent else "failed")


@transaction.atomic
def revoke_invitation(actor: Member, invitation: Invitation) -> None:
    actor.require(right_over(invitation.role))
    if Invitation.objects.filter(pk=invitation.pk).delete()[0]:
        audit.record(actor.tenant_id, "invitation.revoked", invitation)


def open_invitation(request: HttpRequest, token: str) -> Invitation:
    """The browser keeps it in mind while its user signs in."""
    invitation = _live(digest(token.strip()))
    request.session[INVITATION_SESSION_KEY] = invitation.digest
    return invitation


def opened_invitation(request: HttpRequest) -> Invitation:
    return _live(request.session.get(INVITATION_SESSION_KEY, ""))


def why_not_as(request: HttpRequest, user: User, invitation: Invitation) -> str:
    """Empty if this sign-in may accept it."""
    if user.email != invitation.email:
        return f"You are signed in as {user}, and this invitation is for {invitation.email}."
    if Proofs(request.session).only_tenant:
        return "Single sign-on opens one tenant, and can't join another."
    return ""


def accept_as(request: HttpRequest, user: User, invitation: Invitation) -> Member:
    if reason := why_not_as(request, user, invitation):
        raise Forbidden(reason, code="wrong_account")
    member = join(request, user, invitation)
    request.session[TENANT_SESSION_KEY] = str(member.tenant_id)
    return member


def accept_with_new_account(request: HttpRequest, invitation: Invitation, password: str) -> Member:
    if SignInRules.of(invitation.tenant).require_sso:
        raise Forbidden("This tenant needs you to join through single sign-on.", code="sso_required")
    user = User(email=invitation.email)
    user.password = hash_new_password(request, user, password)
    member = join(request, user, invitation)
    start_sign_in(request, user, "invitation")
    return member


@transaction.atomic
def join(request: HttpRequest, user: User, invitation: Invitation) -> Member:
    """Uses the invitation up. Saves the user, if they are new."""
    invitation = _live(invitation.digest)
    take_turn(invitation.invited_by)
    _require_newcomer(invitation.tenant_id, invitation.email)
    if user._state.adding:
        user.save()
    member = Member.objects.create(tenant=invitation.tenant, user=user, role=invitation.role)
    audit.identify(member)
    inviter = str(invitation.invited_by)
    audit.record(member.tenant_id, "member.joined", member, role=member.role, invited_by=inviter)
    invitation.delete()
    request.session.pop(INVITATION_SESSION_KEY, None)
    return member


def _live(token_digest: str) -> Invitation:
    live = Invitation.objects.filter(expires_at__gt=timezone.now(), invited_by__user__is_active=True)
    invitation = live.filter(digest=token_digest).select_related("tenant", "invited_by__user").first()
    if invitation is None or not invitation.invited_by.may(right_over(invitation.role)):
        message = "This invitation has expired, was used or was revoked. Ask for a new one."
        raise Invalid(message, code="link_expired", field="token")
    return invitation


def _require_newcomer(tenant_id: UUID, email: str) -> None:
    if Member.objects.filter(tenant_id=tenant_id, user__email=email).exists():
        raise Conflict(f"{email} is already a member.", code="already_member", field="email")
