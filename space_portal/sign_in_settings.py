"""The settings of django-allauth and of outgoing mail. `settings` takes them all."""

import os
from email.utils import parseaddr

from space_portal.environment import SettingError

AUTH_USER_MODEL = "tenants.User"
AUTHENTICATION_BACKENDS = ["allauth.account.auth_backends.AuthenticationBackend"]
AUTH_PASSWORD_VALIDATORS = [
    {
        "NAME": "django.contrib.auth.password_validation.MinimumLengthValidator",
        "OPTIONS": {"min_length": 10},
    },
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
]
LOGIN_URL = "tenants:sign_in"
PASSWORD_RESET_TIMEOUT = 3600

ACCOUNT_LOGIN_METHODS = {"email"}
ACCOUNT_SIGNUP_FIELDS = ["email*", "password1*"]  # Its checks want these. No sign-up route is mounted.
ACCOUNT_USER_MODEL_USERNAME_FIELD = None
ACCOUNT_EMAIL_VERIFICATION = "none"

MFA_ADAPTER = "tenants.identity.authenticators.SealingAdapter"
MFA_SUPPORTED_TYPES = ["totp", "recovery_codes"]
MFA_TOTP_ISSUER = "Space Portal"
MFA_TOTP_TOLERANCE = 1
MFA_RECOVERY_CODE_DIGITS = 12

SOCIALACCOUNT_ADAPTER = "tenants.identity.oidc.GuardedAdapter"

_USUAL_PORTS = {"starttls": 587, "tls": 465, "none": 25}
_SECURITY = os.environ.get("SPACE_SMTP_SECURITY", "").strip().lower() or "starttls"
if _SECURITY not in _USUAL_PORTS:
    raise SettingError(f"SPACE_SMTP_SECURITY must be one of {', '.join(_USUAL_PORTS)}.")
_PORT = os.environ.get("SPACE_SMTP_PORT", "").strip() or str(_USUAL_PORTS[_SECURITY])
if not (_PORT.isdecimal() and len(_PORT) <= 5 and 0 < int(_PORT) <= 65535):
    raise SettingError(f"SPACE_SMTP_PORT must be a port from 1 to 65535, not {_PORT!r}.")

EMAIL_HOST = os.environ.get("SPACE_SMTP_HOST", "").strip()
EMAIL_PORT = int(_PORT)
EMAIL_HOST_USER = os.environ.get("SPACE_SMTP_USER", "")
EMAIL_HOST_PASSWORD = os.environ.get("SPACE_SMTP_PASSWORD", "")
EMAIL_USE_TLS = _SECURITY == "starttls"
EMAIL_USE_SSL = _SECURITY == "tls"
EMAIL_TIMEOUT = 10
DEFAULT_FROM_EMAIL = os.environ.get("SPACE_MAIL_FROM", "").strip()
if EMAIL_HOST and "@" not in parseaddr(DEFAULT_FROM_EMAIL)[1]:
    raise SettingError("With SPACE_SMTP_HOST, SPACE_MAIL_FROM must be the address that mail comes from.")
