"""Schemathesis against a running portal: no 500, and no reply that the OpenAPI document doesn't describe."""

import os
import re

import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, seed, settings
from schemathesis import GenerationMode
from schemathesis.checks import CHECKS, load_all_checks

from tests.access.test_every_route import expectations
from tests.access.world import World
from tests.sandboxes.driving import ok
from tests.support.oidc import Provider
from tests.support.people import Person

# For each operation and mode. Raise it for a longer search.
EXAMPLES = int(os.environ.get("OPENAPI_EXAMPLES", 4))
CHECKED = [
    "not_a_server_error",
    *(f"{each}_conformance" for each in ("status_code", "content_type", "response_schema")),
]
# A reply that never ends, and a protocol of its own.
_UNWALKED = ("/events/stream", "/mcp")
OPERATIONS = [
    (method, route)
    for route, methods in expectations().items()
    for method, least in methods.items()
    if route.startswith("/api/") and least != "anyone" and not route.endswith(_UNWALKED)
]
_QUOTAS = {"sessions": 3, **dict.fromkeys(("memory_mb", "cpus", "storage_mb", "requests_per_minute"))}
_DIALLED = ("issuer", "address", "authorization_url", "token_url")


@pytest.fixture(scope="module")
def world(portal):
    with Provider() as provider:
        made = World(portal, provider)
        made.caller = Person(portal, made.tenant, "owner", operator=True)
        made.schema = schemathesis.openapi.from_dict(made.api.get("/openapi.json").json())
        load_all_checks()
        yield made
        made.box.delete()


def aim(case, world, route, *, sensible):
    """At real objects. Whatever the portal might dial is the test's own provider."""
    real = world.address(route).split("/")
    case.path_parameters = {
        part.strip("<>"): value for part, value in zip(route.split("/"), real, strict=True) if "<" in part
    }
    for fields in (case.query, case.body):
        if not isinstance(fields, dict):
            continue
        dialled = [name for name in _DIALLED if "://" in str(fields.get(name))]
        fields.update(
            dict.fromkeys(
                dialled + ["address"] * (fields.get("provider") == "aws_kms"), world.provider.issuer
            )
        )
        if "webhooks" in route and "url" in fields:
            fields["url"] = world.provider.issuer
        if "templates" in route and "image" in fields:
            fields["image"] = f"{world.provider.issuer}/image"
        if sensible:
            fields.pop("cursor", None)
            known = {"path": lambda: "file", "snapshot": lambda: world.get("snapshot_id")}
            fields.update({name: known[name]() for name in known.keys() & fields.keys()})


def attempt(case, world, method, route):
    caller = world.caller
    aim(case, world, route, sensible=case.meta.generation.mode.is_positive)
    case.headers = {"Authorization": f"Bearer {caller.key}"}
    if expectations()[route][method] == "browser":
        case.headers = {name: caller.browser.headers[name] for name in ("Cookie", "X-CSRFToken")}
    reply = case.call(base_url=world.portal.url, timeout=120)
    case.validate_response(reply, checks=CHECKS.get_by_names(CHECKED))
    if method != "GET" and reply.status_code < 400:
        if "sign-out" in route or "current" in route:
            caller.sign_in()
        ok(caller.browser.patch(f"/api/v1/operator/tenants/{world.tenant}/quotas", json=_QUOTAS))
        world.mend(route)


@pytest.mark.parametrize(("method", "route"), OPERATIONS)
def test_replies_keep_to_the_document(world, method, route):
    operation = world.schema[re.sub(r"<(\w+)>", r"{\1}", route)][method]
    modes = list(GenerationMode) if operation.body or operation.query else [GenerationMode.POSITIVE]
    examples = EXAMPLES if len(modes) > 1 else 1
    quick = settings(
        max_examples=examples, deadline=None, phases=[Phase.generate], suppress_health_check=HealthCheck
    )
    for mode in modes:
        search = given(operation.as_strategy(generation_mode=mode))(
            lambda case: attempt(case, world, method, route)
        )
        seed(1)(quick(search))()
