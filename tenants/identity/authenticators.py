"""Authenticator apps and recovery codes, on allauth's model and algorithms."""

import base64
import re
import secrets
from contextlib import suppress

from allauth.mfa.adapter import DefaultMFAAdapter, get_adapter
from allauth.mfa.models import Authenticator
from allauth.mfa.recovery_codes.internal.auth import RecoveryCodes
from allauth.mfa.totp.internal import auth as totp
from django.db import transaction

from tenants.identity.sealing import seal, unseal
from tenants.models import User

new_secret = totp.generate_totp_secret


class SealingAdapter(DefaultMFAAdapter):  # type: ignore[misc]
    def encrypt(self, text: str) -> str:
        return seal(text, "second step")

    def decrypt(self, encrypted_text: str) -> str:
        return unseal(encrypted_text, "second step")


def app_of(user: User) -> Authenticator | None:
    return Authenticator.objects.filter(user=user, type=Authenticator.Type.TOTP).first()


def setup_url(user: User, secret: str) -> str:
    return str(get_adapter().build_totp_url(user, secret))


def qr_image(url: str) -> str:
    """As a data URL, which the content security policy allows for images."""
    return (
        "data:image/svg+xml;base64," + base64.b64encode(get_adapter().build_totp_svg(url).encode()).decode()
    )


def time_step_of(secret: str, code: str) -> int | None:
    """The step that the code is right for, if it is one of those accepted now."""
    for step in totp.yield_hotp_counters_from_time():
        if secrets.compare_digest(totp.format_hotp_value(totp.hotp_value(secret, step)), _digits(code)):
            return int(step)
    return None


def enrol(user: User, secret: str, step: int) -> Authenticator:
    remove_all(user)
    app = totp.TOTP.activate(user, secret).instance
    _spend(app, step)
    return app


def remove_all(user: User) -> None:
    Authenticator.objects.filter(user=user).delete()


def new_recovery_codes(user: User) -> list[str]:
    Authenticator.objects.filter(user=user, type=Authenticator.Type.RECOVERY_CODES).delete()
    return ["-".join(re.findall("....", code)) for code in RecoveryCodes.activate(user).generate_codes()]


def recovery_codes_left(user: User) -> int:
    rows = Authenticator.objects.filter(user=user, type=Authenticator.Type.RECOVERY_CODES)
    return sum(len(RecoveryCodes(row).get_unused_codes()) for row in rows)


@transaction.atomic
def use_code(user: User, code: str) -> str | None:
    """`totp` or `recovery_code` if it is right. Each works once."""
    rows = {row.type: row for row in Authenticator.objects.select_for_update().filter(user=user)}
    with suppress(KeyError):
        app = rows[Authenticator.Type.TOTP]
        step = time_step_of(get_adapter().decrypt(app.data["secret"]), code)
        if step is not None and step > app.data["last_step"]:
            _spend(app, step)
            return "totp"
        if RecoveryCodes(rows[Authenticator.Type.RECOVERY_CODES]).validate_code(_digits(code)):
            return "recovery_code"
    return None


def _spend(app: Authenticator, step: int) -> None:
    """allauth remembers used codes in a cache, which another process wouldn't see."""
    app.data["last_step"] = step
    app.save(update_fields=["data"])


def _digits(code: str) -> str:
    return re.sub(r"[^0-9]", "", code)
