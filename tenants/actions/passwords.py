"""Setting a password: by the operator's link, by a mailed link, or with the old one. There is no default."""

import secrets
import threading
from datetime import timedelta

from allauth.account.adapter import get_adapter
from django.conf import settings
from django.contrib.auth.hashers import make_password
from django.core.exceptions import ValidationError
from django.db import transaction
from django.http import HttpRequest
from django.utils import timezone

from tenants import audit
from tenants.actions.accounts import clean_email, end_sign_ins, record_everywhere
from tenants.errors import Conflict, Forbidden, Invalid
from tenants.identity import attempts, mail
from tenants.identity.proofs import Proofs
from tenants.models import Member, PasswordLink, User
from tenants.tokens import digest

LINK_LIFETIME = timedelta(hours=24)


@transaction.atomic
def issue_password_link(user: User, portal_url: str) -> str:
    """Replaces the user's earlier link. The token is in the fragment, which reaches no server's log."""
    token = secrets.token_hex(32)
    PasswordLink.objects.update_or_create(
        user=user, defaults={"digest": digest(token), "expires_at": timezone.now() + LINK_LIFETIME}
    )
    record_everywhere(user, "user.password_link_issued")
    return f"{portal_url}/app/welcome#{token}"


def request_reset(request: HttpRequest, email: str) -> None:
    """Answers alike whether or not there is such an account."""
    from allauth.account.forms import default_token_generator

    if not mail.is_set_up():
        raise Conflict("This portal sends no mail. Ask its operator for a password link.", code="no_mail")
    email = clean_email(email)
    attempts.RESETS.count(request, email)
    links = []
    # An account without a password is its provider's to admit, or to turn away.
    for user in filter(User.has_usable_password, User.objects.filter(email=email, is_active=True)):
        record_everywhere(user, "user.password_reset_requested")
        tenants = ", ".join(user.memberships.values_list("tenant__name", flat=True))
        token = f"{user.pk.hex}-{default_token_generator.make_token(user)}"
        links.append(f"For your account in {tenants}:\n{settings.SPACE_PUBLIC_URL}/app/welcome#{token}")
    if links:
        body = "\n\n".join(
            [
                "Someone asked to reset your Space Portal password. A link works once, within an hour.",
                *links,
                "If it wasn't you, ignore this message. Your password stays as it is.\n",
            ]
        )
        # Waiting for the mail server would show that the account exists.
        threading.Thread(target=mail.send, args=[email, "Reset your password", body], daemon=True).start()


def is_mailed(token: str) -> bool:
    return "-" in token


def user_for_password_link(token: str) -> User:
    from allauth.account.forms import UserTokenForm

    token = token.strip()
    if is_mailed(token):
        user_id, _, key = token.partition("-")
        form = UserTokenForm({"uidb36": user_id, "key": key})
        if form.is_valid() and isinstance(user := form.reset_user, User) and user.is_active:
            return user
        advice = "Ask for another on the sign-in page."
    else:
        live = PasswordLink.objects.filter(expires_at__gt=timezone.now(), user__is_active=True)
        if link := live.filter(digest=digest(token)).select_related("user").first():
            return link.user
        advice = "Run `space password-link` for a new one."
    raise Invalid(
        f"This link has expired, was used or was replaced. {advice}", code="link_expired", field="token"
    )


def hash_new_password(request: HttpRequest, user: User, password: str, field: str = "password") -> str:
    """Slow, so call it outside a transaction."""
    try:
        get_adapter().clean_password(password, user)
    except ValidationError as error:
        raise Invalid(" ".join(error.messages), field=field) from None
    # Only the password tells two accounts with one address apart. Asking is a guess like any other.
    if namesakes := User.objects.filter(email=user.email).exclude(pk=user.pk):
        attempts.PASSWORDS.count(request, user.email or "")
        for other in namesakes:
            record_everywhere(other, "user.password_compared", why="another account has this address")
        if any(other.check_password(password) for other in namesakes):
            raise Invalid(
                "You already have an account with this address and password. Sign in to it, or choose "
                "another password for this one.",
                code="account_exists",
                field=field,
            )
    return make_password(password)


def set_password(request: HttpRequest, token: str, email: str, password: str) -> User:
    """Uses the link up and signs the user out everywhere. A refusal leaves the link working."""
    user = user_for_password_link(token)
    email_before = user.email
    if not is_mailed(token):
        user.email = clean_email(email.strip() or user.email or "")
    hashed = hash_new_password(request, user, password)
    with transaction.atomic():
        teammates = Member.objects.filter(tenant__members__user=user).exclude(user=user)
        if teammates.filter(user__email=user.email).exists():
            raise Invalid("Another member of your tenant has this email address.", field="email")
        user_for_password_link(token)
        _store(user, hashed)
        audit.identify(user)
        change = {"email_before": email_before} if email_before not in (None, user.email) else {}
        record_everywhere(user, "user.password_set", by="mail" if is_mailed(token) else "link", **change)
    return user


def confirm_password(request: HttpRequest, user: User, password: str, field: str = "password") -> None:
    """Before a change to the account, so that an unattended browser is not enough."""
    Proofs(request.session).require_whole(user)
    if not user.has_usable_password():
        return
    attempt = attempts.PASSWORDS.count(request, user.email or "")
    if not user.check_password(password):
        record_everywhere(user, "user.sign_in_failed", step="confirmation")
        raise Invalid("That is not your current password.", code="wrong_password", field=field)
    attempt.delete()


def change_password(request: HttpRequest, user: User, current_password: str, new_password: str) -> None:
    """Signs every other browser out."""
    if not user.has_usable_password():
        raise Forbidden("This account has no password. The operator can issue a link that sets one.")
    confirm_password(request, user, current_password, "current_password")
    hashed = hash_new_password(request, user, new_password, "new_password")
    with transaction.atomic():
        _store(user, hashed)
        end_sign_ins(user, but=request)
        record_everywhere(user, "user.password_changed")


def _store(user: User, hashed: str) -> None:
    if not User.objects.filter(pk=user.pk, password=user.password).update(email=user.email, password=hashed):
        raise Conflict("The password was changed a moment ago.", code="link_expired")
    user.password = hashed
    PasswordLink.objects.filter(user=user).delete()
