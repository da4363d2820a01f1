"""The ASGI application for previews. A websocket reaches it as a request that is answered with 101."""

import asyncio
from urllib.parse import urlencode

from django.conf import settings
from django.urls import reverse

from ports.admission import Admission, Carrier, Claim, admit
from ports.connections import Waking, connect
from ports.origins import OWN_PATH, Preview
from ports.preview import entrance, own_replies, queue
from ports.preview.proxy import Proxy
from ports.preview.request import SAFE_METHODS, Request
from sandboxes.consumers.asgi import Receive, Scope, Send, until_first_ends
from tenants import audit
from tenants.errors import Forbidden, Invalid, NotFound, SpaceError, Unauthenticated
from tenants.standing import RECHECK_SECONDS


async def serve_preview(scope: Scope, receive: Receive, send: Send) -> None:
    request = Request(scope, receive, send)
    preview = Preview.at(request.header(b"host"))
    try:
        if preview is None:
            raise NotFound("A preview's name starts with a port, a dash and a session's id.")
        if not request.target.startswith(b"/") or request.method == "CONNECT":
            raise Invalid("A preview is no proxy. Ask for a path.")
        if request.header(b"service-worker"):
            # One would see the tickets and share links of later visits, and run on after access has ended.
            raise Forbidden("A preview can't install a service worker.", code="service_worker")
        if f"{request.path}/".startswith(f"{OWN_PATH}/"):
            await entrance.serve(request, preview)
        else:
            await _pass_on(request, preview)
    except SpaceError as error:
        # Otherwise the server breaks the connection, so that half a reply is not taken for a whole one.
        if not request.answered:
            await _refuse(request, preview, error)


async def _pass_on(request: Request, preview: Preview) -> None:
    claim = request.claim(preview)
    if claim is None:
        raise Unauthenticated(
            "This preview is private. Send an API key or a share link's token "
            "in the header `Space-Authorization: Bearer TOKEN`."
        )
    by_cookie = claim.carrier is Carrier.COOKIE
    if by_cookie and request.is_from_elsewhere and not request.is_navigation:
        raise Forbidden("Only the preview's own pages may use its cookie.", code="cross_origin")
    admission = await _admit(request, claim)
    # A forgotten tab dials its websocket again and again, and would undo every pause.
    waking = Waking.NEVER if by_cookie and request.is_websocket else admission.waking

    async def exchange() -> None:
        session, port = admission.session, preview.port
        async with queue.turn(session.pk), connect(session, "port.connect", {"port": port}, waking) as to:
            await Proxy(request, port, to).run()

    async def keep_checking() -> None:
        while True:
            await asyncio.sleep(RECHECK_SECONDS)
            await _admit(request, claim)

    with audit.acting_as(admission.actor):
        await until_first_ends(exchange(), keep_checking())


async def _admit(request: Request, claim: Claim) -> Admission:
    admission = await admit(claim)
    if not admission.interactive and (request.is_websocket or request.method not in SAFE_METHODS):
        raise Forbidden(
            "You may only look at this preview: GET, HEAD and OPTIONS, and no websockets.", code="read_only"
        )
    return admission


async def _refuse(request: Request, preview: Preview | None, error: SpaceError) -> None:
    if preview is None or error.status != 401:
        return await own_replies.refuse(request, error)
    door = reverse("ports:open", args=[preview.session_id, preview.port])
    wanted = "/" if request.path.startswith(OWN_PATH) else request.target.decode()
    sign_in_url = f"{settings.SPACE_PUBLIC_URL}{door}?{urlencode({'path': wanted})}"
    if request.is_navigation and error.code == Unauthenticated.code:
        return await own_replies.reply(request, 303, {"Location": sign_in_url})
    await own_replies.refuse(request, error, sign_in_url)
