"""A build's log."""

from django.db import transaction
from django.db.models import Max

from builds.limits import MAX_LOG_BYTES
from sandboxes.models import Template
from tenants import keys

_FULL = "\n[The log is full. The rest is left out.]\n"


def length(template: Template) -> int:
    return int(template.log.aggregate(end=Max("end", default=0))["end"])


def write(template: Template, text: str) -> None:
    if not text or (start := length(template)) >= MAX_LOG_BYTES:
        return
    if start + len(text) >= MAX_LOG_BYTES:
        text = text[: MAX_LOG_BYTES - start] + _FULL
    sealed = keys.wrap(template.tenant, text.encode(errors="replace"))
    with transaction.atomic():
        if Template.objects.filter(pk=template.pk).exists():
            template.log.create(end=start + len(text), sealed_text=sealed)


def read(template: Template, offset: int = 0) -> str:
    unwrap, parts = keys.unwrapper(template.tenant), []
    for end, sealed in template.log.filter(end__gt=offset).order_by("end").values_list("end", "sealed_text"):
        parts.append(unwrap(sealed).decode()[offset - end :])
    return "".join(parts)
