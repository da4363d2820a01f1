"""The one place where an id from outside becomes a template."""

from uuid import UUID

from sandboxes.models import Template
from sandboxes.templates import visible_templates
from tenants import keys
from tenants.errors import NotFound
from tenants.models import Member
from tenants.rights import Right


def access_template(member: Member, template_id: UUID, *, need: Right) -> Template:
    template = visible_templates(member).select_related("tenant", "build").filter(pk=template_id).first()
    if template is None:
        raise NotFound("No such template.")
    member.require(need)
    keys.admit(member, need)
    return template
