"""The one rule for what people call a tenant or a key."""

import unicodedata

from tenants.errors import Invalid
from tenants.models import MAX_NAME_LENGTH


def clean_name(name: str) -> str:
    name = name.strip()
    if not 0 < len(name) <= MAX_NAME_LENGTH:
        raise Invalid(f"A name has 1 to {MAX_NAME_LENGTH} characters.", field="name")
    if any(unicodedata.category(character) in ("Cc", "Cs") for character in name):
        raise Invalid("A name is one line of text, without control characters.", field="name")
    return name
