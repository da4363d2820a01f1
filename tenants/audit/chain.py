"""Each entry's digest covers the entry and the digest before it (docs/audit.md)."""

import hashlib
import json
from typing import Any
from uuid import UUID

from django.db import models, transaction
from django.utils import timezone

from tenants.audit.actors import current
from tenants.coordination import scope
from tenants.models import AuditEntry, Tenant
from tenants.prepared import prepared

GENESIS = "0" * 64
MAX_TEXT = 4200  # Over the longest path, or padding could push a file's name out of its entry.
_MAX_ITEMS = 100


def record(tenant: Tenant | UUID, action: str, target: models.Model | None = None, /, **details: Any) -> None:
    """Call it in the change's transaction. `action` is `noun.verb_in_the_past`; details hold no secret."""
    tenant_id = tenant.pk if isinstance(tenant, Tenant) else tenant
    with scope.within(tenant_id), transaction.atomic():
        _append(tenant_id, action, target, details)


@prepared
def _lock(tenant_id: UUID) -> "models.QuerySet[Tenant, Any]":
    return Tenant.objects.select_for_update().filter(pk=tenant_id).values_list("pk")


@prepared
def _last_link(tenant_id: UUID) -> "models.QuerySet[AuditEntry, tuple[int, str]]":
    return (
        AuditEntry.objects.filter(tenant_id=tenant_id).order_by("-number").values_list("number", "digest")[:1]
    )


def _append(tenant_id: UUID, action: str, target: models.Model | None, details: dict[str, Any]) -> None:
    _lock(tenant_id)  # One writer at a time.
    number, previous = _last_link.first(tenant_id) or (0, GENESIS)
    actor = current()
    entry = AuditEntry(
        tenant_id=tenant_id,
        number=number + 1,
        at=timezone.now(),
        actor_kind=actor.kind,
        actor_id=actor.id,
        actor_name=_storable(actor.name)[:254],
        key_id=actor.key_id,
        address=_storable(actor.address)[:64],
        action=action,
        target_kind=str(target._meta.verbose_name).replace(" ", "_") if target else "",
        target_id=str(target.pk) if target else "",
        target_name=_storable(str(target))[:254] if target else "",
        details=json.dumps(_bounded(details), sort_keys=True, ensure_ascii=False),
        previous=previous,
    )
    entry.digest = digest_of(_content_of(entry), previous)
    entry.save(force_insert=True)


def published(entry: AuditEntry) -> dict[str, Any]:
    """As the API and the export give it."""
    return {**_content_of(entry), "previous": entry.previous, "digest": entry.digest}


def _content_of(entry: AuditEntry) -> dict[str, Any]:
    return {
        "tenant": str(entry.tenant_id),
        "number": entry.number,
        "at": entry.at.isoformat(timespec="microseconds"),
        "actor": {"kind": entry.actor_kind, "id": entry.actor_id, "name": entry.actor_name},
        "key": entry.key_id,
        "address": entry.address,
        "action": entry.action,
        "target": {"kind": entry.target_kind, "id": entry.target_id, "name": entry.target_name},
        "details": json.loads(entry.details),
    }


def digest_of(content: dict[str, Any], previous: str) -> str:
    canonical = json.dumps(content, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(f"{previous}{canonical}".encode()).hexdigest()


def _storable(text: str) -> str:
    return text.encode("utf-8", "backslashreplace").decode().replace("\0", "\\0")


def _bounded(value: Any) -> Any:
    if value is None or isinstance(value, bool | int | float):
        return value
    if isinstance(value, dict):
        return {_bounded(str(name)): _bounded(each) for name, each in list(value.items())[:_MAX_ITEMS]}
    if isinstance(value, list | tuple):
        return [_bounded(each) for each in value[:_MAX_ITEMS]]
    text = str(value)
    return _storable(text if len(text) <= MAX_TEXT else text[: MAX_TEXT - 1] + "…")
