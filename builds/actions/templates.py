"""Asking for a template, and deleting one."""

import hashlib
from collections.abc import Iterable
from typing import Any

from django.db import transaction
from django.dispatch import Signal
from django.utils import timezone

from builds import data_packages
from builds.actions.archives import store_archive
from builds.limits import MAX_TEMPLATES
from builds.models import Build, Origin
from builds.references import Reference
from sandboxes import admission, vaults
from sandboxes.fleet import placement
from sandboxes.models import BASE_TEMPLATE, Template, TemplateState
from sandboxes.templates import ready_template, visible_templates
from snapshots.actions.collection import want_collection_for
from snapshots.models import Snapshot
from space_runtime.store import Manifest
from tenants import audit
from tenants.errors import Conflict
from tenants.models import Member
from tenants.quotas import locked
from tenants.rights import Right

DATA = "data"

# Sent with `template` inside the transaction in which it becomes ready or fails.
build_ended = Signal()


def create_template(
    member: Member,
    *,
    name: str,
    base: str = "",
    snapshot: Snapshot | None = None,
    image: str = "",
    archive: Iterable[bytes] | None = None,
    **recipe: Any,
) -> Template:
    """From one of `base`, `snapshot`, `image` and `archive`. `recipe` has the other fields."""
    member.require(Right.WORK)
    admission.check_storage(member.tenant)
    require_room(member)
    template = Template(tenant=member.tenant, name=name, state=TemplateState.QUEUED)
    build = Build(template=template, member=member, key=member.key, by_key=member.key is not None)
    if snapshot:
        if snapshot.session.one_off:
            raise Conflict(
                "A one-off session can't become a template: its data must end with it.", code="one_off"
            )
        build.origin, build.origin_name = Origin.SNAPSHOT, str(snapshot.pk)
        template.base_address, template.material = snapshot.session.template_address, snapshot.tree
    elif image:
        build.origin, build.origin_name = Origin.IMAGE, str(Reference.parse(image))
    elif archive is not None:
        build.origin, template.material = Origin.ARCHIVE, store_archive(member, archive)
    else:
        parent = ready_template(member, base, field="base")
        build.origin, build.origin_name = Origin.TEMPLATE, parent.name if parent else BASE_TEMPLATE
        if parent:
            template.base_address, template.material = parent.base_address, parent.tree
    template.base_address = template.base_address or placement.base_template()
    build.set_recipe(recipe)
    with transaction.atomic():
        locked(member.tenant_id)
        require_room(member)
        template.save(force_insert=True)
        build.save(force_insert=True)
        audit.record(
            member.tenant, "template.created", template, origin=build.origin, source=build.origin_name
        )
    return template


def keep_snapshot(member: Member, snapshot: Snapshot, name: str) -> Template:
    """A template that is ready at once, and whose sessions start with the snapshot's processes too."""
    with transaction.atomic():
        template = create_template(member, name=name, snapshot=snapshot)
        kept = {name: getattr(snapshot, name) for name in ("manifest", "tree", "has_memory", "saved_on")}
        Template.objects.filter(pk=template.pk).update(**kept)
        template.refresh_from_db()
        conclude(template)
    return template


def require_room(member: Member) -> None:
    if visible_templates(member).count() >= MAX_TEMPLATES:
        raise Conflict(f"The tenant has {MAX_TEMPLATES} templates. Delete one.", code="template_limit")


def data_template(member: Member) -> Template:
    """The tenant's own, on today's base. It is built when it is first needed, and again after a failure."""
    base_address = placement.base_template()
    earlier = visible_templates(member).filter(name=DATA)
    usable = earlier.filter(base_address=base_address).exclude(state=TemplateState.FAILED)
    if found := usable.first():
        return found
    with transaction.atomic():
        locked(member.tenant_id)
        earlier.filter(state=TemplateState.FAILED).delete()
        return usable.first() or create_template(member, name=DATA, commands=data_packages.COMMANDS)


def files_alone(template: Template, tree: str) -> str:
    """A manifest with no memory or terminals, which may hold the session's variables."""
    with vaults.reading(), vaults.tenant_vault(template.tenant).writer() as writer:
        manifest = writer.put_manifest(Manifest(tree, template.base_address))
        writer.commit()
    return manifest


def keep_files(template: Template, tree: str) -> None:
    """From here on the store keeps them for the template's sake."""
    template.tree, template.manifest = tree, files_alone(template, tree)
    Template.objects.filter(pk=template.pk).update(tree=tree, manifest=template.manifest)


@transaction.atomic
def conclude(template: Template, failure: str = "") -> None:
    outcome: dict[str, Any] = {"state": TemplateState.FAILED, "tree": None, "manifest": None}
    if not failure:
        content = template.manifest if template.has_memory else template.tree
        digest = hashlib.sha256(f"{template.base_address} {content}".encode()).hexdigest()
        outcome = {"state": TemplateState.READY, "digest": digest}
    outcome |= {"message": failure, "ended_at": timezone.now(), "material": None, "builder": None}
    if Template.objects.filter(pk=template.pk).update(**outcome):
        template.refresh_from_db()
        want_collection_for(template.tenant_id)
        build_ended.send(Template, template=template)


@transaction.atomic
def delete_template(template: Template) -> None:
    """This also cancels its build. Sessions and snapshots that came from it keep what they need."""
    audit.record(template.tenant, "template.deleted", template, digest=template.digest)
    Template.objects.filter(pk=template.pk).delete()
    want_collection_for(template.tenant_id)
