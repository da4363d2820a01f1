"""`space migrate`, `serve` and `worker`: a fleet's own processes. None keeps anything on its machine."""

import argparse
import asyncio
import logging
import os
import platform
import socket
import tempfile
import threading
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from space_portal import environment, fleet_checks, services
from space_portal.data_folder import DataFolder, FleetHome
from space_portal.environment import SettingError
from space_portal.operator import as_operator
from space_portal.process import StopRequest, allow_many_files, leave_soon, listen, say
from space_runtime.host import heap

log = logging.getLogger(__name__)


def add_parsers(commands: Any, listening: argparse.ArgumentParser) -> None:
    migrate = commands.add_parser("migrate", help="set up or upgrade a fleet's database and base template")
    migrate.add_argument("--keep-base", action="store_true", help="build no base template")
    migrate.set_defaults(run=_migrate)
    commands.add_parser("serve", parents=[listening], help="run one of a fleet's portals").set_defaults(
        run=_serve
    )
    commands.add_parser("worker", help="run a fleet's background jobs").set_defaults(run=_work)


def _home(folder: DataFolder) -> FleetHome:
    fleet_checks.check_environment()
    assert isinstance(folder, FleetHome)
    return folder


def _migrate(folder: DataFolder, options: argparse.Namespace) -> int:
    _home(folder).open_database(set_up=True)
    say(f"The database is up to date. Every portal and worker needs the files in {folder.secrets}.")
    if not options.keep_base:
        _publish_base()
    _invite_first_operator()
    return 0


def _publish_base() -> None:
    from sandboxes import vaults
    from sandboxes.fleet import leases
    from space_runtime.host import identity
    from space_runtime.layer import restore_folder
    from space_runtime.setup import default_cache, guest_tree, prepare
    from space_runtime.store import StoreError, open_store

    try:
        if identity.detect().mode == "single":
            raise SettingError(
                "This user has no subordinate ids, so its template would lack file owners and apt on every "
                "node. Run this as root, or as a user who has them, or give --keep-base."
            )
        vaults.store().vault_names()  # Before the minutes that a build takes.
        kit = prepare(default_cache(), None, say, retry=True)
        if not (kit.template and kit.interpreter):
            raise SettingError(" ".join(f"{problem.what} {problem.fix}" for problem in kit.problems))
        say("Putting the base template into the store")
        cached = open_store(kit.cache / "store")
        with tempfile.TemporaryDirectory(dir=kit.cache) as scratch:
            restore_folder(cached.public_vault(), kit.interpreter, Path(scratch))
            guest = guest_tree.publish(cached.public_vault(), Path(scratch))
        vaults.store().import_public(cached)
    except StoreError as error:
        raise SettingError(f"SPACE_STORE_URL can't be used. {error}") from None
    leases.publish_base(
        architecture=platform.machine(), template=kit.template, interpreter=kit.interpreter, guest=guest
    )


def _invite_first_operator() -> None:
    from django.conf import settings
    from django.db import transaction

    from tenants.actions.passwords import issue_password_link
    from tenants.actions.tenants import create_first_tenant
    from tenants.models import Tenant

    with as_operator(), transaction.atomic():
        if not Tenant.objects.exists():
            link = issue_password_link(create_first_tenant().user, settings.SPACE_PUBLIC_URL)
            say(f"Once a portal runs, open this link to become the operator. It works once:\n\n    {link}\n")


def _start(folder: DataFolder) -> StopRequest:
    os.environ.setdefault("SPACE_LOG_FORMAT", "json")
    allow_many_files()
    heap.begin_loading()
    _home(folder).open_existing()
    stop = StopRequest()
    stop.interrupts = False
    return stop


def _take_part(loop: asyncio.AbstractEventLoop, undo: ExitStack) -> None:
    from sandboxes import lifecycle
    from sandboxes.fleet import switchboard
    from space_portal.jobs import chores
    from tenants.coordination import hints

    heap.end_loading()
    switchboard.borrow_on(loop)
    hints.start()
    (own := chores()).start()
    undo.callback(own.stop)
    undo.callback(lifecycle.shutting_down.set)


def _serve(folder: DataFolder, options: argparse.Namespace) -> int:
    patience = environment.number("SPACE_STOP_SECONDS", 20, or_zero=True)
    os.environ.update(SPACE_HOST=(host := options.host.strip("[]")), SPACE_PORT=str(options.port))
    stop = _start(folder)

    from django.urls import get_resolver

    from sandboxes.fleet import relay
    from space_portal.asgi import application
    from space_portal.server.core import PortalServer

    get_resolver().reverse_dict  # noqa: B018 (loads every view now, not during the first request)
    for_relays = listen(*_relay_place())
    relay_host, relay_port = for_relays.getsockname()[:2]
    # Last, so that a proxy finds the port closed for as long as this portal can't answer.
    listener = listen(host, options.port)
    address = environment.local_url(host, listener.getsockname()[1])
    server = PortalServer(application, listener)
    server.loop.run_until_complete(
        relay.listen(for_relays, f"{environment.bracketed(relay_host)}:{relay_port}")
    )
    server.start()
    with ExitStack() as undo:
        undo.callback(server.close)
        _take_part(server.loop, undo)
        log.info("Serving at %s, and relaying at %s.", address, relay.own_address)
        while server.alive and not stop.asked:
            time.sleep(0.2)
        server.stop_listening()
        deadline = time.monotonic() + patience
        while server.alive and (server.requests or relay.calls) and time.monotonic() < deadline:
            time.sleep(0.05)
    return leave_soon(0 if stop.asked else 1)


def _relay_place() -> tuple[str, int]:
    """By default this machine's address on the way to the database, and any free port."""
    try:
        place = urlsplit(f"//{services.setting('SPACE_RELAY_ADDRESS')}")
        host, port = place.hostname, place.port or 0
    except ValueError:
        raise SettingError("SPACE_RELAY_ADDRESS must be HOST, HOST:PORT or :PORT.") from None
    if host in environment.EVERY_ADDRESS:
        raise SettingError(
            "SPACE_RELAY_ADDRESS must be an address at which the other portals reach this one."
        )
    database = (services.postgresql() or {}).get("HOST", "")
    if host or services.is_loopback(database):
        return host or environment.DEFAULT_HOST, port
    family, _, _, _, target = socket.getaddrinfo(database, 1, type=socket.SOCK_DGRAM)[0]
    with socket.socket(family, socket.SOCK_DGRAM) as finder:
        finder.connect(target)  # It sends nothing.
        return finder.getsockname()[0], port


def _work(folder: DataFolder, options: argparse.Namespace) -> int:
    stop = _start(folder)

    from space_portal.jobs import Jobs

    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="relays", daemon=True).start()
    with ExitStack() as undo:
        _take_part(loop, undo)
        (jobs := Jobs()).start()
        undo.callback(jobs.stop)
        log.info("Taking jobs.")
        while jobs.alive and not stop.asked:
            time.sleep(0.2)
    return leave_soon(0 if stop.asked else 1)
