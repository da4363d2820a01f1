from django import template
from django.db.models import QuerySet

from tenants import keys
from tenants.access import PageRequest, reachable_memberships
from tenants.errors import SpaceError
from tenants.models import Member

register = template.Library()


@register.simple_tag
def own_memberships(request: PageRequest) -> QuerySet[Member]:
    return reachable_memberships(request, request.member.user)


@register.simple_tag
def key_problem(request: PageRequest) -> SpaceError | None:
    return keys.refusal(request.member.tenant)
