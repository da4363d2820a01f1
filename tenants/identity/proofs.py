"""What one browser's sign-in has proved. A tenant's rules ask this, and not what the account could prove."""

import time
from datetime import timedelta

from allauth.mfa.models import Authenticator
from django.contrib.sessions.backends.base import SessionBase

from tenants.errors import Forbidden
from tenants.models import Member, SignInRules, SsoIdentity, User

# After this the provider is asked again, and so can turn away someone whom it has since disabled.
SSO_LIFETIME = timedelta(hours=24)

_ONLY_TENANT, _TOTP, _SSO = "proof.only_tenant", "proof.totp", "proof.sso"


class RuleUnmet(Forbidden):
    """Its code is `sso_required` or `mfa_required`."""


class Proofs:
    """Each proof names the row that it was made with, and lapses when that row goes."""

    def __init__(self, session: SessionBase) -> None:
        self._session = session

    @property
    def only_tenant(self) -> str | None:
        """Set if a tenant's identity provider began this sign-in, and no password was given."""
        tenant_id: str | None = self._session.get(_ONLY_TENANT)
        return tenant_id

    def confine_to(self, member: Member) -> None:
        self._session[_ONLY_TENANT] = str(member.tenant_id)

    def add_mfa(self, totp: Authenticator) -> None:
        self._session[_TOTP] = totp.pk

    def add_sso(self, identity: SsoIdentity) -> None:
        self._session[f"{_SSO}.{identity.member_id}"] = [str(identity.pk), time.time()]

    def has_mfa(self, user: User) -> bool:
        used = self._session.get(_TOTP)
        return used is not None and Authenticator.objects.filter(pk=used, user=user).exists()

    def has_sso(self, member: Member) -> bool:
        used, at = self._session.get(f"{_SSO}.{member.pk}", (None, 0))
        fresh = time.time() - at < SSO_LIFETIME.total_seconds()
        return fresh and SsoIdentity.objects.filter(pk=used, member=member).exists()

    def require_rules(self, member: Member) -> None:
        rules = SignInRules.of(member.tenant)
        if (rules.require_sso or self.only_tenant) and not self.has_sso(member):
            raise RuleUnmet("This tenant needs you to sign in through single sign-on.", code="sso_required")
        if rules.require_mfa and not self.has_mfa(member.user):
            raise RuleUnmet("This tenant needs you to sign in with a second step.", code="mfa_required")

    def why_not_whole(self, user: User) -> str:
        """Empty if this sign-in speaks for the whole account, and so may change it."""
        if self.only_tenant and user.has_usable_password():
            return "Single sign-on opens one tenant, not your account. Sign in with your password for this."
        if Authenticator.objects.filter(user=user).exists() and not self.has_mfa(user):
            return "Enter a code from your authenticator app first."
        return ""

    def require_whole(self, user: User) -> None:
        if reason := self.why_not_whole(user):
            raise Forbidden(reason, code="partial_sign_in")
