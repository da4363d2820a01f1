"""Whether what admitted someone still holds. Anything that stays open asks again every few seconds."""

from collections.abc import Callable

from tenants import keys
from tenants.access import sign_in_stands
from tenants.errors import SpaceError, Unauthenticated
from tenants.models import ApiKey, Member

RECHECK_SECONDS = 2

# Further conditions. Each raises a `SpaceError` that says why the member no longer stands.
CONDITIONS: list[Callable[[Member], None]] = [keys.require_if_admitted]


def require_standing(member: Member) -> None:
    if not Member.objects.filter(pk=member.pk, role=member.role, user__is_active=True).exists():
        raise Unauthenticated("You were removed from the tenant, or given another role.")
    if member.key and not ApiKey.objects.live().filter(pk=member.key.pk).exists():
        raise Unauthenticated("This API key was revoked, or has expired.")
    if not sign_in_stands(member):
        raise Unauthenticated("You were signed out.")
    for condition in CONDITIONS:
        condition(member)


def still_stands(member: Member) -> bool:
    """False once they were removed, given another role or signed out, or their key has ended."""
    try:
        require_standing(member)
    except SpaceError:
        return False
    return True
