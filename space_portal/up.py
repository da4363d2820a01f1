"""`space up`: set up what is missing, serve, and leave nothing behind."""

import json
import os
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import TYPE_CHECKING

from space_portal import services
from space_portal.data_folder import DataFolder, read_text, write_private
from space_portal.environment import SettingError
from space_portal.node_process import NodeProcess
from space_portal.operator import as_operator
from space_portal.process import StopRequest, allow_many_files, leave_soon, listen, say
from space_runtime.host import heap

if TYPE_CHECKING:
    from tenants.models import Member

_LATE_NODE_SECONDS = 60
_OTHER_PORTAL_SECONDS = 5


def run(folder: DataFolder, host: str, port: int, *, demo: bool = False) -> int:
    if services.is_fleet():
        raise SettingError("SPACE_STORE_URL is set, as for a fleet. Run `space serve`, or unset it.")
    stop = StopRequest()
    heap.begin_loading()
    try:
        folder.create()
        folder.claim()
        listener = listen(host, port)
        os.environ.update(SPACE_HOST=host, SPACE_PORT=str(listener.getsockname()[1]))
        allow_many_files()
        say(f"Data folder: {folder.path}")
        if database := services.postgresql():
            say(f"Database: {database['NAME']} on PostgreSQL, from DATABASE_URL")
        folder.open_database()
        _prepare_kit(folder)
        owner = _own_member(folder)
        stop.interrupts = False
    except KeyboardInterrupt:
        say("Set-up was interrupted. It carries on when you run this again.")
        return 0
    from tenants.coordination import turns

    with turns.turn("the local node", _OTHER_PORTAL_SECONDS) as alone:
        if not alone:
            raise SettingError("Another `space up` is running on this database.")
        status = _serve(folder, listener, owner, stop, demo=demo)
    say("Stopped.")
    return leave_soon(status)


def _prepare_kit(folder: DataFolder) -> None:
    from space_runtime.setup import Kit, default_cache, prepare
    from space_runtime.store import open_store

    previous = Kit.load(folder.kit) if folder.kit.exists() else None
    prepare(default_cache(), open_store(folder.store), say, previous=previous).save(folder.kit)


def _own_member(folder: DataFolder) -> "Member":
    """Whom local.json acts as. If they are gone, the operator gets a new tenant, and never someone else's."""
    from django.db import transaction

    from tenants.actions.tenants import create_first_tenant
    from tenants.models import Member

    known = read_text(folder.own_member)
    if known and (owner := Member.objects.filter(pk=known).first()):
        return owner
    with as_operator(), transaction.atomic():
        owner = create_first_tenant()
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
    from tenants.coordination.sqlite.base import keep_connections

    keep_connections()
    folder.remember_url(settings.SPACE_PUBLIC_URL)
    details = {"url": settings.SPACE_LOCAL_URL, "api_key": _local_api_key(folder, owner)}
    node = NodeProcess(
        folder.node, folder.kit, settings.SPACE_LOCAL_URL, local.enrol_node(), store=folder.store
    )
    with ExitStack() as undo:
        undo.callback(node.stop)  # For a failure below. Otherwise it has stopped already, before the server.
        node.keep_running()  # It probes its backends while the rest is imported.

        from django.urls import get_resolver

        from space_portal.asgi import application
        from space_portal.jobs import Jobs, chores
        from space_portal.server.core import PortalServer

        get_resolver().reverse_dict  # noqa: B018 (loads every view now, not during the first request)
        server, jobs = PortalServer(application, listener), Jobs()
        heap.end_loading()
        server.start()
        # The way out, from its last step to its first.
        undo.callback(server.close)
        undo.callback(node.stop)
        undo.callback(_pause_sessions, node)
        for background in (jobs, chores()):
            background.start()
            undo.callback(background.stop)
        undo.callback(setattr, server, "draining", True)
        undo.callback(folder.local_json.unlink, missing_ok=True)

        ready = greeted = False
        late = time.monotonic() + _LATE_NODE_SECONDS
        while server.alive and not stop.asked:
            node.keep_running()
            if not ready and local.node_is_linked():
                if greeted:
                    say("The node has started now.")
                else:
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


def _pause_sessions(node: NodeProcess) -> None:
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
