"""What an operator does to nodes, and how one joins."""

import logging
import secrets
from datetime import timedelta
from functools import partial
from typing import TYPE_CHECKING, Any, TypedDict
from uuid import UUID

from django.db import IntegrityError, transaction
from django.db.models import Count, ExpressionWrapper, OuterRef, Q, QuerySet, Subquery
from django.db.models.fields import BooleanField
from django.db.models.functions import Coalesce, Now
from django.utils import timezone

from sandboxes.fleet import switchboard
from sandboxes.models import AWAKE, LOCAL_NODE, Node, Session
from tenants import audit
from tenants.actions.operating import all_tenants, find_tenant
from tenants.audit.actors import current
from tenants.coordination import hints
from tenants.errors import Conflict, Invalid, NotFound, Unauthenticated
from tenants.tokens import digest

if TYPE_CHECKING:
    from django_stubs_ext import WithAnnotations

log = logging.getLogger(__name__)

TOKEN_LIFETIME = timedelta(hours=24)
_CONCERN_ALL = ("node.joined", "node.revoked")
BAD_TOKEN = "This token is unknown, used or expired. Ask the operator for a new one."
STATES = ("invited", "preparing", "connected", "away", "lost")


class _Standing(TypedDict):
    awake: int
    lapsed: bool | None


if TYPE_CHECKING:
    ListedNode = WithAnnotations[Node, _Standing]
else:
    ListedNode = Node


def all_nodes() -> QuerySet[ListedNode]:
    awake = Session.objects.filter(AWAKE, node=OuterRef("pk")).values("node").annotate(count=Count("pk"))
    nodes = Node.objects.filter(revoked_at=None).select_related("tenant").order_by("name")
    return nodes.annotate(
        awake=Coalesce(Subquery(awake.values("count")), 0),
        lapsed=ExpressionWrapper(Q(leased_until__lt=Now()), BooleanField()),
    )


def state_of(node: ListedNode) -> str:
    if node.greeted_at is None:
        return "invited" if node.token_digest is None else "preparing"
    return "lost" if node.lapsed else "away" if node.relay_address is None else "connected"


def find_node(given: UUID | str) -> ListedNode:
    """By its id, or by its name."""
    if node := all_nodes().filter(Q(pk=given) if isinstance(given, UUID) else Q(name=given)).first():
        return node
    raise NotFound("No such node.")


@transaction.atomic
def invite(name: str, tenant: UUID | None = None, **settings: Any) -> tuple[ListedNode, str]:
    """Takes the fields of `NewNodeSerializer`. Returns the token with which its machine joins, once."""
    Node.objects.filter(
        name=name, token_digest=None, greeted_at=None, join_expires_at__lt=timezone.now()
    ).delete()
    if name == LOCAL_NODE or all_nodes().filter(name=name).exists():
        raise Conflict("name: Another node has this name.", field="name")
    token = f"join_{secrets.token_hex(32)}"
    node = Node.objects.create(
        name=name,
        tenant=find_tenant(tenant) if tenant else None,
        join_digest=digest(token),
        join_expires_at=timezone.now() + TOKEN_LIFETIME,
        **settings,
    )
    _record(node, "node.invited", **settings)
    return find_node(node.pk), token


def invited_by(token: str) -> QuerySet[Node]:
    return Node.objects.filter(join_digest=digest(token), join_expires_at__gt=timezone.now(), revoked_at=None)


def join(token: str, secret_digest: str) -> Node:
    """The machine makes its own secret and sends only the hash. So it can ask again if the answer is lost."""
    invited = invited_by(token)
    if node := invited.filter(token_digest=None).first():
        try:
            with transaction.atomic():
                if invited.filter(token_digest=None).update(token_digest=secret_digest):
                    _record(node, "node.joined")
        except IntegrityError:
            raise Invalid("secret_sha256: Another node has this secret.", field="secret_sha256") from None
    if node := invited.filter(token_digest=secret_digest).first():
        return node
    raise Unauthenticated(BAD_TOKEN)


@transaction.atomic
def change(node: Node, **settings: Any) -> None:
    """Takes the fields of `NodeChangesSerializer`. Sessions that no longer fit there run on."""
    Node.objects.filter(pk=node.pk).update(**settings)
    _record(node, "node.changed", **settings)


@transaction.atomic
def drain(node: Node, *, force: bool = False) -> None:
    """With `force`, sessions whose memory can't be saved move too, with their files alone."""
    Node.objects.filter(pk=node.pk).update(
        draining_since=node.draining_since or timezone.now(), drain_forced=force
    )
    _record(node, "node.drained", force=force)


@transaction.atomic
def end_drain(node: Node) -> None:
    Node.objects.filter(pk=node.pk).update(draining_since=None, drain_forced=False)
    _record(node, "node.reopened")


@transaction.atomic
def revoke(node: Node) -> None:
    """Its sessions go on elsewhere once its lease has ended, since it may run them until then."""
    if node.local:
        raise Conflict("This node is part of `space up`, and can only be drained.", code="local_node")
    ended = dict.fromkeys(("token_digest", "join_digest", "relay_address"))
    Node.objects.filter(pk=node.pk).update(revoked_at=timezone.now(), **ended)
    node.strays.all().delete()
    _record(node, "node.revoked")
    transaction.on_commit(lambda: hints.give(switchboard.HINT))


def _record(node: Node, action: str, **details: Any) -> None:
    """Every tenant is told when a machine that may get its keys comes or goes."""
    if node.tenant_id:
        audit.record(node.tenant_id, action, node, **details)
    elif action in _CONCERN_ALL:
        for tenant_id in all_tenants().values_list("pk", flat=True):
            # One by one and afterwards, or all tenants would wait for the last.
            transaction.on_commit(partial(audit.record, tenant_id, action, node))
    log.warning("%s: %s (%s), by %s.", action, node.name, node.pk, current().name or current().address)
