"""An owner's say over how people sign in. No change here may lock that owner out."""

from uuid import UUID

from django.conf import settings
from django.db import transaction
from django.http import HttpRequest

from tenants import audit
from tenants.actions.members import take_turn
from tenants.errors import Conflict, Invalid, NotFound
from tenants.identity import authenticators
from tenants.identity.proofs import Proofs
from tenants.identity.sealing import seal
from tenants.models import Member, SignInRules, SsoIdentity, SsoProvider
from tenants.rights import Right


def sign_in_url(tenant_id: UUID) -> str:
    return f"{settings.SPACE_PUBLIC_URL}/app/sso/{tenant_id}"


def callback_url(tenant_id: UUID) -> str:
    """Each tenant has its own, so that one provider's answer can't be taken for another's."""
    return f"{sign_in_url(tenant_id)}/callback"


def current_rules(member: Member) -> SignInRules:
    return SignInRules.objects.filter(pk=member.tenant_id).first() or SignInRules(tenant_id=member.tenant_id)


def provider_of(member: Member) -> SsoProvider | None:
    return SsoProvider.objects.filter(tenant_id=member.tenant_id).first()


def obstacles(request: HttpRequest, actor: Member) -> dict[str, str]:
    """For each rule that the actor doesn't meet, why. A key has no sign-in, so its owner's account counts."""
    if actor.key:
        mfa = authenticators.app_of(actor.user) is not None
        sso = SsoIdentity.objects.filter(member=actor).exists()
    else:
        proofs = Proofs(request.session)
        mfa, sso = proofs.has_mfa(actor.user), proofs.has_sso(actor)
    found = {}
    if not mfa:
        found["require_mfa"] = "Use two-step sign-in yourself first, or this would lock you out."
    if not sso:
        found["require_sso"] = "Sign in through the provider yourself first, or this would lock you out."
    return found


@transaction.atomic
def set_rules(request: HttpRequest, actor: Member, **wanted: bool) -> SignInRules:
    take_turn(actor)
    actor.require(Right.OWN)
    rules, unmet = current_rules(actor), obstacles(request, actor)
    changes = {name: value for name, value in wanted.items() if getattr(rules, name) != value}
    for name, value in changes.items():
        if value and name in unmet:
            raise Conflict(unmet[name], code="would_lock_out", field=name)
        setattr(rules, name, value)
    if changes:
        rules.save()
        audit.record(actor.tenant_id, "sign_in_rules.changed", actor.tenant, **changes)
    return rules


def set_provider(actor: Member, issuer: str, client_id: str, client_secret: str = "") -> SsoProvider:
    """Without a secret, the one that is there stays. Another issuer disconnects every member."""
    from tenants.identity import oidc

    actor.require(Right.OWN)
    issuer, endpoints = oidc.discover(issuer)
    with transaction.atomic():
        take_turn(actor)
        actor.require(Right.OWN)
        provider = provider_of(actor)
        same_client = provider is not None and (provider.issuer, provider.client_id) == (issuer, client_id)
        if not same_client and not client_secret:  # Or the old secret could be sent to a new address.
            raise Invalid("client_secret: A new issuer or client needs its secret.", field="client_secret")
        if provider and not same_client:
            _require_a_way_back(actor)
        if provider and provider.issuer != issuer:
            remove_provider(actor)
            provider = None
        provider = provider or SsoProvider(tenant=actor.tenant, issuer=issuer)
        provider.client_id, provider.endpoints = client_id, endpoints
        if client_secret:
            provider.sealed_secret = seal(client_secret, oidc.secret_purpose(provider))
        provider.save()
        details = {"client_id": client_id, "secret_changed": bool(client_secret)}
        audit.record(actor.tenant_id, "sso_provider.set", provider, **details)
    return provider


@transaction.atomic
def remove_provider(actor: Member) -> None:
    take_turn(actor)
    actor.require(Right.OWN)
    if (provider := provider_of(actor)) is None:
        raise NotFound("This tenant has no single sign-on.")
    _require_a_way_back(actor)
    audit.record(actor.tenant_id, "sso_provider.removed", provider, members=provider.identities.count())
    provider.delete()


def _require_a_way_back(actor: Member) -> None:
    if current_rules(actor).require_sso:
        raise Conflict(
            "Stop requiring single sign-on first, or this could lock you out.", code="would_lock_out"
        )
    if not actor.user.has_usable_password() and SsoIdentity.objects.filter(member=actor).exists():
        message = "You have no password, so this could lock you out. Ask the operator for a password link."
        raise Conflict(message, code="would_lock_out")
