"""A node's link and lease, as its row records them. Leases go by the database's clock."""

from datetime import timedelta
from typing import Any
from uuid import UUID

from django.conf import settings
from django.db.models import Case, Q, QuerySet, When
from django.db.models.functions import Coalesce, Greatest, Now
from django.utils import timezone

from sandboxes import vaults
from sandboxes.fleet import relay, reports
from sandboxes.models import Base, Node
from space_runtime.wire import Message, WireError

_TREES = ("template", "interpreter", "guest")


def length() -> timedelta:
    return timedelta(seconds=settings.SPACE_NODE_LEASE_SECONDS)


def lapsed() -> QuerySet[Node]:
    """Whatever these still hold is frozen, and stays so until a portal says otherwise."""
    return Node.objects.filter(leased_until__lt=Now())


def steady() -> Q:
    """After an outage of the portals every lease has lapsed, and the first node back must not take all."""
    return Q(local=True) | Q(leased_until__gt=Now(), leased_since__lt=Now() - length() / 2)


def number_link(node_id: UUID) -> int:
    """Every earlier link is out of date from now on."""
    row = Node.objects.filter(pk=node_id)
    # Without a transaction, which might have to wait for longer than the lease has left.
    while (last := row.values_list("link_number", flat=True).first()) is not None:
        if row.filter(link_number=last).update(link_number=last + 1, relay_address=None):
            return last + 1
    raise _out_of_date()


def _out_of_date() -> WireError:
    return WireError("unavailable", "This link is out of date, or the node has been revoked.")


def is_revoked(node_id: UUID) -> bool:
    return not Node.objects.filter(pk=node_id, revoked_at=None).exists()


def end_link(node_id: UUID, number: int) -> None:
    Node.objects.filter(pk=node_id, link_number=number).update(relay_address=None)


def greet(node: Node, number: int, hello: Message) -> Message:
    said = reports.hello(hello) | {"greeted_at": timezone.now(), "relay_address": relay.own_address}
    if hello.get("preparing"):  # It takes no new sessions yet. Those that it has still have their backends.
        said["template_address"] = None
        del said["backends"], said["registries"]
    if node.local and all(hello.get(name) for name in _TREES):
        publish_base(**{name: hello[name] for name in ("architecture", *_TREES)})
    return renew(node, number, hello, **said)


def renew(node: Node, number: int, beat: Message, **columns: Any) -> Message:
    if "health" in beat:
        columns["health"] = reports.health(beat["health"])
    if not node.local:
        # Never shorter than the last, whose answer may be the one that the node goes by.
        columns["leased_until"] = Greatest(Coalesce("leased_until", Now()), Now() + length())
        columns["leased_since"] = Case(When(leased_until__gt=Now(), then="leased_since"), default=Now())
    if not Node.objects.filter(pk=node.pk, link_number=number, revoked_at=None).update(**columns):
        raise _out_of_date()
    return {"lease": None} if node.local else {"lease": length().total_seconds(), **terms()}


def terms() -> Message:
    base = Base.objects.values("architecture", *_TREES).first()
    return {"terms": {"base": base or {}, "direct": vaults.bucket() is not None}}


def publish_base(**columns: str) -> None:
    """Its trees are in the public vault already."""
    if not Base.objects.filter(**columns).exists():
        Base.objects.update_or_create(pk=1, defaults=columns)
