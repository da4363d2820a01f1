"""Whose rows a transaction changes.

SQLite runs transactions one at a time, and the code relies on that. On PostgreSQL the same holds within
a scope, while different scopes run side by side. A transaction without a scope runs alone.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from uuid import UUID

# For a transaction that changes nothing, and so need keep nobody waiting.
READING = UUID(int=0)
# For requests of nobody known yet. Strangers can send them, so they must not keep tenants waiting.
VISITORS = UUID(int=1)

_scope: ContextVar[UUID | None] = ContextVar("scope", default=None)


def current() -> UUID | None:
    return _scope.get()


@contextmanager
def within(owner: UUID | None) -> Iterator[None]:
    """`owner` is a tenant, or a node for rows that are the node's alone."""
    token = _scope.set(owner)
    try:
        yield
    finally:
        _scope.reset(token)


def narrow_to(owner: UUID | None) -> None:
    """For the rest of the enclosing `within`."""
    _scope.set(owner)
