"""Narrowing a list of sessions. The page and the API read the same query string."""

import json
import re
from dataclasses import dataclass

from django.conf import settings
from django.db.models import BooleanField, Q, QuerySet, TextField
from django.db.models.expressions import RawSQL
from django.db.models.functions import Cast
from django.http import QueryDict

from sandboxes.models import Session, State
from tenants.errors import Invalid

MAX_SEARCH_LENGTH = 200
MAX_LABEL_FILTERS = 10

_START_OF_ID = re.compile(r"[0-9a-f]{8}[0-9a-f-]*", re.IGNORECASE)
# Django's own JSON lookups take a name like "1" for an index, and a value like "true" for a boolean.
_HAS_LABEL = (
    f"EXISTS (SELECT 1 FROM {{each}}({Session._meta.db_table}.labels) WHERE %s IN (key, key || '=' || value))"
)


@dataclass(frozen=True)
class Filters:
    q: str = ""
    state: str = ""
    backend: str = ""
    # Each is `name` or `name=value`.
    labels: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.q or self.state or self.backend or self.labels)

    @classmethod
    def read(cls, query: QueryDict) -> "Filters":
        q, state, backend = (query.get(name, "").strip() for name in ("q", "state", "backend"))
        labels = tuple(dict.fromkeys(filter(None, query.getlist("label"))))
        if state and state not in State.values:
            raise Invalid(f"state: Choose from {', '.join(State.values)}.", field="state")
        if len(q) > MAX_SEARCH_LENGTH or "\0" in q:
            raise Invalid(f"q: Search for at most {MAX_SEARCH_LENGTH} characters, without NUL.", field="q")
        for name, texts in (("label", labels), ("backend", [backend])):
            if "\0" in "".join(texts):
                raise Invalid(f"{name}: It may not hold NUL.", field=name)
        if len(labels) > MAX_LABEL_FILTERS:
            raise Invalid(f"label: Give at most {MAX_LABEL_FILTERS}.", field="label")
        return cls(q, state, backend, labels)

    def narrow(self, sessions: QuerySet[Session]) -> QuerySet[Session]:
        """A session must pass every filter."""
        exact = {name: value for name, value in (("state", self.state), ("backend", self.backend)) if value}
        conditions = [*map(_has_label, self.labels), *map(_mentions, self.q.split())]
        return sessions.alias(labels_text=Cast("labels", TextField())).filter(*conditions, **exact)


def _in_labels(text: str) -> Q:
    # SQLite keeps Django's escapes, and PostgreSQL doesn't.
    return Q(labels_text__icontains=json.dumps(text, ensure_ascii=not settings.SPACE_ON_POSTGRESQL)[1:-1])


def _has_label(label: str) -> Q:
    # Looking at the text first spares nearly every row the parsing of its JSON.
    likely = _in_labels(label.rpartition("=")[2] or label.partition("=")[0])
    exact = _HAS_LABEL.format(each="jsonb_each_text" if settings.SPACE_ON_POSTGRESQL else "json_each")
    return likely & Q(RawSQL(exact, [label], output_field=BooleanField()))


def _mentions(word: str) -> Q:
    # SQLite's LIKE ignores the case of ASCII letters only.
    found = Q(name__icontains=word) if word.isascii() else Q(name__iregex=re.escape(word))
    if "=" in word:
        found |= _has_label(word)
    if any(map(str.isalnum, word)):  # Punctuation alone would find JSON's own.
        found |= _in_labels(word)
    if _START_OF_ID.fullmatch(word):
        found |= Q(id__istartswith=word)
    return found
