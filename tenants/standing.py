"""Whether what admitted someone still holds. Anything that stays open asks again every few seconds."""

from tenants.models import ApiKey, Member

RECHECK_SECONDS = 2


def still_stands(member: Member) -> bool:
    """False once they were removed or given another role, or their key has ended."""
    if not Member.objects.filter(pk=member.pk, role=member.role, user__is_active=True).exists():
        return False
    return member.key is None or ApiKey.objects.filter(pk=member.key.pk, revoked_at=None).exists()
