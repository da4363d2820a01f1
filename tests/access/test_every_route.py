"""Every URL, REST route and websocket, as each kind of caller. A new one must go into expectations.txt."""

import re
from functools import cache
from pathlib import Path

import pytest
from django.urls import get_resolver
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from space_portal.asgi import WEBSOCKET_ROUTES
from space_runtime.wire import NODE_PROTOCOL
from tests.access.world import MARK, World
from tests.support.oidc import Provider
from tests.support.people import HTMX, Person

ROLES = ("viewer", "member", "admin", "owner")
REST_METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE")
# Where a page that is open sends its reader once its object has gone.
_LISTS = ("/app/sessions", "/app/credentials")


@cache
def expectations():
    found, prefix = {}, ""
    for line in Path(__file__).with_name("expectations.txt").read_text().splitlines():
        if line.startswith("["):
            prefix = line.strip("[]")
        elif line and not line.startswith("#"):
            (least, *methods), routes = (part.split() for part in line.split(":"))
            for route in routes:
                whole = prefix + re.sub(r"^S", "sessions/<id>", route).strip(".")
                found.setdefault(whole, {}).update(dict.fromkeys(methods, least))
    return found


def routes_in(patterns, prefix="/"):
    for each in patterns:
        route = prefix + re.sub(r"<\w+:", "<", str(each.pattern))
        yield from routes_in(each.url_patterns, route) if hasattr(each, "url_patterns") else [route]


def test_every_route_has_an_expectation():
    assert set(routes_in([*get_resolver().url_patterns, *WEBSOCKET_ROUTES])) == set(expectations())


class Walk:
    def __init__(self, portal, provider):
        self.portal, self.world = portal, World(portal, provider)
        self.people = {role: Person(portal, self.world.tenant, role) for role in ROLES}
        theirs = portal.new_tenant().tenant_id
        self.people["stranger"] = Person(portal, theirs, "owner")
        self.people["operator"] = Person(portal, theirs, "owner", operator=True)
        self.nobody = portal.client()

    def outcome(self, who, method, route, *, by_cookie):
        """`admitted` is any answer that only an admitted caller gets, such as a 400 for the empty form."""
        world, person = self.world, self.people.get(who)
        if "/sso" in route or "/provider" in route:
            world.connect_provider(world.api)
            world.connect_provider(self.people["stranger"].api)
        query = {"path": "image" if "image" in route else "file"} if "/<" in route else {}
        if re.search("/terminals|/recordings", route):
            query = {"name": world.get("terminal")}
        if route.endswith("/commands/stop"):
            query = {"id": world.get("command_id")}
        if route.endswith("/events/stream"):
            query = {"after": 2**40}  # Refused, where a stream would never end.
        url = self.portal.url + world.address(route)
        if method == "WEBSOCKET":
            return self._dial(url, person, by_cookie)
        client = self.nobody if person is None else person.browser if by_cookie else person.api
        if route.startswith("/app/"):
            reply = client.request(
                method, url, params=query, headers=HTMX if person else self._guest_headers()
            )
        else:
            reply = client.request(
                method, url, params=query, json={"unknown": 1} if method[0] == "P" else None
            )
        self.nobody.cookies.clear()
        if method != "GET" and reply.status_code < 400 and person:
            if "sign-out" in route or "current" in route:
                person.sign_in()
            if "/encryption" in route:
                person.api.post("/encryption-key/restore")
            world.mend(route)
        if who in (None, "stranger") or (who == "operator" and "/operator" not in route):
            assert MARK not in reply.text, (who, method, route)
        return _meaning(reply)

    def _guest_headers(self):
        """A good CSRF token and no sign-in."""
        owner = self.people["owner"]
        name, token = next(pair for pair in owner.cookies.items() if "csrf" in pair[0])
        return {"Cookie": f"{name}={token}", "X-CSRFToken": token}

    def _dial(self, url, person, by_cookie):
        headers = {}
        if person and by_cookie:
            headers = {"Cookie": person.cookie_header, "Origin": self.portal.url}
        elif person:
            headers = {"Authorization": f"Bearer {person.key}"}
        self.world.get("terminal")
        protocols = [NODE_PROTOCOL] if url.endswith("/node") else None
        try:
            with connect(
                f"ws{url[4:]}", additional_headers=headers, subprotocols=protocols, proxy=None
            ) as open_:
                first = open_.recv(60) if "/terminal" in url else ""
        except (InvalidStatus, ConnectionClosed):
            return "shut"
        return "shut" if '"error"' in first else "admitted"


def _meaning(reply):
    if reply.status_code == 302 and reply.headers["Location"].startswith("/app/sign-in?next="):
        return "unknown"
    if reply.request.method == "GET" and reply.headers.get("HX-Redirect") in _LISTS:
        return "hidden"
    meanings = {401: "unknown", 403: "forbidden", 404: "hidden", 405: "no such method"}
    return meanings.get(reply.status_code, "admitted" if reply.status_code < 500 else reply.text[:200])


def expected(who, least, route, *, by_cookie):
    if least == "anyone":
        return "admitted"
    if least == "token":
        return "forbidden"
    if least == "monitor":
        return "hidden"
    if who is None or least == "bearer":
        return "unknown"
    if least == "operator":
        return "admitted" if who == "operator" else "forbidden"
    if least == "browser":
        return "admitted" if by_cookie else "forbidden"
    if who not in ROLES:
        return "hidden" if "<id>" in route else "admitted"
    if ROLES.index(who) >= ROLES.index(least):
        return "admitted"
    # Someone else's key is not even listed for them.
    return "hidden" if "keys/<id>" in route else "forbidden"


@pytest.fixture(scope="module")
def walk(portal):
    with Provider() as provider:
        made = Walk(portal, provider)
        yield made
        made.world.box.delete()


@pytest.mark.parametrize("route", expectations())
def test_each_caller_gets_what_is_expected(walk, route):
    methods, wrong = expectations()[route], []
    in_api = route.startswith("/api/")
    for method, least in methods.items():
        ways = (False, True) if least == "browser" or method == "WEBSOCKET" else (not in_api,)
        for by_cookie in ways:
            for who in (None, "stranger", "operator", *ROLES):
                wanted = expected(who, least, route, by_cookie=by_cookie)
                if method == "WEBSOCKET" and wanted != "admitted":
                    wanted = "shut"
                if (got := walk.outcome(who, method, route, by_cookie=by_cookie)) != wanted:
                    wrong.append(f"{method} as {who}: {got}")
    if route.startswith(("/api/", "/app/")):
        for method in set(REST_METHODS if in_api else ("GET", "POST")) - set(methods):
            who = "operator" if "/operator" in route else "owner"
            if (got := walk.outcome(who, method, route, by_cookie=not in_api)) != "no such method":
                wrong.append(f"{method} has no expectation: {got}")
    assert wrong == []
