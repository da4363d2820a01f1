"""Lets a client repeat a call that creates something, when it never heard the answer."""

import hashlib
import hmac
import json
from collections.abc import Callable
from datetime import timedelta
from functools import wraps
from typing import Any, TypeVar, cast

from django.utils import timezone
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework.exceptions import APIException
from rest_framework.response import Response

from tenants import keys
from tenants.api.authentication import ApiRequest
from tenants.api.formats import encode_json
from tenants.coordination import turns
from tenants.errors import Conflict, Invalid, SpaceError
from tenants.models import KeptReply
from tenants.rights import Right

HEADER = "Idempotency-Key"
KEPT_FOR = timedelta(hours=24)
_MAX_KEY_LENGTH = 255

Handler = TypeVar("Handler", bound=Callable[..., Response])

_documented = extend_schema(
    parameters=[
        OpenApiParameter(HEADER, location="header", description="A repeat with this gets the first reply.")
    ]
)


def idempotent(handler: Handler) -> Handler:
    """For a view's `post`. A repeat waits for the first call, and a refusal isn't kept."""

    @wraps(handler)
    def once(view: Any, request: ApiRequest, **parts: Any) -> Response:
        member, key = request.member, request.headers.get(HEADER, "").strip()
        if not key or not (member.may(Right.WORK) or member.may(Right.MANAGE)):
            return handler(view, request, **parts)
        if len(key) > _MAX_KEY_LENGTH:
            raise Invalid(f"{HEADER}: At most {_MAX_KEY_LENGTH} characters.", field=HEADER)
        # Another key or role may have fewer rights, and must not be told this reply.
        caller = f"{member.pk} {member.role} {member.key and member.key.pk}"
        digest = hashlib.sha256(f"{caller} {key}".encode()).hexdigest()
        with turns.alone(f"reply {digest}", KEPT_FOR.total_seconds()):
            return _answer(request, digest, lambda: handler(view, request, **parts))

    return cast(Handler, _documented(once))


def _answer(request: ApiRequest, digest: str, work: Callable[[], Response]) -> Response:
    tenant = request.member.tenant
    asked = json.dumps([HEADER, request.path, request.data], sort_keys=True).encode()
    fingerprint = hmac.new(keys.credentials_key(tenant), asked, "sha256").hexdigest()
    kept, new = KeptReply.objects.get_or_create(
        digest=digest, defaults={"tenant": tenant, "fingerprint": fingerprint}
    )
    if not new:
        return _again(request, kept, fingerprint)
    try:
        reply = work()
    except (SpaceError, APIException) as error:
        if getattr(error, "code", None) != "interrupted":
            kept.delete()
        raise
    sealed = keys.wrap(tenant, encode_json(reply.data))
    KeptReply.objects.filter(pk=digest).update(status=reply.status_code, sealed_body=sealed)
    return reply


def _again(request: ApiRequest, kept: KeptReply, fingerprint: str) -> Response:
    if kept.fingerprint != fingerprint:
        message = f"This {HEADER} was used for another request. Give each its own."
        raise SpaceError(message, code="idempotency_mismatch", status=422)
    if kept.sealed_body is None:
        raise Conflict(
            f"The first call with this {HEADER} was cut short. Check whether it was done.",
            code="interrupted",
        )
    body = json.loads(keys.unwrap(request.member.tenant, kept.sealed_body))
    return Response(body, status=kept.status, headers={"Idempotent-Replayed": "true"})


def forget_old_replies() -> None:
    KeptReply.objects.filter(created_at__lt=timezone.now() - KEPT_FOR).delete()
