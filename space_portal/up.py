"""`space up`: set up what is missing, serve, and leave nothing behind."""

import errno
import json
import os
import resource
import signal
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from types import FrameType
from typing import TYPE_CHECKING

from space_portal.data_folder import DataFolder, read_text, write_private
from space_portal.environment import SettingError
from space_portal.local_node import LocalNode
from space_portal.operator import as_operator

if TYPE_CHECKING:
    from tenants.models import Member

_OPEN_FILES = 32768  # Each request in flight holds a socket and the database's files.
_LATE_NODE_SECONDS = 60
_LAST_THREADS_SECONDS = 3


def say(text: str) -> None:
    with suppress(OSError):  # A closed terminal must not stop sessions from being saved.
        print(text, flush=True)


class StopRequest:
    """During set-up a signal interrupts. Once sessions may be running, it only asks."""

    def __init__(self) -> None:
        self.asked = False
        self.interrupts = True
        signal.signal(signal.SIGINT, self._on_signal)
        signal.signal(signal.SIGTERM, self._on_signal)
        if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # As it is under nohup.
            signal.signal(signal.SIGHUP, self._on_signal)

    def _on_signal(self, number: int, frame: FrameType | None) -> None:
        first, self.asked = not self.asked, True
        if first and self.interrupts:
            raise KeyboardInterrupt


def run(folder: DataFolder, host: str, port: int, *, demo: bool = False) -> int:
    stop = StopRequest()
    try:
        folder.create()
        folder.claim()
        listener = _listen(host, port)
        os.environ.update(SPACE_HOST=host, SPACE_PORT=str(listener.getsockname()[1]))
        _allow_many_files()
        say(f"Data folder: {folder.path}")
        folder.open_database()
        _prepare_kit(folder)
        owner = _own_member(folder)
        stop.interrupts = False
    except KeyboardInterrupt:
        say("Set-up was interrupted. It carries on when you run this again.")
        return 0
    status = _serve(folder, listener, owner, stop, demo=demo)
    say("Stopped.")
    # Python waits at exit for every pool's threads, and one may be stuck on a client that has gone.
    watchdog = threading.Timer(_LAST_THREADS_SECONDS, os._exit, [status])
    watchdog.daemon = True
    watchdog.start()
    return status


def _listen(host: str, port: int) -> socket.socket:
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        family, _, _, _, address = min(found, key=lambda entry: entry[0] != socket.AF_INET)
        return socket.create_server(address, family=family, backlog=1024, dualstack_ipv6=host == "::")
    except (OSError, ValueError) as error:
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            raise SettingError(f"Port {port} is in use. Choose another with --port; 0 picks one.") from None
        raise SettingError(f"Can't listen on {host}, port {port}: {error}") from None


def _allow_many_files() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, _OPEN_FILES)
    if 0 <= soft < wanted:
        with suppress(OSError, ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def _prepare_kit(folder: DataFolder) -> None:
    from space_runtime.setup import Kit, default_cache, prepare
    from space_runtime.store import open_store

    previous = Kit.load(folder.kit) if folder.kit.exists() else None
    prepare(default_cache(), open_store(folder.store), say, previous=previous).save(folder.kit)


def _own_member(folder: DataFolder) -> "Member":
    """Whom local.json acts as. If they are gone, the operator gets a new tenant, and never someone else's."""
    from django.db import transaction

    from tenants.actions.tenants import create_tenant
    from tenants.models import Member

    known = read_text(folder.own_member)
    if known and (owner := Member.objects.filter(pk=known).first()):
        return owner
    with as_operator(), transaction.atomic():
        owner = create_tenant("My team")
        owner.user.is_operator = True  # Whoever starts the server runs it.
        owner.user.save(update_fields=["is_operator"])
        write_private(folder.own_member, str(owner.pk))
    return owner


def _local_api_key(folder: DataFolder, owner: "Member") -> str:
    """The same key at every start, unless it was revoked."""
    from tenants.actions.api_keys import create_api_key
    from tenants.key_access import member_for_key

    path = folder.secrets / "local-api-key"
    if member_for_key(secret := read_text(path)) != owner:
        with as_operator():
            _, secret = create_api_key(owner, "local.json")
        write_private(path, secret)
    return secret


def _serve(
    folder: DataFolder, listener: socket.socket, owner: "Member", stop: StopRequest, *, demo: bool
) -> int:
    from django.conf import settings

    from sandboxes import local

    folder.remember_url(settings.SPACE_PUBLIC_URL)
    details = {"url": settings.SPACE_LOCAL_URL, "api_key": _local_api_key(folder, owner)}
    node = LocalNode(folder, settings.SPACE_LOCAL_URL, local.enrol_node())
    with ExitStack() as undo:
        undo.callback(node.stop)  # For a failure below. Otherwise it has stopped already, before the server.
        node.keep_running()  # It probes its backends while the rest is imported.

        from django.urls import get_resolver

        from space_portal.asgi import application
        from space_portal.jobs import Jobs
        from space_portal.server.core import PortalServer

        get_resolver().reverse_dict  # noqa: B018 (loads every view now, not during the first request)
        server, jobs = PortalServer(application, listener), Jobs()
        server.start()
        # The way out, from its last step to its first.
        undo.callback(server.close)
        undo.callback(node.stop)
        undo.callback(_pause_sessions, node)
        jobs.start()
        undo.callback(jobs.stop)
        undo.callback(setattr, server, "draining", True)
        undo.callback(folder.local_json.unlink, missing_ok=True)

        ready = greeted = False
        late = time.monotonic() + _LATE_NODE_SECONDS
        while server.alive and not stop.asked:
            node.keep_running()
            if not ready and local.node_is_linked():
                if not greeted:
                    _greet(owner)
                write_private(folder.local_json, json.dumps(details))
                say(f"An API key is in {folder.local_json}. Ctrl-C pauses sessions and stops.")
                ready = greeted = True
                if demo:
                    _start_demo(folder, owner, undo)
            elif not greeted and (node.deaths > 1 or time.monotonic() > late):
                say("The node hasn't started, so no session can run yet. Run `space doctor` to see why.")
                _greet(owner)
                greeted = True
            time.sleep(0.2 if ready else 0.02)
        say("Stopping: pausing running sessions first.")
    return 0 if stop.asked else 1


def _start_demo(folder: DataFolder, owner: "Member", undo: ExitStack) -> None:
    from space_portal.demo.runner import Demo

    demo = Demo(folder, owner, say)
    demo.start()
    undo.callback(demo.stop)


def _pause_sessions(node: LocalNode) -> None:
    from sandboxes import local

    with ThreadPoolExecutor(1) as pool:
        pausing = pool.submit(local.pause_all)
        while not pausing.done():
            node.keep_running()  # A node that dies now still holds sessions to be saved.
            time.sleep(0.02)
        pausing.result()


def _greet(owner: "Member") -> None:
    from django.conf import settings

    from sandboxes import local
    from tenants.actions.passwords import issue_password_link

    for problem in local.problems():
        say(f"Note: {problem}")
    say(f"\nSpace Portal is running at {settings.SPACE_PUBLIC_URL}")
    owner.user.refresh_from_db()
    if not owner.user.has_usable_password():
        link = issue_password_link(owner.user, settings.SPACE_PUBLIC_URL)
        say(f"Open this link to set your email and password. It works once:\n\n    {link}\n")
