"""What the actions on an account share."""

from typing import Any

from django.contrib.auth import update_session_auth_hash
from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import F
from django.http import HttpRequest

from tenants import audit
from tenants.errors import Invalid
from tenants.models import User, normal_email


def clean_email(email: str) -> str:
    email = normal_email(email)
    try:
        if not email.isprintable() or not email:
            raise ValidationError("Enter a valid email address.")
        User._meta.get_field("email").run_validators(email)
    except ValidationError as error:
        raise Invalid(" ".join(error.messages), field="email") from None
    return email


@transaction.atomic
def record_everywhere(user: User, action: str, **details: Any) -> None:
    """What happens to an account concerns each of its tenants."""
    for tenant_id in user.memberships.order_by("tenant_id").values_list("tenant_id", flat=True):
        audit.record(tenant_id, action, user, **details)


def end_sign_ins(user: User, *, but: HttpRequest | None = None) -> None:
    User.objects.filter(pk=user.pk).update(sign_outs=F("sign_outs") + 1)
    user.refresh_from_db(fields=["sign_outs"])
    if but is not None:
        but.user = user
        update_session_auth_hash(but, user)
