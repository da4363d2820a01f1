"""Refuses the settings of a fleet that would put secrets or work at risk. It names all of them at once."""

import stat
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

from space_portal import environment, services
from space_portal.environment import SettingError
from space_portal.services import is_loopback, setting

_NEEDED = ("DATABASE_URL", "REDIS_URL", "SPACE_STORE_URL", "SPACE_PUBLIC_URL")
_LEAST_SECRET_LENGTH = 32
_OR_PRIVATE = "Or, if nobody else can read that network, set SPACE_PRIVATE_NETWORK=1."


def check_environment() -> None:
    if missing := [name for name in _NEEDED if not setting(name)]:
        raise SettingError(f"A fleet needs {', '.join(missing)}. See docs/fleet.md, or run `space up`.")
    _refuse([*_addresses(), *_connections(), *_secrets()])


def check_database() -> None:
    """With Django started."""
    from django.db import connection

    with connection.cursor() as cursor:
        cursor.execute(
            "SELECT name FROM pg_settings WHERE name IN ('fsync', 'synchronous_commit') AND setting = 'off'"
        )
        _refuse(
            [
                f"PostgreSQL has {name} off, so a crash could lose listed snapshots."
                for (name,) in cursor.fetchall()
            ]
        )


def _refuse(problems: list[str]) -> None:
    if problems:
        raise SettingError("\n  - ".join(["These settings are not safe:", *problems]))


def _addresses() -> Iterator[str]:
    public = urlsplit(environment.origin(setting("SPACE_PUBLIC_URL")))
    if is_loopback(public.hostname or ""):
        return
    if public.scheme != "https":
        yield "SPACE_PUBLIC_URL must be https: sign-ins, API keys and nodes' keys travel to it."
    if not setting("SPACE_PREVIEW_DOMAIN"):
        yield "SPACE_PREVIEW_DOMAIN must name a domain apart from the portal's, for what sandboxes serve."


def _connections() -> Iterator[str]:
    database, redis, store = services.postgresql(), urlsplit(services.redis_url()), services.store()
    assert database
    redis_is_near = is_loopback(redis.hostname or "")
    if not redis_is_near and not redis.password:
        yield "REDIS_URL has no password."
    if setting("SPACE_PRIVATE_NETWORK") == "1":
        return
    options = database["OPTIONS"]
    hosts = (database["HOST"] or setting("PGHOST"), options.get("hostaddr", setting("PGHOSTADDR")))
    if options.get("sslmode", setting("PGSSLMODE")) != "verify-full" and not all(map(is_loopback, hosts)):
        yield f"DATABASE_URL must end in ?sslmode=verify-full. {_OR_PRIVATE}"
    options = {"ssl_cert_reqs": "required"} | dict(parse_qsl(redis.query))
    unchecked = options["ssl_cert_reqs"] != "required" or "ssl_check_hostname" in options
    if not redis_is_near and (redis.scheme != "rediss" or unchecked):
        yield f"REDIS_URL must be rediss://, with its certificate checked. {_OR_PRIVATE}"
    if not isinstance(store, Path):
        endpoint = urlsplit(store.endpoint or setting("AWS_ENDPOINT_URL_S3") or setting("AWS_ENDPOINT_URL"))
        if endpoint.scheme == "http" and not is_loopback(endpoint.hostname or ""):
            yield f"The store's endpoint must be https. {_OR_PRIVATE}"


def _secrets() -> Iterator[str]:
    folder = services.secrets_dir()
    for path in (folder / "root-key", folder / "signing-key"):
        try:
            if len(path.read_text().strip()) < _LEAST_SECRET_LENGTH:
                yield f"{path} is too short. It holds 64 random hex digits."
            if path.stat().st_mode & stat.S_IROTH and folder.stat().st_mode & stat.S_IXOTH:
                yield f"Every user can read {path}. Run `chmod o= {path}`."
        except FileNotFoundError:
            continue  # Only `space migrate` and `space restore` go on without it.
        except (OSError, UnicodeError):
            yield f"{path} can't be read."
    if 0 < len(setting("SPACE_METRICS_TOKEN")) < _LEAST_SECRET_LENGTH:
        yield f"SPACE_METRICS_TOKEN must have at least {_LEAST_SECRET_LENGTH} characters."
