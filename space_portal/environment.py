"""Reads and checks the operator's settings. Needs no Django, so the command line can use it first."""

import math
import os
import re
from pathlib import Path
from urllib.parse import urlsplit

DEFAULT_HOST = "127.0.0.1"
DEFAULT_PORT = 8000
EVERY_ADDRESS = {"0.0.0.0": "127.0.0.1", "::": "::1"}  # Each with the loopback address that reaches it.


class SettingError(ValueError):
    """The message names the setting and says what it takes."""


def data_dir() -> Path:
    if chosen := os.environ.get("SPACE_DATA_DIR"):
        return Path(chosen).expanduser().resolve()
    base = Path(os.environ.get("XDG_DATA_HOME", ""))
    return ((base if base.is_absolute() else Path.home() / ".local/share") / "space-portal").resolve()


def number(name: str, default: float, *, or_zero: bool = False) -> float:
    text = os.environ.get(name, "").strip()
    try:
        value = float(text) if text else default
    except ValueError:
        value = math.nan
    if not (0 < value < math.inf or (or_zero and value == 0)):
        wanted = "zero or a number above it" if or_zero else "a number above zero"
        raise SettingError(f"{name} must be {wanted}, not {text!r}.")
    return value


def origin(url: str) -> str:
    """The URL as a browser writes it in an Origin header."""
    problem = SettingError(
        "The public URL must be a scheme and a host with no path, such as https://space.example.com."
    )
    try:
        parts = urlsplit(url.strip())
        port = parts.port
        host = (parts.hostname or "").encode("idna").decode()
    except ValueError:
        raise problem from None
    extras = parts.path.strip("/") or parts.query or parts.fragment or parts.username
    if parts.scheme not in ("http", "https") or not host or extras:
        raise problem
    usual_port = port in (None, {"http": 80, "https": 443}[parts.scheme])
    return f"{parts.scheme}://{bracketed(host)}" + ("" if usual_port else f":{port}")


def preview_url(portal_url: str, local_port: int) -> str:
    """With the portal's scheme, and its port unless the domain names one."""
    text = os.environ.get("SPACE_PREVIEW_DOMAIN", "").strip()
    if not text:
        return origin(f"http://localhost:{local_port}")
    portal = urlsplit(portal_url)
    domain = text.rpartition("://")[2].removeprefix("*").strip("./")
    if portal.port and ":" not in domain:
        domain += f":{portal.port}"
    try:
        url = origin(f"{portal.scheme}://{domain}")
    except SettingError:
        url = ""
    name = urlsplit(url).hostname or ""
    if not re.fullmatch(r"([a-z0-9-]+\.)*[a-z][a-z0-9-]*", name):
        raise SettingError("SPACE_PREVIEW_DOMAIN must be a domain, such as previews.example.net.")
    if f".{portal.hostname}".endswith(f".{name}"):
        raise SettingError("SPACE_PREVIEW_DOMAIN must not contain the portal's own host name.")
    return url


def bracketed(host: str) -> str:
    return f"[{host}]" if ":" in host else host


def local_url(host: str, port: int) -> str:
    """Where a program on this machine reaches a portal that listens there."""
    return f"http://{bracketed(EVERY_ADDRESS.get(host, host))}:{port}"


def log_level(default: str) -> str:
    levels = ("debug", "info", "warning", "error")
    level = os.environ.get("SPACE_LOG_LEVEL", "").strip().lower() or default
    if level not in levels:
        raise SettingError(f"SPACE_LOG_LEVEL must be one of {', '.join(levels)}.")
    return level.upper()
