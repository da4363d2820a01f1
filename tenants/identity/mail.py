"""Mail through the operator's SMTP server, if there is one."""

import logging
from smtplib import SMTPException
from urllib.parse import urlsplit

from django.conf import settings
from django.core.mail import DNS_NAME, send_mail

logger = logging.getLogger(__name__)


def is_set_up() -> bool:
    return bool(settings.EMAIL_HOST)


def send(to: str, subject: str, body: str) -> bool:
    """Whether the server took it."""
    # Django would look up this machine's own name, which can take seconds, and put it in each message.
    vars(DNS_NAME)["_fqdn"] = urlsplit(settings.SPACE_PUBLIC_URL).hostname
    try:
        send_mail(" ".join(subject.split()), body, None, [to])
    except (OSError, SMTPException, ValueError) as error:
        # Not the server's words, which may quote the message and its link.
        code = getattr(error, "smtp_code", None) or getattr(error, "strerror", None) or ""
        logger.warning("Mail through %s failed: %s %s", settings.EMAIL_HOST, type(error).__name__, code)
        return False
    return True
