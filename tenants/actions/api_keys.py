import secrets

from django.db import transaction
from django.utils import timezone

from tenants.actions.names import clean_name
from tenants.errors import Conflict
from tenants.models import ApiKey, Member
from tenants.tokens import digest

# E2B's older SDKs accept no other shape than this and lowercase hex.
KEY_PREFIX = "e2b_"
MAX_KEYS_PER_MEMBER = 1000
_SHOWN_CHARACTERS = len(KEY_PREFIX) + 6


@transaction.atomic
def create_api_key(member: Member, name: str) -> tuple[ApiKey, str]:
    """Returns the row and the key itself, which can never be shown again."""
    name = clean_name(name)
    if member.api_keys.filter(revoked_at=None).count() >= MAX_KEYS_PER_MEMBER:
        raise Conflict(
            f"A member has at most {MAX_KEYS_PER_MEMBER} keys. Revoke one first.", code="key_limit"
        )
    secret = KEY_PREFIX + secrets.token_hex(20)
    key = member.api_keys.create(name=name, prefix=secret[:_SHOWN_CHARACTERS], digest=digest(secret))
    return key, secret


def revoke_api_key(key: ApiKey) -> None:
    ApiKey.objects.filter(pk=key.pk, revoked_at=None).update(revoked_at=timezone.now())
