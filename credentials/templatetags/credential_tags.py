from typing import Any

from django import template

from credentials.pages.grants import choices

register = template.Library()


@register.inclusion_tag("credentials/choices.html", takes_context=True)
def credential_choices(context: template.Context) -> dict[str, Any]:
    return {"choices": choices(context["request"].member)}
