"""The one-time link that sets a password. There is never a default password."""

import secrets
from datetime import timedelta

from django.contrib.auth.password_validation import validate_password
from django.core.exceptions import ValidationError
from django.db import transaction
from django.utils import timezone

from tenants.errors import Invalid
from tenants.models import PasswordLink, User, normal_email
from tenants.tokens import digest

LINK_LIFETIME = timedelta(hours=24)


def issue_password_link(user: User, portal_url: str) -> str:
    """Replaces the user's earlier link. The token is in the fragment, which reaches no server's log."""
    token = secrets.token_hex(32)
    PasswordLink.objects.update_or_create(
        user=user, defaults={"digest": digest(token), "expires_at": timezone.now() + LINK_LIFETIME}
    )
    return f"{portal_url}/app/welcome#{token}"


def user_for_password_link(token: str) -> User:
    live = PasswordLink.objects.filter(expires_at__gt=timezone.now(), user__is_active=True)
    link = live.filter(digest=digest(token.strip())).select_related("user").first()
    if link is None:
        raise Invalid(
            "This link has expired, was used or was replaced. Run `space password-link` for a new one.",
            code="link_expired",
            field="token",
        )
    return link.user


def set_password(token: str, email: str, password: str) -> User:
    """Uses the link up and signs the user out everywhere. A refusal leaves the link working."""
    user = user_for_password_link(token)
    email = normal_email(email) or user.email or ""
    try:
        if not email.isprintable() or not email:
            raise ValidationError("Enter a valid email address.")
        User._meta.get_field("email").run_validators(email)
    except ValidationError as error:
        raise Invalid(" ".join(error.messages), field="email") from None
    try:
        validate_password(password, user)
    except ValidationError as error:
        raise Invalid(" ".join(error.messages), field="password") from None
    user.email = email
    user.set_password(password)  # Slow, so it stays outside the transaction.
    with transaction.atomic():
        if User.objects.filter(email=email).exclude(pk=user.pk).exists():
            raise Invalid("Another account has this email address.", field="email")
        used, _ = PasswordLink.objects.filter(user=user, digest=digest(token.strip())).delete()
        if not used:
            raise Invalid("This link was just used.", code="link_expired", field="token")
        user.save(update_fields=["email", "password"])
    return user
