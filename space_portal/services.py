"""The database, Redis and the store, as the environment names them. No message repeats a URL's password."""

import os
from ipaddress import IPv4Network, IPv6Network, ip_address, ip_network
from pathlib import Path
from typing import Any
from urllib.parse import SplitResult, parse_qsl, unquote, urlsplit

from space_portal import environment
from space_portal.environment import SettingError
from space_runtime.store.locations import Location, parse_location

_IDLE_TRANSACTION_SECONDS = 15
_POOL_WAIT_SECONDS = 10


def setting(name: str) -> str:
    return os.environ.get(name, "").strip()


def is_fleet() -> bool:
    """By a setting of our own: a shell may have the other two set for some other program."""
    return bool(setting("SPACE_STORE_URL"))


def secrets_dir() -> Path:
    return Path(setting("SPACE_SECRETS_DIR") or environment.data_dir() / "secrets").expanduser().absolute()


def is_loopback(host: str) -> bool:
    """A path or nothing stands for a Unix socket."""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host in ("", "localhost") or host.endswith(".localhost") or host.startswith("/")


def split(name: str, schemes: tuple[str, ...], example: str) -> SplitResult:
    try:
        parts = urlsplit(setting(name))
        if parts.scheme in schemes and not parts.fragment and "@" not in parts.path and parts.port != 0:
            return parts
    except ValueError:
        pass
    raise SettingError(f"{name} must look like {example}, with / ? # @ in a password percent-encoded.")


def sqlite(path: Path | str) -> dict[str, Any]:
    options = {
        # A deferred transaction that turns into a write fails at once instead of waiting its turn.
        "transaction_mode": "IMMEDIATE",
        "timeout": 30,
        # FULL: a listed snapshot survives a power cut. secure_delete: a deleted key leaves no copy.
        # cache_size, in KiB: each of some fifty threads has a cache, which any other's write empties.
        "init_command": (
            "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA secure_delete=ON; "
            "PRAGMA cache_size=-256"
        ),
    }
    # pytest-django takes only Django's own engine for SQLite, and would otherwise make files.
    in_tests = {"NAME": ":memory:"}
    return {"ENGINE": "tenants.coordination.sqlite", "NAME": path, "OPTIONS": options, "TEST": in_tests}


def postgresql() -> dict[str, Any] | None:
    """As an entry of Django's DATABASES."""
    if not setting("DATABASE_URL"):
        return None
    parts = split("DATABASE_URL", ("postgres", "postgresql"), "postgresql://USER:PASSWORD@HOST/NAME")
    options: dict[str, Any] = dict(parse_qsl(parts.query))
    if not (name := unquote(parts.path.strip("/"))):
        raise SettingError("DATABASE_URL must end in the name of a database.")
    if is_fleet():  # Or a portal that hangs in a transaction would stop its tenant on all the others.
        timeout = f"-c idle_in_transaction_session_timeout={_IDLE_TRANSACTION_SECONDS}s"
        options["options"] = f"{timeout} {options.get('options', '')}".strip()
    size = int(environment.number("SPACE_DATABASE_CONNECTIONS", 16)) or 1
    pool = {"min_size": 1, "max_size": size, "timeout": _POOL_WAIT_SECONDS, "reconnect_timeout": 3}
    patience = {
        "connect_timeout": 5,
        "tcp_user_timeout": 15_000,
        "keepalives_idle": 10,
        "keepalives_interval": 2,
    }
    return {
        "ENGINE": "tenants.coordination.postgresql",
        "NAME": name,
        "USER": unquote(parts.username or ""),
        "PASSWORD": unquote(parts.password or ""),
        "HOST": options.pop("host", unquote(parts.hostname or "")),
        "PORT": parts.port or options.pop("port", ""),
        "DISABLE_SERVER_SIDE_CURSORS": True,  # They would keep a connection from the pool.
        "OPTIONS": {"application_name": "space-portal", **patience, **options, "pool": pool},
    }


def redis_url() -> str:
    if not is_fleet():
        return ""
    split("REDIS_URL", ("redis", "rediss"), "rediss://:PASSWORD@HOST:6379/0")
    return setting("REDIS_URL")


def store() -> Location:
    try:
        return parse_location(setting("SPACE_STORE_URL")) if is_fleet() else environment.data_dir() / "store"
    except ValueError as error:
        raise SettingError(f"SPACE_STORE_URL {error}") from None


def trusted_proxies() -> list[IPv4Network | IPv6Network]:
    try:
        given = setting("SPACE_TRUSTED_PROXIES").replace(",", " ").split()
        networks = [ip_network(each, strict=False) for each in given]
    except ValueError:
        raise SettingError(
            "SPACE_TRUSTED_PROXIES must list addresses or ranges, such as 10.0.0.0/8."
        ) from None
    if any(network.prefixlen == 0 for network in networks):
        raise SettingError(
            "SPACE_TRUSTED_PROXIES must not hold every address: any visitor could then name any."
        )
    return networks
