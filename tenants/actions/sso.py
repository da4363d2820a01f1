"""Signing in through a tenant's identity provider.

The provider's word finds a membership by its subject, and never an account by its address. A subject is
bound to a membership only by someone who has the account's password, or who brings an invitation.
"""

from uuid import UUID

from django.contrib.auth.hashers import make_password
from django.db import transaction
from django.db.models import Q
from django.http import HttpRequest

from tenants import audit
from tenants.access import TENANT_SESSION_KEY, memberships, signed_in_user
from tenants.actions import invitations
from tenants.actions.sign_in import admit, start_afresh
from tenants.actions.sign_in_rules import callback_url
from tenants.errors import NotFound, SpaceError
from tenants.identity import attempts, oidc
from tenants.identity.oidc import Claims, SsoFailed
from tenants.identity.proofs import Proofs
from tenants.models import Member, SsoIdentity, SsoProvider, User


def begin(request: HttpRequest, tenant_id: UUID, next_url: str, *, joining: bool) -> str:
    """Where to send the browser."""
    intent = {"next": next_url, "joining": "yes" if joining else ""}
    return oidc.begin(request, _provider_of(tenant_id), callback_url(tenant_id), intent)


def finish(request: HttpRequest, tenant_id: UUID) -> str:
    """Returns the page that the browser was on its way to."""
    provider = _provider_of(tenant_id)
    kept = oidc.take_state(request, provider)
    attempt = attempts.SSO_RETURNS.count(request, str(tenant_id))
    try:
        claims = oidc.finish(request, provider, kept)
        with transaction.atomic():
            _enter(request, provider, claims, joining=bool(kept["joining"]))
    except SpaceError as error:
        audit.record(tenant_id, "user.sign_in_failed", step="sso", reason=error.message)
        raise
    attempt.delete()
    return str(kept["next"])


def _enter(request: HttpRequest, provider: SsoProvider, claims: Claims, *, joining: bool) -> None:
    if not SsoProvider.objects.filter(pk=provider.pk).exists():
        raise SsoFailed("The tenant's provider was changed a moment ago. Start again.")
    user = signed_in_user(request)
    by_password = user if Proofs(request.session).only_tenant is None else None
    ours = memberships(by_password).filter(tenant_id=provider.tenant_id).first() if by_password else None
    known = provider.identities.filter(subject=claims.subject).select_related("member__user").first()
    if joining:
        identity = _connect(provider, claims, _new_member(request, provider, claims))
    elif ours and known and known.member == ours:
        identity = known
    elif ours:
        _require_free_match(provider, claims, ours.user.email)
        identity = _connect(provider, claims, ours)
    elif known and known.member.user.is_active:
        identity = known
    else:
        raise SsoFailed(
            f"{claims.email or 'This identity'} is not connected to a member of this tenant. If you are one, "
            "sign in with your password once and connect single sign-on under Your account. "
            "Otherwise, open your invitation."
        )
    member = identity.member
    if member == ours:
        audit.identify(member)
        audit.record(member.tenant_id, "user.signed_in", member.user, method="sso")
    else:
        start_afresh(request)
        Proofs(request.session).confine_to(member)
        admit(request, member.user, method="sso")
    Proofs(request.session).add_sso(identity)
    request.session[TENANT_SESSION_KEY] = str(member.tenant_id)


def _new_member(request: HttpRequest, provider: SsoProvider, claims: Claims) -> Member:
    invitation = invitations.opened_invitation(request)
    if invitation.tenant_id != provider.tenant_id:
        raise SsoFailed("Your invitation is to another tenant.")
    _require_free_match(provider, claims, invitation.email)
    return invitations.join(request, User(email=invitation.email, password=make_password(None)), invitation)


def _require_free_match(provider: SsoProvider, claims: Claims, email: str | None) -> None:
    # Some providers have an identity for anyone who asks, which must not meet the tenant's rule.
    if claims.email != email:
        raise SsoFailed(f"The provider vouches for {claims.email or 'no verified address'}, not for {email}.")
    if provider.identities.filter(Q(member__user__email=email) | Q(subject=claims.subject)).exists():
        raise SsoFailed("This member or this identity is already connected to another.")


def _connect(provider: SsoProvider, claims: Claims, member: Member) -> SsoIdentity:
    audit.identify(member)
    audit.record(member.tenant_id, "member.sso_connected", member, subject=claims.subject)
    return provider.identities.create(member=member, subject=claims.subject)


def _provider_of(tenant_id: UUID) -> SsoProvider:
    provider = SsoProvider.objects.filter(tenant_id=tenant_id).first()
    if provider is None:
        raise NotFound("There is no single sign-on at this address.")
    return provider
