"""Who is acting. It follows a request into the functions and threads that work for it."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Literal, Self

from tenants.models import Member, User


@dataclass(frozen=True)
class Actor:
    kind: Literal["user", "key", "operator", "sandbox", "visitor", "system"] = "system"
    id: str = ""
    name: str = ""
    key_id: str = ""
    address: str = ""

    @classmethod
    def of(cls, who: Member | User, address: str = "") -> Self:
        user, key = (who.user, who.key) if isinstance(who, Member) else (who, None)
        return cls("key" if key else "user", str(user.pk), str(user), str(key.pk) if key else "", address)


_current: ContextVar[Actor | None] = ContextVar("actor", default=None)


def current() -> Actor:
    return _current.get() or Actor()


@contextmanager
def acting_as(actor: Actor) -> Iterator[None]:
    token = _current.set(actor)
    try:
        yield
    finally:
        _current.reset(token)


def identify(who: Member | User, *, as_operator: bool = False) -> None:
    """The visitor of the enclosing `acting_as` has turned out to be this person."""
    if visitor := _current.get():
        actor = Actor.of(who, visitor.address)
        _current.set(replace(actor, kind="operator") if as_operator else actor)
