"""Template tags that every page may use."""

import re
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from urllib.parse import urlencode

from django import template
from django.contrib.staticfiles import finders
from django.utils.html import escape, format_html
from django.utils.safestring import SafeString, mark_safe

register = template.Library()

# Characters that hide, reorder or break the text around them, and bytes that weren't UTF-8.
_HIDDEN = (
    r"\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u2069\ufeff"
    r"\ud800-\udfff"
)
_HIDDEN_IN_NAME = re.compile(rf"[{_HIDDEN}\t\n\r]+")
_HIDDEN_IN_TEXT = re.compile(rf"(?:[{_HIDDEN}]|\r(?!\n))+")


def _spell(match: re.Match[str]) -> str:
    return "".join(
        f"\\x{ord(character) - 0xDC00:02x}"
        if "\udc80" <= character <= "\udcff"
        else character.encode("unicode_escape").decode()
        for character in match[0]
    )


def _mark(pattern: re.Pattern[str], value: object) -> SafeString:
    return mark_safe(pattern.sub(lambda match: f'<span class="escape">{_spell(match)}</span>', escape(value)))


@register.filter
def as_name(value: object) -> SafeString:
    """One line of untrusted text, with whatever can't be seen spelled out and marked."""
    return format_html("<bdi>{}</bdi>", _mark(_HIDDEN_IN_NAME, value))


@register.filter
def as_text(value: object) -> SafeString:
    """Like `as_name`, but tabs and line ends stay as they are."""
    return _mark(_HIDDEN_IN_TEXT, value)


@register.filter
def as_advice(value: object) -> SafeString:
    """Like `as_text`, for what a node also prints on a terminal: its `backticks` mark code."""
    return mark_safe(re.sub(r"`([^`<]+)`", r"<code>\1</code>", as_text(value)))


@register.filter
def as_label(value: object) -> str:
    """Like `as_name`, for attributes and titles, which can hold no markup."""
    return _HIDDEN_IN_NAME.sub(_spell, str(value))


@register.simple_tag
def query(**parameters: object) -> str:
    """A query string that keeps a path's exact bytes. Empty values are left out."""
    given = {name: value for name, value in parameters.items() if value}
    return "?" + urlencode(given, errors="surrogateescape") if given else ""


@register.simple_tag
def icon(name: str) -> SafeString:
    return format_html('<svg class="icon" aria-hidden="true"><use href="#icon-{}"></use></svg>', name)


@register.simple_tag(takes_context=True)
def section_link(context: template.Context, url: str, icon_name: str, text: str) -> SafeString:
    here = f"{context['request'].path}/".startswith(f"{url}/")
    mark = mark_safe(' aria-current="page"' if here else "")
    return format_html('<a class="button quiet" href="{}"{}>{}{}</a>', url, mark, icon(icon_name), text)


@cache
def _sprite() -> str:
    return Path(str(finders.find("vendor/lucide/icons.svg"))).read_text()


@register.simple_tag
def icon_sprite() -> SafeString:
    """In the page itself, or a message that the server is away would have to fetch its icons from it."""
    return mark_safe(_sprite())


@register.filter
def moment(value: datetime | float | str | None) -> str:
    """A time that the browser rewrites in the reader's own zone."""
    try:
        if isinstance(value, int | float):
            value = datetime.fromtimestamp(value, UTC)
        elif isinstance(value, str):
            value = datetime.fromisoformat(value)
    except (OverflowError, OSError, ValueError):
        return ""  # A sandbox can give a file any time at all.
    if not isinstance(value, datetime):
        return ""
    value = value.astimezone(UTC)
    return format_html(
        '<time datetime="{}">{}</time>', value.isoformat(timespec="seconds"), f"{value:%Y-%m-%d %H:%M} UTC"
    )


@register.simple_tag
def disabled_because(reason: str) -> str:
    """Attributes that disable a button and say why; none without a reason."""
    return format_html('aria-disabled="true" title="{}"', reason) if reason else ""
