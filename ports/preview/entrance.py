"""The two addresses at which a browser gets a preview's cookie."""

from functools import partial
from urllib.parse import parse_qsl

from ports import origins
from ports.actions.passes import redeem_ticket
from ports.admission import SHARE_PREFIX, Carrier, admit
from ports.limits import MAX_SHARE_SECONDS, PASS_SECONDS
from ports.origins import ENTER_PATH, SHARE_PATH, Preview
from ports.preview import own_replies
from ports.preview.request import ACCESS_HEADER, Request, cookie_name
from sandboxes.threads import in_thread
from tenants.access import bearer_token
from tenants.errors import Forbidden, NotFound, Unauthenticated


async def serve(request: Request, preview: Preview) -> None:
    route = request.method, request.path
    if route == ("GET", ENTER_PATH):
        query = dict(parse_qsl(request.scope["query_string"].decode("latin-1")))
        token = await in_thread(partial(redeem_ticket, preview, query.get("ticket", "")))
        onwards = {"Location": origins.local_path(query.get("next", ""))}
        await own_replies.reply(request, 303, onwards | _cookie(token, PASS_SECONDS))
    elif route in (("GET", SHARE_PATH), ("HEAD", SHARE_PATH)):
        await own_replies.page(request, 200, "ports/preview/share.html")
    elif route == ("POST", SHARE_PATH):
        token = bearer_token(request.header(ACCESS_HEADER))
        if request.is_from_elsewhere:
            raise Forbidden("Open the share link itself.", code="cross_origin")
        if not token.startswith(SHARE_PREFIX):
            raise Unauthenticated("This link is incomplete. Copy all of it, with the part after the #.")
        await admit(request.claim_of(preview, token, Carrier.HEADER))
        await own_replies.reply(request, 200, _cookie(token, MAX_SHARE_SECONDS))
    else:
        raise NotFound(f"Paths under {origins.OWN_PATH} are kept for signing in to the preview.")


def _cookie(token: str, seconds: int) -> dict[str, str]:
    attributes = f"Path=/; Max-Age={seconds}; HttpOnly; SameSite=Lax" + "; Secure" * origins.is_secure()
    return {"Set-Cookie": f"{cookie_name()}={token}; {attributes}"}
