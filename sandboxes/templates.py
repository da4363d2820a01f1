"""Finding the template that a name stands for, and starting a session from it."""

import time
from collections.abc import Callable
from uuid import UUID

from django.db.models import Q, QuerySet

from sandboxes import admission, lifecycle, storage, vaults
from sandboxes.models import BASE_TEMPLATE, Session, Template, TemplateState
from space_runtime.store import Manifest
from space_runtime.store.copying import copy_tree
from tenants.errors import Conflict, Invalid
from tenants.models import Member
from tenants.rights import Right
from tenants.standing import require_standing

WAIT_SECONDS = 900
_LOOK_SECONDS = 0.25

# For each template that is built on first use, what finds it or has it built.
BUILT_IN: dict[str, Callable[[Member], Template]] = {}


def visible_templates(member: Member) -> QuerySet[Template]:
    """Newest first."""
    member.require(Right.SEE)
    return Template.objects.filter(tenant_id=member.tenant_id).order_by("-created_at", "-pk")


def usable_names(member: Member) -> list[str]:
    ready = visible_templates(member).filter(state=TemplateState.READY).values_list("name", flat=True)
    return list(dict.fromkeys([BASE_TEMPLATE, *BUILT_IN, *sorted(ready)]))


def ready_template(
    member: Member, given: str, *, wait: float = WAIT_SECONDS, field: str = "template"
) -> Template | None:
    """By id, by digest, or the newest of that name that is ready. None is the base template."""
    template = named_template(member, given, field)
    deadline = time.monotonic() + wait
    while template and template.pending:
        if time.monotonic() >= deadline:
            error = Conflict(f"The template {template} is still being built.", code="template_building")
            error.details["template"] = str(template.pk)
            raise error
        lifecycle.refuse_during_shutdown()
        time.sleep(_LOOK_SECONDS)
        require_standing(member)
        template = named_template(member, str(template.pk), field)
    if template and template.state == TemplateState.FAILED:
        raise Conflict(
            f"The template {template} could not be built. {template.message}", code="template_failed"
        )
    return template


def named_template(member: Member, given: str, field: str, *, build: bool = True) -> Template | None:
    if (given := given.strip().lower()) in ("", BASE_TEMPLATE):
        return None
    if given in BUILT_IN and build:
        return BUILT_IN[given](member)
    try:
        named = visible_templates(member).filter(pk=UUID(given))
    except ValueError:
        named = visible_templates(member).filter(Q(name=given) | Q(digest=given))
    if found := named.filter(state=TemplateState.READY).first() or named.first():
        return found
    raise Invalid(f"{field}: No such template. Choose from: {', '.join(usable_names(member))}.", field=field)


def apply(template: Template, session: Session) -> None:
    """To a session that has no row yet. A one-off session gets a copy, since it has a vault of its own."""
    session.template, session.template_digest = template.name, template.digest
    session.template_address = template.base_address
    session.manifest, session.tree = template.manifest, template.tree
    session.has_memory = template.has_memory and not session.one_off
    session.saved_on = template.saved_on
    if session.one_off and template.tree:
        admission.admit_new(session)  # Again later, but a refusal should come before the work.
        with vaults.reading(), vaults.session_vault(session).writer(keep_free=storage.keep_free()) as writer:
            session.tree = copy_tree(vaults.tenant_vault(session.tenant), template.tree, writer)
            session.manifest = writer.put_manifest(Manifest(session.tree, template.base_address))
            writer.commit()
    session.first_tree = session.tree
