"""The real server, handler and middleware around views that misbehave on demand. Runs as a child process."""

import asyncio
import hashlib
import json
import os
import socket
import sys
import threading

import django

os.environ["DJANGO_SETTINGS_MODULE"] = "space_portal.settings"
django.setup()

from django.conf import settings  # noqa: E402
from django.http import HttpResponse, JsonResponse, StreamingHttpResponse  # noqa: E402
from django.urls import path  # noqa: E402
from django.views.decorators.csrf import csrf_exempt  # noqa: E402
from rest_framework.decorators import api_view, permission_classes  # noqa: E402
from rest_framework.response import Response  # noqa: E402

from space_portal import error_views  # noqa: E402
from space_portal.server.core import PortalServer  # noqa: E402
from space_portal.server.handler import StreamingHandler  # noqa: E402
from tenants.bodies import upload  # noqa: E402

MIB = 1024 * 1024
notes = {"csrf_cookie": settings.CSRF_COOKIE_NAME}
gates = {}


def gate(name):
    return gates.setdefault(name, threading.Event())


@api_view(["PUT"])
@permission_classes([])
def take_upload(request, name):
    body = upload(request, int(request.GET["limit"]) if "limit" in request.GET else None)
    notes[name] = "started"
    if "hold" in request.GET:
        gate(name).wait()
    digest = hashlib.sha256()
    try:
        while chunk := body.read(100_000):
            digest.update(chunk)
    except Exception as error:
        notes[name] = type(error).__name__
        raise
    notes[name] = "whole"
    return Response(digest.hexdigest())


@csrf_exempt
async def take_upload_on_the_loop(request):
    return JsonResponse({"bytes": sum([len(chunk) async for chunk in upload(request)])})


@api_view(["POST"])
@permission_classes([])
def echo(request):
    return Response(request.data)


@api_view(["PUT"])
def guarded(request):
    return Response(len(upload(request).read()))


def download(request, name):
    def parts():
        try:
            for count in range(int(request.GET["mib"])):
                notes[name] = count
                yield bytes(MIB)
            if "fail" in request.GET:
                raise RuntimeError("on purpose")
        finally:
            notes[name] = "closed"

    async def async_parts():
        for part in parts():
            yield part

    return StreamingHttpResponse(async_parts() if request.GET.get("kind") == "async" else parts())


def wait(request, name):
    notes.setdefault(name, []).append(1)
    gate(name).wait()
    return HttpResponse("released")


def release(request, name):
    gate(name).set()
    return HttpResponse()


def crash(request):
    raise RuntimeError(f"on purpose, at {request.get_full_path()}")


def state(request):
    return JsonResponse({**notes, "connections": len(server.transports), "threads": threading.active_count()})


handler400, handler404, handler500 = error_views.bad_request, error_views.not_found, error_views.server_error
urlpatterns = [
    path("upload/<name>", take_upload),
    path("async-upload", take_upload_on_the_loop),
    path("echo", echo),
    path("guarded", guarded),
    path("form", lambda request: HttpResponse()),
    path("download/<name>", download),
    path("wait/<name>", wait),
    path("release/<name>", release),
    path("crash", crash),
    path("state", state),
]


async def websocket(scope, receive, send):
    _, kind, name = scope["path"].split("/")
    await receive()
    if kind == "refuse":
        return await send({"type": "websocket.close"})
    if kind == "crash-early":
        raise RuntimeError("on purpose")
    await send({"type": "websocket.accept"})
    if kind == "crash":
        raise RuntimeError("on purpose")
    if kind == "flood":
        for count in range(400):
            notes[name] = count
            await send({"type": "websocket.send", "bytes": bytes(MIB // 4)})
    if kind == "deaf":
        await asyncio.to_thread(gate(name).wait)
    while (message := await receive())["type"] == "websocket.receive":
        await send({"type": "websocket.send", "text": json.dumps(len(message["bytes"]))})
    notes[name] = "closed"


async def application(scope, receive, send):
    await (http if scope["type"] == "http" else websocket)(scope, receive, send)


if __name__ == "__main__":
    settings.ROOT_URLCONF = __name__
    http = StreamingHandler()
    server = PortalServer(application, socket.socket(fileno=int(sys.argv[1])))
    server.start()
    sys.stdin.read()
    os._exit(0)
